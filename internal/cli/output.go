package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func (a *app) wantsJSON() bool { return a.json || !isTerminal(os.Stdout) }

// show prints the result of a call, unless the call failed.
func (a *app) show(result any, err error) error {
	if err != nil {
		return err
	}
	if a.wantsJSON() {
		enc := json.NewEncoder(os.Stdout)
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		return enc.Encode(result)
	}
	return render(os.Stdout, result)
}

// render prints a result for people: a list as a table, anything else as one
// field to a line.
func render(w io.Writer, result any) error {
	rows := table(result)
	if rows == nil {
		rows = fields(reflect.Indirect(reflect.ValueOf(result)), "")
	}
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = strings.ReplaceAll(printable(cell(value)), "\n", " ")
		}
		fmt.Fprintln(tw, strings.Join(cells, "\t"))
	}
	return tw.Flush()
}

// fields returns a row for each line of each field that a struct's JSON has.
func fields(v reflect.Value, prefix string) (rows []row) {
	for _, field := range reflect.VisibleFields(v.Type()) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		value := v.FieldByIndex(field.Index)
		if name == "" || value.IsZero() && (options != "" || value.Kind() == reflect.String || value.Kind() == reflect.Pointer) {
			continue
		}
		value = reflect.Indirect(value)
		if value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]() {
			rows = append(rows, fields(value, prefix+name+".")...)
			continue
		}
		rows = append(rows, lines(prefix+name, cell(value.Interface()))...)
	}
	return rows
}

// lines returns a row for each line of text, with a label on the first.
func lines(label, text string) (rows []row) {
	for line := range strings.Lines(text) {
		rows, label = append(rows, row{label, strings.TrimSuffix(line, "\n")}), ""
	}
	return rows
}

// size is a number of bytes.
type size int64

func (s size) String() string { return humanize.IBytes(uint64(s)) }

func cell(value any) string {
	switch v := value.(type) {
	case time.Time:
		return v.Local().Format(time.DateTime)
	case []string:
		return strings.Join(v, "\n")
	case map[string]string:
		return joinPairs(v)
	case map[string]any:
		return joinPairs(v)
	}
	return fmt.Sprint(value)
}

func joinPairs[V any](m map[string]V) string {
	var out []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		out = append(out, fmt.Sprintf("%s=%v", key, m[key]))
	}
	return strings.Join(out, " ")
}

// printable blanks the characters with which text could command a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, s)
}

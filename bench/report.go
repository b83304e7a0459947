package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// The units of samples.
const (
	ms  = "ms"
	mib = "MiB"
)

// results holds one system's samples, by the name of their series.
type results map[string][]float64

func (r results) addTime(series string, d time.Duration) {
	r[series] = append(r[series], float64(d)/float64(time.Millisecond))
}

func (r results) addBytes(series string, n float64) { r[series] = append(r[series], n/(1<<20)) }

func timed(do func() error) (time.Duration, error) {
	start := time.Now()
	err := do()
	return time.Since(start), err
}

// percentile returns the sample of the nearest rank.
func percentile(samples []float64, p float64) float64 {
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(p*float64(len(samples))/100))-1]
}

// A row compares one of our series with one of runsc's.
type row struct {
	title       string
	ours, stock string
	unit        string  // ms if empty
	target      *target // nil if the row only informs
	optional    bool    // left out if we have no samples
}

// A target judges two medians.
type target struct {
	text string
	met  func(ours, stock float64) bool
}

func fasterBy(factor float64) *target {
	return &target{fmt.Sprintf("%gx less", factor), func(ours, stock float64) bool { return ours*factor <= stock }}
}

func atMostTimes(factor float64) *target {
	return &target{fmt.Sprintf("at most %gx stock", factor), func(ours, stock float64) bool { return ours <= stock*factor }}
}

func atMost(limit float64, unit string) *target {
	return &target{fmt.Sprintf("at most %g %s", limit, unit), func(ours, _ float64) bool { return ours <= limit }}
}

// met is the verdict on a row that reaches its target.
const met = "met"

// report is the cells of the table.
type report [][]string

func (t *report) add(rows []row, ours, stock results) {
	for _, r := range rows {
		if a, b := ours[r.ours], stock[r.stock]; len(a) > 0 || !r.optional {
			*t = append(*t, r.cells(a, b))
		}
	}
}

func (r row) cells(ours, stock []float64) []string {
	cells := []string{r.title, cmp.Or(r.unit, ms), fmt.Sprint(len(ours))}
	for _, samples := range [][]float64{ours, stock} {
		if len(samples) == 0 {
			cells = append(cells, "-", "-")
		} else {
			cells = append(cells, number(percentile(samples, 50)), number(percentile(samples, 95)))
		}
	}
	ratio, goal, verdict := "-", "", ""
	if r.target != nil {
		goal, verdict = r.target.text, "NO SAMPLES"
	}
	if len(ours) > 0 && len(stock) > 0 {
		a, b := percentile(ours, 50), percentile(stock, 50)
		if ratio = number(b/a) + "x less"; a > b {
			ratio = number(a/b) + "x more"
		}
		if r.target != nil {
			if verdict = "MISSED"; r.target.met(a, b) {
				verdict = met
			}
		}
	}
	return append(cells, ratio, goal, verdict)
}

// number keeps three digits or more.
func number(n float64) string {
	switch {
	case n < 10:
		return fmt.Sprintf("%.2f", n)
	case n < 100:
		return fmt.Sprintf("%.1f", n)
	}
	return fmt.Sprintf("%.0f", n)
}

func (t report) print(w io.Writer) error {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(tw, "MEASURE\tUNIT\tN\tOURS p50\tp95\tSTOCK p50\tp95\tOURS IS\tTARGET\tRESULT")
	var targets, reached int
	for _, cells := range t {
		fmt.Fprintln(tw, strings.Join(cells, "\t"))
		verdict := cells[len(cells)-1]
		if verdict != "" {
			targets++
		}
		if verdict == met {
			reached++
		}
	}
	fmt.Fprintf(tw, "\n%d of %d targets met, judged by p50. N counts our samples.\n", reached, targets)
	fmt.Fprintln(tw, "The server takes no automatic checkpoints, so their overhead is not measured.")
	return tw.Flush()
}

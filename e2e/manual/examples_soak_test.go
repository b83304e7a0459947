//go:build soak

package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func TestExamples(t *testing.T) {
	commands := map[string]func(*reader, []string) *exec.Cmd{"sh": (*reader).shell, "python": (*reader).python, "go": (*reader).golang}
	for _, p := range readPages(t) {
		for _, language := range programLanguages {
			code := p.example(language)
			if len(code) == 0 || p.name == quickStart && language == "sh" || p.name == pythonPage && language == "python" {
				continue
			}
			t.Run(strings.ReplaceAll(p.name, "/", "_")+"_"+language, func(t *testing.T) {
				var opts harness.Options
				if p.name == "docs/gpu.md" {
					opts.Flags = []string{harness.SimulatedCards + "H100"}
				}
				r := newReader(t, opts).withImage()
				r.run(commands[language](r, code), code)
			})
		}
	}
}

var setsErr = regexp.MustCompile(`(?m)^(?:\w+, )*err :?= .*$`)

// golang builds a program from a block of imports and blocks of statements. It adds
// the checks of err that examples leave out, so a statement that sets err is one line.
func (r *reader) golang(code []string) *exec.Cmd {
	body := setsErr.ReplaceAllString(strings.Join(code[1:], "\n"), "$0\nif err != nil { panic(err) }")
	source, program := filepath.Join(r.dir, "example.go"), filepath.Join(r.dir, "example")
	must(0, os.WriteFile(source, []byte("package main\n"+code[0]+"func main() {\n"+body+"}\n"), 0o644))(r.t)
	if out, err := exec.CommandContext(r.t.Context(), "go", "build", "-o", program, source).CombinedOutput(); err != nil {
		r.t.Fatalf("go build: %v\n%s", err, out)
	}
	return r.command(program)
}

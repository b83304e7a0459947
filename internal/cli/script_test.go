package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"numinous": func() { os.Exit(cli.Main(os.Args[1:])) }})
}

// TestScripts runs testdata/*.txtar against one real server, which has the test
// image as "test". Scripts run in parallel, so each labels what it lists.
func TestScripts(t *testing.T) {
	server, err := harness.Start(t.Context(), harness.Options{Flags: []string{"--overcommit-cpu", "100", "--overcommit-memory", "100"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(server.Log())
		}
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(broken.Close)

	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, server.Env()...)
			env.Setenv("BROKEN_URL", broken.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"capture": capture, "exits": exits, "absent": absent},
	})
}

// "capture NAME PATH" sets a variable to the value at a dotted path in the JSON
// that the last command printed.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for step := range strings.SplitSeq(args[1], ".") {
		switch v := value.(type) {
		case map[string]any:
			value = v[step]
		case []any:
			i, err := strconv.Atoi(step)
			ts.Check(err)
			value = v[i]
		}
	}
	if value == nil {
		ts.Fatalf("there is no %s", args[1])
	}
	ts.Setenv(args[0], fmt.Sprint(value))
}

// "exits CODE PROGRAM ARG..." runs a program, which must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit code %d, want %s", got, args[0])
	}
}

// "absent PATTERN..." fails if a file matches.
func absent(ts *testscript.TestScript, _ bool, patterns []string) {
	for _, pattern := range patterns {
		found, err := filepath.Glob(ts.MkAbs(pattern))
		ts.Check(err)
		if len(found) > 0 {
			ts.Fatalf("found %q", found)
		}
	}
}

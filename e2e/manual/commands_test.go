package manual

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// help is what a command says of itself.
type help struct {
	commands, flags []string
	group           bool // it takes nothing but one of its commands
}

// programs reads help from the programs in bin/, once for each command.
type programs map[string]help

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z][a-z]`)
	listedFlag    = regexp.MustCompile(`(?m)^  (?:-\w,|   ) (--[a-z-]+)`)
	usageWithArgs = regexp.MustCompile(`Usage:\n  [a-z -]+ (ID|KEY)\b`)

	invocation = regexp.MustCompile(`(?m)(?:^|\(|[|&] )(?:sudo (?:-E )?|[A-Z_]+=\S+ )?(?:bin/)?(numinousd?) ([a-z][^|)#\n]*)`)
	quoted     = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	word       = regexp.MustCompile(`^[a-z][a-z-]*$`)
	longFlag   = regexp.MustCompile(`^\[?(--[a-z][a-z-]*)`)
	makeCall   = regexp.MustCompile(`(?m)^make ([a-z][a-z0-9-]*)`)
)

func (known programs) help(t *testing.T, command string) help {
	h, ok := known[command]
	if !ok {
		words := strings.Fields(command + " --help")
		text := string(must(exec.CommandContext(t.Context(), repoPath(t, "bin/"+words[0]), words[1:]...).Output())(t))
		h = help{commands: captures(listedCommand, text), flags: captures(listedFlag, text)}
		h.group = len(h.commands) > 0 && !usageWithArgs.MatchString(text)
		known[command] = h
	}
	return h
}

// unknown returns the first command or long flag in args that the command lacks.
func (known programs) unknown(t *testing.T, command string, args []string) string {
	h := known.help(t, command)
	if len(args) > 0 && slices.Contains(h.commands, args[0]) {
		return known.unknown(t, command+" "+args[0], args[1:])
	}
	if len(args) > 0 && h.group && word.MatchString(args[0]) {
		return args[0]
	}
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if m := longFlag.FindStringSubmatch(arg); m != nil && !slices.Contains(h.flags, m[1]) {
			return m[1]
		}
	}
	return ""
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var found []string
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

// commandLines returns the page's inline code and shell blocks, whether or not they run.
func (p page) commandLines() []string {
	lines := p.spans()
	for _, b := range p.blocks {
		if b.language == "sh" {
			lines = append(lines, quoted.ReplaceAllString(strings.ReplaceAll(b.code, "\\\n", ""), "''"))
		}
	}
	return lines
}

func TestNamedCommandsExist(t *testing.T) {
	known := programs{}
	makefile := string(must(os.ReadFile(repoPath(t, "Makefile")))(t))
	for _, p := range readPages(t) {
		for _, line := range p.commandLines() {
			for _, m := range invocation.FindAllStringSubmatch(line, -1) {
				if name := known.unknown(t, m[1], strings.Fields(m[2])); name != "" {
					t.Errorf("%s: %s %s: there is no %s", p.name, m[1], m[2], name)
				}
			}
			for _, target := range captures(makeCall, line) {
				if !strings.Contains(makefile, "\n"+target+":") {
					t.Errorf("%s: the Makefile has no target %s", p.name, target)
				}
			}
		}
		// In prose, a command often goes without its program's name.
		for _, span := range p.spans() {
			args := strings.Fields(span)
			var lacked []string
			for _, program := range []string{"numinous", "numinousd"} {
				if slices.Contains(known.help(t, program).commands, args[0]) {
					lacked = append(lacked, known.unknown(t, program, args))
				}
			}
			if len(lacked) > 0 && !slices.Contains(lacked, "") {
				t.Errorf("%s: %s: there is no %s", p.name, span, lacked[0])
			}
		}
	}
}

func TestTheCheckOfCommandsFindsMistakes(t *testing.T) {
	known := programs{}
	for line, want := range map[string]string{
		"numinous exec ID --async -- ls --color": "",
		"numinous network sbx --denied":          "",
		"numinous start":                         "start",
		"numinous rom remove ID":                 "remove",
		"numinous fork ID [--copies N]":          "--copies",
		"numinousd key create --label=me":        "--label",
	} {
		words := strings.Fields(line)
		if got := known.unknown(t, words[0], words[1:]); got != want {
			t.Errorf("%s: unknown is %q, want %q", line, got, want)
		}
	}
}

func TestEveryCommandAndServerFlagIsNamed(t *testing.T) {
	known := programs{}
	for name, wanted := range map[string][]string{
		"docs/cli.md":        known.help(t, "numinous").commands,
		"docs/operations.md": known.help(t, "numinousd serve").flags,
	} {
		named := append(readPage(t, name).spans(), "help", "--help")
		for _, w := range wanted {
			if !slices.Contains(named, w) {
				t.Errorf("%s leaves out %s", name, w)
			}
		}
	}
}

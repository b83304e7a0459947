package sentry

import (
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	_ "unsafe" // for go:linkname

	"gvisor.dev/gvisor/pkg/state"
)

//go:linkname savedTypes gvisor.dev/gvisor/pkg/state.globalTypeDatabase
var savedTypes map[string]reflect.Type

// A saved kernel names its types, and points into them by offset. New types are
// harmless, and so are unsaved fields at the end of a struct. Any other change
// is a new stateFormat.
func TestSavedTypesKeepTheirLayout(t *testing.T) {
	const golden = "testdata/layouts.txt"
	layouts := map[string]string{} // of each of our types, and of each package of gVisor's
	for _, name := range slices.Sorted(maps.Keys(savedTypes)) {
		key := name
		if strings.HasPrefix(savedTypes[name].PkgPath(), "gvisor.dev/") {
			key = savedTypes[name].PkgPath()
		}
		layouts[key] += name + layout(savedTypes[name])
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(layouts)) {
		lines = append(lines, fmt.Sprintf("%08x %s\n", crc32.ChecksumIEEE([]byte(layouts[key])), key))
	}

	released, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	want := slices.Collect(strings.Lines(string(released)))
	for _, line := range want {
		if !slices.Contains(lines, line) {
			t.Errorf("stored checkpoints would no longer load: this has changed: %s", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(want, line) {
			t.Errorf("%s lacks: %s", golden, line)
		}
	}
}

func layout(t reflect.Type) string {
	saved, ok := reflect.New(t).Interface().(state.StructType)
	if !ok || t.Kind() != reflect.Struct {
		return fmt.Sprint(t.Kind(), t.Size())
	}
	var b strings.Builder
	for _, name := range saved.StateFields() {
		f, _ := t.FieldByName(name)
		fmt.Fprint(&b, name, f.Offset, f.Type, ";")
	}
	return b.String()
}

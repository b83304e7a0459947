// Package savable lets our structs be part of a gVisor checkpoint. gVisor
// generates the methods for its own with a tool that its Go module lacks.
//
// Every field is saved unless it is tagged `state:"nosave"`. Field names are
// part of the checkpoint format.
package savable

import (
	"reflect"
	"unsafe"

	"gvisor.dev/gvisor/pkg/state"
)

// Fields implements state.Type.StateFields for the struct T.
func Fields[T any]() []string {
	var names []string
	each(new(T), func(_ int, name string, _ any) { names = append(names, name) })
	return names
}

// Save implements state.SaverLoader.StateSave.
func Save[T any](sink state.Sink, v *T) {
	each(v, func(slot int, _ string, field any) { sink.Save(slot, field) })
}

// Load implements state.SaverLoader.StateLoad.
func Load[T any](source state.Source, v *T) {
	each(v, func(slot int, _ string, field any) { source.Load(slot, field) })
}

func each[T any](v *T, visit func(slot int, name string, field any)) {
	t, slot := reflect.TypeFor[T](), 0
	for i := range t.NumField() {
		if f := t.Field(i); f.Tag.Get("state") != "nosave" {
			visit(slot, f.Name, reflect.NewAt(f.Type, unsafe.Add(unsafe.Pointer(v), f.Offset)).Interface())
			slot++
		}
	}
}

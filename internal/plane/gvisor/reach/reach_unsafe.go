// Package reach gets at what gVisor does not export.
package reach

import (
	"reflect"
	"unsafe"
)

// Field returns the address of a field, exported or not, of the struct that p points
// to. Each further name is a field of the last, or of what that points to. It panics
// if a new gVisor has no such field, which tests then show.
func Field[P any](p any, names ...string) P {
	f := reflect.ValueOf(p)
	for _, name := range names {
		f = reflect.Indirect(f).FieldByName(name)
	}
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Interface().(P)
}

package sentry

import (
	"reflect"
	"unsafe"
)

// field returns the address of a field, exported or not, of the struct that p
// points to. It panics if a new gVisor has no such field, which tests then show.
func field[P any](p any, name string) P {
	f := reflect.ValueOf(p).Elem().FieldByName(name)
	return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Interface().(P)
}

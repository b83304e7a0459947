package sentry

import (
	"reflect"
	"sync"

	"gvisor.dev/gvisor/pkg/abi/nvgpu"
	"gvisor.dev/gvisor/pkg/sentry/vfs"

	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/reach"
	"github.com/numinous-sandbox/numinous/internal/plane/gvisor/vram"
)

// fieldValue is reach.Field, for one whose type cannot be named.
func fieldValue(p any, name string) reflect.Value {
	return reflect.ValueOf(reach.Field[any](p, name)).Elem()
}

// driverObjects returns a function that lists the objects that nvproxy knows the guest to have.
func driverObjects(v *vfs.VirtualFilesystem) func() map[vram.Handle]nvgpu.ClassID {
	control := v.GetRegisteredDevice(vfs.CharDevice, nvgpu.NV_MAJOR_DEVICE_NUMBER, nvgpu.NV_MINOR_DEVICE_NUMBER_CONTROL_DEVICE)
	proxy := fieldValue(control, "nvp").Interface()
	mu, all := reach.Field[sync.Locker](proxy, "clientsMu"), fieldValue(proxy, "clients")
	return func() map[vram.Handle]nvgpu.ClassID {
		clients := map[nvgpu.Handle]any{}
		mu.Lock() // which comes after a client's own
		for handle, client := range all.Seq2() {
			clients[handle.Interface().(nvgpu.Handle)] = client.Interface()
		}
		mu.Unlock()

		objects := map[vram.Handle]nvgpu.ClassID{}
		for root, client := range clients {
			mu := reach.Field[sync.Locker](client, "objsMu")
			mu.Lock()
			for handle, object := range fieldValue(client, "resources").Seq2() {
				objects[vram.Handle{Client: root, Object: handle.Interface().(nvgpu.Handle)}] = *reach.Field[*nvgpu.ClassID](object.Interface(), "class")
			}
			mu.Unlock()
		}
		return objects
	}
}

// unregisterDriver undoes nvproxy.Register, in a kernel that has not started.
func unregisterDriver(v *vfs.VirtualFilesystem, uvmMajor uint32) {
	devices := fieldValue(v, "devices")
	for _, key := range devices.MapKeys() {
		major := uint32(key.FieldByName("major").Uint())
		if vfs.DeviceKind(key.FieldByName("kind").Uint()) == vfs.CharDevice && (major == nvgpu.NV_MAJOR_DEVICE_NUMBER || major == uvmMajor) {
			devices.SetMapIndex(key, reflect.Value{})
		}
	}
	v.PutDynamicCharDevMajor(uvmMajor)
}

// isUVM tells /dev/nvidia-uvm from the driver's other files.
func isUVM(file *vfs.FileDescription) bool {
	return reflect.TypeOf(file.Impl()).Elem().Name() == "uvmFD"
}

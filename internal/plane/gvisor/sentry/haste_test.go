package sentry

import (
	"testing"
	"time"
	"unsafe"
)

//go:linkname spinInGuest gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).enableStubFP
func spinInGuest(unsafe.Pointer)

//go:linkname spinInKernel gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).enableSentryFP
func spinInKernel(unsafe.Pointer)

func wantSpins(t *testing.T, guest, kernel bool) {
	t.Helper()
	if g, k := fastPath.sides[0].spins.Load(), fastPath.sides[1].spins.Load(); g != guest || k != kernel {
		t.Fatalf("the guest spins: %t, and its kernel: %t; want %t and %t", g, k, guest, kernel)
	}
}

func TestFastPathHasItsLayout(t *testing.T) {
	sleep()
	spinInGuest(unsafe.Pointer(&fastPath))
	wantSpins(t, true, false)
	spinInKernel(unsafe.Pointer(&fastPath))
	wantSpins(t, true, true)
}

func TestHasteHandsBackWhatItStopped(t *testing.T) {
	sleep()
	spinInKernel(unsafe.Pointer(&fastPath))
	hasten()
	sleep()
	wantSpins(t, false, false)
	for range hasteSwitches {
		spend(time.Microsecond)
	}
	wantSpins(t, false, true)
}

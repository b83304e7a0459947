package sentry

import (
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/sentry/socket"
)

// fingerprint must be the same in the kernel that saves and the one that loads.
// Left alone, it is a hash of every type that could be saved, so a release that
// added one type could open no earlier checkpoint. We fix it instead, and
// TestSavedTypesKeepTheirLayout holds the types that exist to their layout.
//
//go:linkname fingerprint gvisor.dev/gvisor/pkg/state.fingerprint
var fingerprint atomic.Uint64

//go:linkname socketProviders gvisor.dev/gvisor/pkg/sentry/socket.families
var socketProviders map[int][]socket.Provider

// fastPath is the start of the struct in which systrap decides whether to spin.
// TestFastPathHasItsLayout holds it to that.
//
//go:linkname fastPath gvisor.dev/gvisor/pkg/sentry/platform/systrap.fastpath
var fastPath struct {
	_     [2][80]uint64
	_     [6]int
	sides [2]struct { // the guest, then its kernel
		_     [hostarch.CacheLineSize]byte
		spins atomic.Bool
	}
}

// spinTicks is half of how long the kernel spins before it sleeps.
//
//go:linkname spinTicks gvisor.dev/gvisor/pkg/sentry/platform/systrap.deepSleepTimeout
var spinTicks uint64

package sentry

import (
	"sync/atomic"
	_ "unsafe" // for go:linkname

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

// fastPath stands for the struct in which systrap decides whether to spin.
//
//go:linkname fastPath gvisor.dev/gvisor/pkg/sentry/platform/systrap.fastpath
var fastPath byte

//go:linkname spinInKernel gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).enableSentryFP
func spinInKernel(*byte)

//go:linkname spinInGuest gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).enableStubFP
func spinInGuest(*byte)

//go:linkname kernelSpins gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).sentryFastPath
func kernelSpins(*byte) bool

//go:linkname guestSpins gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).stubFastPath
func guestSpins(*byte) bool

// These two count a failure of the spinning, which ends at the second.
//
//go:linkname failInKernel gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).disableSentryFP
func failInKernel(*byte) bool

//go:linkname failInGuest gvisor.dev/gvisor/pkg/sentry/platform/systrap.(*fastPathState).disableStubFP
func failInGuest(*byte) bool

// spinTicks is half of how long the kernel spins before it sleeps.
//
//go:linkname spinTicks gvisor.dev/gvisor/pkg/sentry/platform/systrap.deepSleepTimeout
var spinTicks uint64

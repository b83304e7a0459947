package node

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

// headroom is the memory that no new machine may take from the running ones.
const headroom = 256 << 20

// admission counts the shapes of running sandboxes against the host's.
type admission struct {
	mu sync.Mutex
	Capacity
}

func newAdmission(cpuFactor, memoryFactor float64) (*admission, error) {
	const maxFactor = 1e6
	for _, factor := range []float64{cpuFactor, memoryFactor} {
		if valid := factor > 0 && factor <= maxFactor; !valid {
			return nil, fmt.Errorf("an overcommit factor is above 0 and at most %.0f, not %g", maxFactor, factor)
		}
	}
	total, err := meminfo("MemTotal:")
	if err != nil {
		return nil, err
	}
	return &admission{Capacity: Capacity{
		VCPU:   int(float64(runtime.NumCPU()) * cpuFactor),
		Memory: int64(float64(total) * memoryFactor),
	}}, nil
}

func (a *admission) capacity() Capacity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.Capacity
}

// admit counts a shape until release.
func (a *admission) admit(shape plane.Shape) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case shape.VCPU > a.VCPU || shape.Memory > a.Memory:
		err := api.Errorf(api.ProviderCapacity,
			"this server has %d vCPUs and %.1f GiB in all; ask for a smaller sandbox", a.VCPU, float64(a.Memory)/(1<<30))
		err.Retryable = false
		return err
	case shape.VCPU > a.VCPU-a.UsedVCPU:
		return api.Errorf(api.ProviderCapacity,
			"%d of this server's %d vCPUs are taken; destroy or suspend a sandbox, or raise --overcommit-cpu", a.UsedVCPU, a.VCPU)
	case shape.Memory > a.Memory-a.UsedMemory:
		return api.Errorf(api.ProviderCapacity,
			"%d of this server's %d MiB are taken; destroy or suspend a sandbox, or raise --overcommit-memory", a.UsedMemory>>20, a.Memory>>20)
	}
	a.UsedVCPU += shape.VCPU
	a.UsedMemory += shape.Memory
	return nil
}

func (a *admission) release(shape plane.Shape) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.UsedVCPU -= shape.VCPU
	a.UsedMemory -= shape.Memory
}

// checkFree refuses to load more bytes than the host can spare at this moment.
func checkFree(bytes int64) error {
	free, err := meminfo("MemAvailable:")
	if err == nil && free-headroom < bytes {
		return api.Errorf(api.ProviderCapacity, "the server is short of memory; destroy or suspend a sandbox, and retry")
	}
	return err
}

// meminfo returns a line of /proc/meminfo, in bytes.
func meminfo(label string) (int64, error) {
	b, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	var kib int64
	_, rest, _ := strings.Cut(string(b), label)
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("%s in /proc/meminfo: %w", label, err)
	}
	return kib << 10, nil
}

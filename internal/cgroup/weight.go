package cgroup

import "strconv"

// DivideWeight gives the group that fraction of the usual claim on the CPU, for when its
// siblings want it too. It keeps some, since its processes may hold locks of the host's.
func (g *Group) DivideWeight(by int) error {
	file, usual := "cpu.shares", 1024
	if g.dirs.v2 {
		file, usual = "cpu.weight", 100
	}
	return write(g.dirs.cpu, file, strconv.Itoa(usual/by))
}

// SetIdle puts the group in the scheduler's idle class, where a core that runs it counts as
// free, or takes it out with the usual weight. It fails before Linux 5.15.
func (g *Group) SetIdle(idle bool) error {
	if idle {
		return write(g.dirs.cpu, "cpu.idle", "1")
	}
	return write(g.dirs.cpu, "cpu.idle", "0")
}

package policy

import "time"

// To be in time for a tool call, any start of a program must be held until it is
// known not to be one. That would slow a build, so only a few are held in vain
// before the next tool call, or the next pause in process events.
const (
	spareAfterTool  = 24
	spareAfterPause = 4
	pause           = 250 * time.Millisecond
)

type holds struct {
	spare     int
	lastEvent time.Time
}

// Held says that the start of a program was held.
func (s *State) Held(at time.Time, tool bool) {
	h := &s.holds
	switch {
	case tool:
		h.spare = spareAfterTool
	case at.Sub(h.lastEvent) >= pause:
		h.spare = max(h.spare, spareAfterPause) - 1
	default:
		h.spare--
	}
	h.lastEvent = at
}

// NextHold returns from when the next start should be held, or a zero time for never.
func (s *State) NextHold() time.Time {
	switch h := s.holds; {
	case !s.policy.tools():
		return time.Time{}
	case h.spare > 0:
		return s.begun
	default:
		return h.lastEvent.Add(pause)
	}
}

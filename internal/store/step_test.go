package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/store"
)

func TestRewindsFindTheirStep(t *testing.T) {
	s, _ := open(t)
	sb := add(t, s, sandbox("a"))
	at := func(second int) time.Time { return now.Add(time.Duration(second) * time.Second) }
	step := func(ended int) store.Move {
		return store.Move{Sandbox: sb.ID, Step: &api.Step{StartedAt: now, EndedAt: at(ended)}}
	}
	rewind := func(when, to int) store.Move { return store.Move{Sandbox: sb.ID, At: at(when), To: at(to)} }
	check(t, s.AddMoves([]store.Move{
		step(10), step(20), {Sandbox: "sbx_unknown", Step: &api.Step{}},
		rewind(30, 15),
		step(40),
		rewind(50, 35), // to a snapshot from between a rewind and the next step
		rewind(60, 25), // back to the branch that the first one left
		rewind(70, -5), // to a snapshot of its parent
	}))
	got, err := s.Rewinds(sb)
	if want := []store.Rewind{{After: 2, Head: 1}, {After: 3, Head: 1}, {After: 3, Head: 2}, {After: 3}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestOldSamplesAreDropped(t *testing.T) {
	s, _ := open(t)
	sb := add(t, s, sandbox("a"))
	check(t, s.AddSamples(slices.Repeat([]store.Sample{{Sandbox: sb.ID, Sample: api.Sample{At: now}}}, store.MaxSamples+5)))
	got, err := s.SampleRange(sb)
	if want := (store.Range{First: 6, Last: store.MaxSamples + 5}); err != nil || got != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

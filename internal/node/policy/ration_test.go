package policy

import (
	"testing"
	"time"
)

func TestRationedCommandsWaitForTheirCheckpoint(t *testing.T) {
	begun := time.Unix(1000, 0)
	ended := begun.Add(2 * time.Second)
	s := New(Continuous, begun)
	s.Took(PostExec, begun, ended)
	s.Ration(begun, ended)
	s.Stored()
	s.Demand(ended, Reason{Kind: PostExec})
	paid := ended.Add(100 * time.Second)
	if _, due := s.Next(); !due.Equal(paid) || s.Owes(ended) || s.BeforeTool(ended) || !s.Owes(paid) {
		t.Errorf("the next is due after %v", due.Sub(ended))
	}
}

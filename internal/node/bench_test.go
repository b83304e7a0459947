package node_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/node"
)

func BenchmarkPoolHit(b *testing.B) {
	h := newHost(b, node.Config{PoolSize: 2})
	template := h.template("packed")
	h.Warm(template, shape)
	for b.Loop() {
		b.StopTimer()
		h.destroy("a", false)
		h.awaitPooled(2)
		b.StartTimer()
		h.start("a", template)
		h.sh("a", "true", "")
	}
}

func BenchmarkRewind(b *testing.B) {
	h := newHost(b, noPool)
	template := h.template("packed")
	h.start("a", template)
	for b.Loop() {
		_, err := h.Rewind(b.Context(), "a", template)
		h.check(err)
		h.sh("a", "true", "")
	}
}

func BenchmarkFiftyForks(b *testing.B) {
	h := newHost(b, noPool)
	template := h.template("packed")
	fork := func(id string) error {
		if _, err := h.Start(b.Context(), id, specOf(template)); err != nil {
			return err
		}
		e, err := h.Exec(id, id, guest.Command{Line: "true"})
		if err == nil {
			_, err = e.Wait(b.Context())
		}
		return err
	}
	for round := 0; b.Loop(); round++ {
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				if err := fork(fmt.Sprint(round, "-", i)); err != nil {
					b.Error(err)
				}
			})
		}
		wg.Wait()
		b.StopTimer()
		for i := range 50 {
			h.destroy(fmt.Sprint(round, "-", i), false)
		}
		b.StartTimer()
	}
}

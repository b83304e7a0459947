package modelproxy

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestAProviderGetsACallsEndOnlyFromAFlight(t *testing.T) {
	const size = 2 * minHeadStart
	call := bytes.Repeat([]byte(" "), size+minHeadStart)
	_, _ = rand.NewChaCha8([32]byte{}).Read(call[:size])
	for _, flies := range []bool{true, false} {
		t.Run(fmt.Sprint("flies ", flies), func(t *testing.T) {
			begun, heard := make(chan struct{}), make(chan []byte, 1)
			s := behind(t, func(w http.ResponseWriter, r *http.Request) {
				var got bytes.Buffer
				_, _ = io.CopyN(&got, r.Body, minHeadStart)
				close(begun)
				_, _ = io.Copy(&got, r.Body)
				heard <- got.Bytes()
				fmt.Fprint(w, "answered")
			})
			c := callWith(http.Header{})
			ahead := s.startAhead(c, int64(len(call)), s.newTab())
			defer ahead.abandon()
			if err := ahead.fill(t.Context(), iotest.OneByteReader(bytes.NewReader(call))); err != nil || !bytes.Equal(c.Body, call) {
				t.Fatalf("the call was not kept for another attempt: %v", err)
			}
			select {
			case <-begun:
			case <-time.After(time.Minute):
				t.Fatal("nothing was sent ahead")
			}

			if !flies {
				ahead.abandon()
				if got := <-heard; len(got) >= size || ahead.finish(t.Context()) != nil {
					t.Errorf("an abandoned call went on, with %d of %d bytes sent", len(got), len(call))
				}
				return
			}
			a := ahead.finish(t.Context())
			ahead.abandon() // as its session does, which may end before the answer
			if text := seen(t, a); !strings.HasSuffix(text, "answered") || !bytes.Equal(<-heard, call) {
				t.Errorf("the call or its answer was changed: %s", text)
			}
		})
	}
}

func TestNothingIsSentAheadOnceThePolicyHasCutIn(t *testing.T) {
	s := behind(t, func(_ http.ResponseWriter, r *http.Request) {
		if n, _ := io.Copy(io.Discard, r.Body); n > 0 {
			t.Errorf("the provider got %d bytes", n)
		}
	})
	cut, cancel := context.WithCancel(t.Context())
	cancel()
	ahead := s.startAhead(callWith(http.Header{}), minHeadStart, s.newTab())
	defer ahead.abandon()
	if ahead.fill(cut, bytes.NewReader(make([]byte, minHeadStart))) == nil {
		t.Error("the call was taken")
	}
}

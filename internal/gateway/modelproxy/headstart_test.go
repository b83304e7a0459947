package modelproxy

import (
	"bytes"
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
	call := make([]byte, 3*minHeadStart)
	_, _ = rand.NewChaCha8([32]byte{}).Read(call)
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
			if _, err := ahead.fill(iotest.OneByteReader(bytes.NewReader(call))); err != nil || !bytes.Equal(c.Body, call) {
				t.Fatalf("the call was not kept for another attempt: %v", err)
			}
			select {
			case <-begun:
			case <-time.After(time.Minute):
				t.Fatal("nothing was sent ahead")
			}

			if !flies {
				ahead.abandon()
				if got := <-heard; len(got) > len(call)-withheld || ahead.finish(t.Context()) != nil {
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

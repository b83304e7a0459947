package qemu

import (
	"bytes"
	"io"
	"sync"

	"github.com/numinous-sandbox/numinous/internal/plane"
)

// Console keeps the last of what the guest's kernel and QEMU have printed.
type Console struct {
	mu      sync.Mutex
	changed sync.Cond
	text    []byte
	ended   bool
}

func watchConsole(r io.Reader) *Console {
	c := new(Console)
	c.changed.L = &c.mu
	go func() {
		const size = 8 << 10
		for b, ended := make([]byte, size), false; !ended; {
			n, err := r.Read(b)
			ended = err != nil
			c.mu.Lock()
			c.text = append(c.text, b[:n]...)
			c.text, c.ended = c.text[max(len(c.text)-size, 0):], ended
			c.mu.Unlock()
			c.changed.Broadcast()
		}
	}()
	return c
}

// Await waits until text has been printed, and returns what came before it on its line.
func (c *Console) Await(text string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if before, _, found := bytes.Cut(c.text, []byte(text)); found {
			return string(before[bytes.LastIndexByte(before, '\n')+1:]), nil
		} else if c.ended {
			return "", ErrGone
		}
		c.changed.Wait()
	}
}

// lastWords follows the end of QEMU. It leaves out the trace of a kernel's panic,
// which would crowd out the reason.
func (c *Console) lastWords() string {
	const size = 1 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.ended {
		c.changed.Wait()
	}
	text := c.text
	if at := bytes.Index(text, []byte("Kernel panic")); at >= 0 {
		line, _, _ := bytes.Cut(text[at:], []byte("\n"))
		text = text[:at+len(line)]
	}
	return plane.CutText(string(bytes.TrimSpace(text[max(len(text)-size, 0):])), size)
}

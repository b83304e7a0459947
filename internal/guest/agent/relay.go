package agent

import (
	"sync"

	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

// relay sends a command's output and result down one stream.
type relay struct {
	command *command
	conn    *wire.Conn
	sent    [2]int64
	running sync.WaitGroup
	stopped bool // guarded by command.mu
}

func (r *relay) run() {
	for {
		batch, last := r.next()
		if len(batch) == 0 || r.conn.Send(batch...) != nil || last {
			return
		}
	}
}

func (r *relay) stop() {
	r.command.mu.Lock()
	defer r.command.mu.Unlock()
	r.stopped = true
	r.command.changed.Broadcast()
}

// next waits for messages to send, and says whether they end with the Exit. It
// returns none once the relay is stopped.
func (r *relay) next() (batch []wire.Message, last bool) {
	c := r.command
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; !r.stopped; c.changed.Wait() {
		last = c.exit != nil
		for i := range c.streams {
			o := &c.streams[i]
			from := max(r.sent[i], o.offset)
			unsent := o.kept[min(from-o.offset, int64(len(o.kept))):]
			if len(unsent) > wire.MaxChunk {
				unsent, last = unsent[:wire.MaxChunk], false
			}
			if len(unsent) > 0 {
				batch = append(batch, &wire.Output{Stream: wire.Stream(i), Offset: from, Bytes: unsent})
				r.sent[i] = from + int64(len(unsent))
			}
		}
		if last {
			batch = append(batch, c.exit)
		}
		if len(batch) > 0 {
			return batch, last
		}
	}
	return nil, true
}

package retention

import "sync"

// reservations keep retention off a checkpoint that is about to be needed, until
// a row says so.
type reservations struct {
	mu      sync.Mutex
	settled sync.Cond      // signals the end of a claim
	users   map[string]int // or claimed
}

const claimed = -1

func newReservations() *reservations {
	r := &reservations{users: map[string]int{}}
	r.settled.L = &r.mu
	return r
}

func (r *reservations) reserve(id string) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.users[id] == claimed {
		r.settled.Wait()
	}
	r.users[id]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.users[id]--; r.users[id] == 0 {
			delete(r.users, id)
		}
	}
}

// claim returns those of ids that are not reserved. Until release, none can be.
func (r *reservations) claim(ids []string) (free []string, release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var held []string
	for _, id := range ids {
		if r.users[id] == 0 {
			r.users[id] = claimed
			held = append(held, id)
		}
	}
	return append(free, held...), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, id := range held {
			delete(r.users, id)
		}
		r.settled.Broadcast()
	}
}

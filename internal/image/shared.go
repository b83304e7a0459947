package image

import (
	"context"
	"sync"
)

// table holds values that are costly to make. A key's value is made once for
// all who ask, and lasts for as long as any of them holds it.
type table[V any] struct {
	tasks *tasks
	free  func(V)

	mu      sync.Mutex
	entries map[key]*shared[V]
}

// shared is a value, or the making of one.
type shared[V any] struct {
	table   *table[V]
	key     key
	holders int // guarded by table.mu
	cancel  func()

	done  chan struct{}
	value V
	err   error
}

func newTable[V any](tasks *tasks, free func(V)) *table[V] {
	return &table[V]{tasks: tasks, free: free, entries: map[key]*shared[V]{}}
}

// acquire waits for k's value, which it starts to build unless another caller
// has. The build is cancelled only when all have given up. Joined reports that
// the outcome is that of another caller's build.
func (t *table[V]) acquire(ctx context.Context, k key, build func(context.Context) (V, error)) (_ *shared[V], joined bool, _ error) {
	e, joined := t.hold(k)
	if !joined {
		buildCtx, cancel := context.WithCancel(t.tasks.ctx)
		e.cancel = cancel
		t.tasks.start(func() { e.finish(build(buildCtx)) })
	}
	select {
	case <-ctx.Done():
		e.release()
		return nil, joined, ctx.Err()
	case <-e.done:
	}
	if e.err != nil {
		e.release()
		return nil, joined, e.err
	}
	return e, joined, nil
}

// hold returns k's entry. If that did not exist, the caller must finish it.
func (t *table[V]) hold(k key) (e *shared[V], existed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, existed = t.entries[k]; !existed {
		e = &shared[V]{table: t, key: k, cancel: func() {}, done: make(chan struct{})}
		t.entries[k] = e
	}
	e.holders++
	return e, existed
}

func (e *shared[V]) finish(value V, err error) {
	if err != nil {
		e.forget()
	}
	e.table.mu.Lock()
	e.value, e.err = value, err
	close(e.done)
	abandoned := e.holders == 0
	e.table.mu.Unlock()
	if abandoned && err == nil {
		e.table.free(value)
	}
}

// ready reports whether the value has been built.
func (e *shared[V]) ready() bool {
	select {
	case <-e.done:
		return e.err == nil
	default:
		return false
	}
}

// forget makes the next caller build afresh. Holders keep what they have.
func (e *shared[V]) forget() {
	e.table.mu.Lock()
	defer e.table.mu.Unlock()
	e.unlist()
}

func (e *shared[V]) unlist() {
	if e.table.entries[e.key] == e {
		delete(e.table.entries, e.key)
	}
}

func (e *shared[V]) release() {
	var built bool
	e.table.mu.Lock()
	if e.holders--; e.holders == 0 {
		e.unlist()
		e.cancel()
		built = e.ready() // otherwise finish frees it
	}
	e.table.mu.Unlock()
	if built {
		e.table.free(e.value)
	}
}

// tasks is the work that goes on beyond the call that started it.
type tasks struct {
	ctx    context.Context
	cancel func()

	mu      sync.Mutex
	running sync.WaitGroup
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel}
}

// start runs f in the background. After stop it runs it at once, to find the
// context cancelled.
func (t *tasks) start(f func()) {
	t.mu.Lock()
	if t.ctx.Err() == nil {
		defer t.mu.Unlock()
		t.running.Go(f)
		return
	}
	t.mu.Unlock()
	f()
}

func (t *tasks) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

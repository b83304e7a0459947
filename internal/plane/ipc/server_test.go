package ipc

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestACommandThatWaitsForAPackLetsTheNextServerIn(t *testing.T) {
	pair := func() (server, kernel *os.File) {
		server, kernel, err := Pair(unix.SOCK_STREAM)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { server.Close(); kernel.Close() })
		return server, kernel
	}
	control, kernelControl := pair()
	events, kernelEvents := pair()
	nextControl, kernelNextControl := pair()
	nextEvents, kernelNextEvents := pair()

	calls := make(chan *os.File, 1)
	defer close(calls)
	s := &Server{accept: func() (*os.File, error) {
		if socket, ok := <-calls; ok {
			return socket, nil
		}
		return nil, os.ErrClosed
	}}
	s.connect(kernelEvents)
	s.Claimed.Store(true)
	opened := make(chan error, 1)
	go func() {
		_ = s.serve(kernelControl, func(m Message[Command]) (_ Message[Reply], err error) {
			if m.Body.Op == Freeze {
				_, err = s.OpenPack(1, 0)
				opened <- err
			}
			return Message[Reply]{}, err
		}, func() {})
	}()

	events.Close()
	if err := send(control, Message[Command]{Body: Command{Op: Freeze}}); err != nil {
		t.Fatal(err)
	}
	control.Close()

	go func() {
		_ = NewConn[Event, struct{}](nextEvents).Serve(func(Message[Event]) (answer Message[struct{}], _ error) { return answer, nil })
	}()
	calls <- kernelNextControl
	_ = nextControl.SetDeadline(time.Now().Add(time.Minute))
	if _, err := NewConn[Command, Reply](nextControl).Call(Message[Command]{Body: Command{Op: Rejoin}, File: kernelNextEvents}); err != nil {
		t.Fatal(err)
	}
	if err := <-opened; err != nil {
		t.Error(err)
	}
}

package guest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/guest/wire"
)

// scripted returns a client of an agent that answers any request with replies, and hangs up.
func scripted(replies ...wire.Message) *guest.Client {
	return guest.NewClient(func(context.Context) (net.Conn, error) {
		host, agent := net.Pipe()
		go func() {
			defer agent.Close()
			conn := wire.NewConn(agent, wire.MaxRequest)
			if _, err := conn.Receive(); err == nil {
				_ = conn.Send(replies...)
			}
		}()
		return host, nil
	})
}

func TestAgentIsNotTrusted(t *testing.T) {
	text := []byte("text")
	for name, replies := range map[string][]wire.Message{
		"a third stream":  {&wire.Output{Stream: 2, Bytes: text}},
		"repeated output": {&wire.Output{Bytes: text}, &wire.Output{Bytes: text}},
		"negative offset": {&wire.Output{Offset: -1, Bytes: text}},
		"negative size":   {&wire.Attached{Written: [2]int64{0, -1}}},
		"a huge frame":    {&wire.Output{Bytes: make([]byte, 2*wire.MaxReply)}},
		"a request":       {&wire.Hello{}},
	} {
		session, _ := newSession(guest.Command{})
		if _, err := scripted(replies...).Attach(t.Context(), session); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}

	err := api.AsError(scripted(&wire.Fault{Class: 200, Message: strings.Repeat("x", 1<<16)}).Hello(t.Context()))
	if err.Cause != api.ProviderInfra || len(err.Message) > 1<<10 {
		t.Errorf("a long fault of an unknown class became %s with %d bytes", err.Cause, len(err.Message))
	}
}

func TestBrokenDownloadIsNotAnEnd(t *testing.T) {
	d, err := scripted(&wire.Opened{Size: 9}, &wire.Data{Bytes: []byte("half")}).ReadFile(t.Context(), guest.File{Path: "/f"})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	if got, err := io.ReadAll(d); string(got) != "half" || !errors.Is(err, guest.ErrDisconnected) {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestCheck(t *testing.T) {
	long := strings.Repeat("x", 128<<10)
	for name, c := range map[string]struct {
		cmd  guest.Command
		want api.Cause
	}{
		"line and argv":   {guest.Command{Line: "a", Argv: []string{"b"}}, api.Validation},
		"NUL":             {guest.Command{Env: []string{"A=\x00"}}, api.Validation},
		"a long argument": {guest.Command{Argv: []string{long}}, api.TooLarge},
		"a huge line":     {guest.Command{Line: strings.Repeat(long, 12)}, api.TooLarge},
		"huge input":      {guest.Command{Stdin: make([]byte, api.MaxStdin+1)}, api.TooLarge},
	} {
		t.Run(name, func(t *testing.T) { wantCause(t, c.cmd.Check(), c.want) })
	}
}

package ipc

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/numinous-sandbox/numinous/internal/history/pages"
	"github.com/numinous-sandbox/numinous/internal/plane"
)

func frame(body, data string) []byte {
	head := binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(len(body))), uint32(len(data)))
	return append(head, body+data...)
}

// carried returns the message that arrives from a peer, which then hangs up.
func carried[T any](t *testing.T, peer func(*os.File)) (Message[T], error) {
	ours, theirs, err := Pair(unix.SOCK_STREAM)
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	go func() {
		defer theirs.Close()
		peer(theirs)
	}()
	return receive[T](ours)
}

func received[T any](t *testing.T, sent []byte) (Message[T], error) {
	return carried[T](t, func(socket *os.File) { _, _ = socket.Write(sent) })
}

func TestOnlyRangesComeInLongLists(t *testing.T) {
	if _, err := received[Event](t, frame(`{"Body":{"Processes":[`+strings.Repeat("{},", 400_000)+`{}]}}`, "")); err == nil {
		t.Error("1 MiB of empty events was decoded")
	}
	ranges, _ := json.Marshal(Message[Reply]{Body: Reply{Changed: slices.Repeat([]pages.Range{{Len: pages.Size}}, 60_000)}})
	if m, err := received[Reply](t, frame(string(ranges), "")); err != nil || len(m.Body.Changed) != 60_000 {
		t.Errorf("got %d ranges: %v", len(m.Body.Changed), err)
	}
	longest := plane.ProcessEvent{Argv: plane.CutArgv(make([]string, 2*plane.MaxArgv), plane.MaxArgv)}
	events, _ := json.Marshal(Message[Event]{Body: Event{Processes: slices.Repeat([]plane.ProcessEvent{longest}, 100)}})
	if _, err := received[Event](t, frame(string(events), "")); err != nil {
		t.Errorf("the longest arguments: %v", err)
	}
}

// A message that is accepted arrives the same when it is sent on.
func FuzzReceive(f *testing.F) {
	f.Add(frame(`{"Body":{"Processes":[{"PID":2,"Argv":["sh","-c"]}],"OpenPack":7,"Part":1}}`, "data"))
	f.Add(frame(`{"Body":{"Killing":"python"},"Failure":{"Text":"no","Sentinel":"no space left on device"}}`, ""))
	f.Add(frame(`{"Body":{}}`, "cut")[:12])
	f.Add([]byte("\xff\xff\xff\xff\x01\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		m, err := received[Event](t, sent)
		if err != nil {
			return
		}
		again, err := carried[Event](t, func(socket *os.File) { _ = send(socket, m) })
		first, _ := json.Marshal(m)
		second, _ := json.Marshal(again)
		if err != nil || !slices.Equal(first, second) || !slices.Equal(m.Data, again.Data) {
			t.Errorf("%s came back as %s, %v", first, second, err)
		}
		for _, e := range m.Body.Processes {
			if cut := strings.Join(plane.CutArgv(e.Argv, plane.MaxArgv), " "); len(cut) > plane.MaxArgv {
				t.Errorf("arguments were cut to %d bytes", len(cut))
			}
		}
	})
}

//go:build soak

package programs

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// model speaks Anthropic's Messages API, and answers with a fixed list of shell
// commands. A conversation's own tool results say how far it has come, so forks
// of an agent can share one.
type model struct {
	calls []toolCall

	// The answer to this turn waits until released is closed.
	heldTurn int
	holding  atomic.Bool
	released chan struct{}
}

// A toolCall is a command, and what its result must say for the model to go on.
type toolCall struct{ command, result string }

// verdict is the model's last word, once every result was right.
const verdict = "Every result was right."

type object = map[string]any

type modelRequest struct {
	Stream   bool
	Tools    []struct{ Name string }
	Messages []struct{ Content json.RawMessage }
}

// results returns the content of each tool result, as JSON.
func (r modelRequest) results() (found [][]byte) {
	for _, message := range r.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // A plain string has none.
		for _, block := range blocks {
			if block.Type == "tool_result" {
				found = append(found, block.Content)
			}
		}
	}
	return found
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req modelRequest
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	shell := slices.IndexFunc(req.Tools, func(tool struct{ Name string }) bool { return strings.EqualFold(tool.Name, "bash") })
	if shell < 0 { // Agents also ask for titles and the like.
		reply(w, req.Stream, object{"type": "text", "text": "OK"})
		return
	}
	results := req.results()
	turn := len(results)
	for i, got := range results {
		if i >= len(m.calls) || !bytes.Contains(got, []byte(m.calls[i].result)) {
			http.Error(w, fmt.Sprintf("tool call %d has the wrong result: %s", i+1, got), http.StatusBadRequest)
			return
		}
	}
	if turn == m.heldTurn {
		m.holding.Store(true)
		select {
		case <-m.released:
		case <-r.Context().Done():
		}
	}
	time.Sleep(time.Second) // A tool call a second is the pace at which none may lose its checkpoint.
	if turn == len(m.calls) {
		reply(w, req.Stream, object{"type": "text", "text": verdict})
		return
	}
	reply(w, req.Stream, object{
		"type": "tool_use", "id": fmt.Sprint("toolu_", turn), "name": req.Tools[shell].Name,
		"input": object{"command": m.calls[turn].command},
	})
}

// reply sends a message of one block.
func reply(w http.ResponseWriter, stream bool, block object) {
	stop, delta := "end_turn", object{"type": "text_delta", "text": block["text"]}
	if input, ok := block["input"]; ok {
		stop, delta = "tool_use", object{"type": "input_json_delta", "partial_json": encode(input)}
	}
	usage := object{"input_tokens": 10, "output_tokens": 10}
	message := object{
		"id": fmt.Sprint("msg_", block["id"]), "type": "message", "role": "assistant", "model": "mock",
		"content": []object{}, "usage": usage,
	}
	if !stream {
		message["content"], message["stop_reason"] = []object{block}, stop
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, encode(message))
		return
	}
	block["text"], block["input"] = "", object{}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range []object{
		{"type": "message_start", "message": message},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	} {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event["type"], encode(event))
	}
}

func encode(v any) string {
	b, _ := json.Marshal(v) // Maps of strings and numbers cannot fail.
	return string(b)
}

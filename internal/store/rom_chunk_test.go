package store_test

import (
	"fmt"
	"testing"

	"github.com/numinous-sandbox/numinous/internal/pack"
	"github.com/numinous-sandbox/numinous/internal/store"
)

func TestChunksAgreesWithChunk(t *testing.T) {
	s, _ := open(t)
	var hashes []string
	var chunks []store.Chunk
	for i := range 100 {
		hashes, chunks = append(hashes, fmt.Sprint(i)), append(chunks, store.Chunk{SHA256: fmt.Sprint(i), Off: int64(i), Size: 1})
	}
	check(t, s.AddChunks("a", pack.Span{ID: 3}, chunks[:70]))
	check(t, s.AddChunks("a", pack.Span{ID: 1}, chunks[60:80]))
	check(t, s.AddChunks("b", pack.Span{ID: 5}, chunks))
	found, err := s.Chunks("a", append(hashes, hashes[0]))
	if err != nil || len(found) != 80 {
		t.Fatalf("found %d chunks, want 80: %v", len(found), err)
	}
	for hash, got := range found {
		if want, err := s.Chunk("a", hash); err != nil || got != *want {
			t.Errorf("got %+v, want %+v: %v", got, want, err)
		}
	}
}

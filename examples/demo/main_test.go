package main

import "testing"

// Each step of the demo checks its own result.
func TestDemo(t *testing.T) {
	if err := run(t.Context()); err != nil {
		t.Fatal(err)
	}
}

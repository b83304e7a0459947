package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestLeastLimitLooksUpToTheTop(t *testing.T) {
	outside := t.TempDir()
	root := filepath.Join(outside, "top")
	check(t, os.MkdirAll(filepath.Join(root, "slice/unit/leaf"), 0o700))
	for dir, limit := range map[string]string{"..": "1", "slice": "2000\n", "slice/unit": "3000\n", "slice/unit/leaf": "max\n"} {
		check(t, os.WriteFile(filepath.Join(root, dir, "memory.max"), []byte(limit), 0o600))
	}
	for dir, want := range map[string]int64{".": math.MaxInt64, "slice": 2000, "slice/unit/leaf": 2000} {
		if got := leastLimit(root, filepath.Join(root, dir), "memory.max"); got != want {
			t.Errorf("the limit of %s is %d, want %d", dir, got, want)
		}
	}
}

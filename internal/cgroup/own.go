package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// OwnMemoryLimit returns the least limit of this process's cgroup and those above it.
// Without any, or if they cannot be read, that is more than any host has.
func OwnMemoryLimit() int64 {
	if root, own, err := ownCgroup("memory"); err == nil {
		return leastLimit(root, own, "memory.limit_in_bytes")
	} else if root, own, err := ownCgroup(""); err == nil {
		return leastLimit(root, own, "memory.max")
	}
	return math.MaxInt64
}

func leastLimit(root, dir, file string) int64 {
	least := int64(math.MaxInt64)
	for ; ; dir = filepath.Dir(dir) {
		text, _ := os.ReadFile(filepath.Join(dir, file)) // the top of v2 has none, and the others may say "max"
		if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, limit)
		}
		if len(dir) <= len(root) {
			return least
		}
	}
}

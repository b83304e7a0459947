package disk

import (
	"fmt"

	"github.com/numinous-sandbox/numinous/internal/pack"
)

// Reach visits the run of a pack that an entry of a disk's tree refers to, if any.
func Reach(k, val string, visit func(id pack.ID, off, size int64) error) error {
	if prefix := len(key(0, kindExtent, "")); len(k) < prefix || k[prefix-1] != kindExtent {
		return nil
	}
	var f [3]int64
	ok := decode(val, f[:])
	if e := (Extent{Len: f[0], Pack: pack.ID(f[1]), PackOff: f[2]}); !ok || !e.valid() {
		return fmt.Errorf("%w: a bad extent", pack.ErrDamaged)
	} else if e.Pack != 0 {
		return visit(e.Pack, e.PackOff, e.Len)
	}
	return nil
}

package pack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"golang.org/x/sys/unix"
)

const (
	// moveLimit bounds the blocks that a Trim cools for one org or warms in one pack, and so its time and memory.
	moveLimit = 1 << 18
	// coolBatch is how many blocks move between syncs, which bounds the room that cooling takes.
	coolBatch = 2048
)

// cooler moves the cold blocks of one org to its vault.
type cooler struct {
	store *Store
	id    vaultID
	stats *Stats

	vault *os.File
	// seen has the tag of each block to be cooled, and the place of a block that may equal it.
	seen    map[uint32]place
	size    int64  // of the vault
	pending []byte // to be added to it
}

// cool reports whether there is more to do. A full disk only puts that off.
func (c *cooler) cool(ctx context.Context, plans []*Plan) (more bool, failed error) {
	c.seen = map[uint32]place{}
	todo, left := make([][]int64, len(plans)), moveLimit
	for i, plan := range plans {
		var err error
		todo[i], err = c.survey(plan, left)
		failed, left = errors.Join(failed, err), left-len(todo[i])
	}
	if left == moveLimit {
		return false, failed
	}
	err := c.open(ctx)
	if err == nil {
		defer c.vault.Close()
	}
	for i := 0; i < len(plans) && err == nil; i++ {
		if err = c.coolPack(ctx, plans[i], todo[i]); errors.Is(err, ErrDamaged) {
			failed, err = errors.Join(failed, err), nil
		}
	}
	if err != nil {
		c.store.markUntidy(c.id)
		if !errors.Is(err, unix.ENOSPC) {
			failed = errors.Join(failed, err)
		}
	}
	return left == 0 || err != nil, failed
}

// survey returns up to limit cold blocks that still lie in the pack.
func (c *cooler) survey(plan *Plan, limit int) (todo []int64, err error) {
	p, err := c.store.openAll(plan.Span.ID)
	if err != nil {
		return nil, err
	}
	defer p.close()
	if p.header.vault != c.id {
		return nil, nil
	}
	err = eachStored(p.data, 0, plan.Span.Size/BlockSize, coolBatch, func(first, end int64) error {
		t, err := readRows(p.rows, first, end)
		for block := first; block < end && err == nil && len(todo) < limit; block++ {
			if plan.need(block) == Cold {
				todo, c.seen[t.at(block).tag()] = append(todo, block), 0
			}
		}
		return err
	})
	return todo, err
}

func (c *cooler) open(ctx context.Context) (err error) {
	if _, err := c.store.eachCold(ctx, c.id, func(r row) {
		if _, wanted := c.seen[r.tag()]; wanted {
			c.seen[r.tag()] = r.place()
		}
	}); err != nil {
		return err
	}
	if c.vault, err = os.OpenFile(c.store.vaultPath(c.id), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	c.size, err = blocksOf(c.vault)
	c.size *= BlockSize
	if err = errors.Join(err, SyncDir(c.store.dir)); err != nil {
		c.vault.Close()
	}
	return err
}

func (c *cooler) coolPack(ctx context.Context, plan *Plan, todo []int64) error {
	if len(todo) == 0 {
		return nil
	}
	p, err := c.store.openAll(plan.Span.ID)
	if err != nil {
		return err
	}
	defer p.close()
	for batch := range slices.Chunk(todo, coolBatch) {
		began := time.Now()
		if err := c.move(p, plan, batch); err != nil {
			return err
		}
		select { // rest as long again, since guests want the cores
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Since(began)):
		}
	}
	return nil
}

// move makes each step durable before the next: the vault, the rows, the holes.
func (c *cooler) move(p *opened, plan *Plan, batch []int64) error {
	var tables []rows
	data, scratch := make([]byte, BlockSize), make([]byte, 2*BlockSize+s2.MaxEncodedLen(BlockSize))
	c.pending = c.pending[:0]
	for _, block := range batch {
		if len(tables) == 0 || block >= tables[len(tables)-1].end {
			t, err := readRows(p.rows, block, min((block+1)/rowsPerBlock*rowsPerBlock+rowsPerBlock-1, p.settled))
			if err != nil {
				return err
			}
			tables = append(tables, t)
		}
		t := tables[len(tables)-1]
		if err := readFull(p.id, p.data, data, block*BlockSize); err != nil {
			return err
		}
		switch r := t.at(block); {
		case t.matches(block, data):
			r.setPlace(c.add(r.tag(), data, scratch))
		case r.place() == 0: // else the vault has it, and a copy of the store filled the hole
			return damaged(p.id, fmt.Sprintf("wrong checksum at %d", block*BlockSize))
		}
	}
	if _, err := c.vault.WriteAt(c.pending, c.size); err != nil {
		return err
	}
	c.size += int64(len(c.pending))
	c.stats.Compressed += int64(len(c.pending))
	if err := syncData(c.vault); err != nil {
		return err
	}
	for _, t := range tables {
		if err := t.write(p.rows); err != nil {
			return err
		}
	}
	if err := syncData(p.rows); err != nil {
		return err
	}
	return plan.Exclusively(func() error {
		n, err := c.store.punch(p, batch[0], batch[len(batch)-1]+1, func(block int64) bool {
			_, moved := slices.BinarySearch(batch, block)
			return moved && plan.need(block) == Cold
		})
		c.stats.Cooled += n
		return err
	})
}

// add returns the place of a block that equals data, storing it if there is none.
func (c *cooler) add(tag uint32, data, scratch []byte) place {
	if p := c.seen[tag]; p != 0 && c.holds(p, data, scratch) {
		return p
	}
	b := compress(scratch, data)
	c.seen[tag] = placeAt(c.size+int64(len(c.pending)), len(b))
	c.pending = append(c.pending, b...)
	return c.seen[tag]
}

// holds compares the bytes, so neither a collision of tags nor a damaged copy can spread.
func (c *cooler) holds(p place, data, scratch []byte) bool {
	if p.size() > BlockSize {
		return false
	}
	block, stored := scratch[:BlockSize], scratch[BlockSize:][:p.size()]
	if p.off() >= c.size && p.end() <= c.size+int64(len(c.pending)) {
		stored = c.pending[p.off()-c.size : p.end()-c.size]
	} else if _, err := c.vault.ReadAt(stored, p.off()); err != nil {
		return false
	}
	return expand(block, stored) == nil && bytes.Equal(block, data)
}

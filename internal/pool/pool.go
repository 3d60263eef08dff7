// Package pool recycles the blocks of each device, counts their bytes and holds them to a limit.
// The engine takes its memory from here, and package accel shows the counts.
package pool

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// A Source is where a pool gets its blocks.
type Source interface {
	Alloc(bytes int) (block any, _ error)
	Free(block any)
	// Collect has the blocks that nothing can reach put back, and waits for that up to so long.
	Collect(patience time.Duration)
	// IsGPU reports whether the device can fill a large block in less time than a collection takes.
	IsGPU() bool
}

// An Owner is what last held an idle block. It may be used again with the block, or else must be disowned.
type Owner interface{ Disown() }

// A Block is an allocation. Its Owner may be nil.
type Block struct {
	Memory any
	Owner  Owner
	round  int

	Scratch bool // it is for the intermediates of a run, so that one of another size may do as well
}

// A Pool holds the blocks of one device. Go's collector cannot see their size, so the pool counts the
// bytes and calls for a collection when they have grown, at the pace that isDue sets.
type Pool struct {
	growing sync.Mutex // held, before mu, to allocate or collect
	source  Source

	mu                  sync.Mutex
	idle                map[int][]Block // by size, the latest last
	inUse, pooled, peak int64
	limit               int64 // of inUse+pooled, or 0
	reserved            bool  // the idle blocks are for the goroutine that is growing the pool

	round   int   // counts collections
	settled int64 // inUse after the last one
	fresh   int64 // taken from the source since then
	churned int   // the size that the last collection was called for, if it found one
}

const (
	maxAge = 2 // collections for which a block stays idle

	minShared = 1 << 20 // the least scratch memory that may be given a larger block
	maxWaste  = 8       // how many times larger

	// How long to wait for what a collection has found, since a cleanup of the program's own may be stuck.
	routinePatience, lastPatience = 100 * time.Millisecond, time.Second
)

var pools sync.Map // by the usual name of the device

// Of returns the pool of a device.
func Of(device string) *Pool {
	p, _ := pools.LoadOrStore(device, new(Pool))
	return p.(*Pool)
}

// Replace gives a device an empty pool with the same limit. Blocks of the old one go back to that.
func Replace(device string) {
	old := Of(device)
	old.mu.Lock()
	defer old.mu.Unlock()
	pools.Store(device, &Pool{limit: old.limit})
}

// Exists reports whether Of has been called for a device.
func Exists(device string) bool {
	_, ok := pools.Load(device)
	return ok
}

// SetSource must be called before Take.
func (p *Pool) SetSource(s Source) {
	p.growing.Lock()
	defer p.growing.Unlock()
	p.source = s
}

// Take returns an idle block of a size, or else a new one. It fails only if it has given up all that nothing holds.
func (p *Pool) Take(size int) (Block, error) {
	if b, ok := p.reuse(size, false); ok {
		return b, nil
	}
	p.growing.Lock()
	defer p.growing.Unlock()
	if b, ok := p.reuse(size, true); ok { // which another goroutine's collection has found meanwhile
		return b, nil
	}
	if p.isDue(size) {
		p.collect(routinePatience, maxAge)
		if b, ok := p.reuse(size, true); ok {
			p.churned = size
			return b, nil
		}
	}
	if b, err := p.grow(size); err == nil {
		return b, nil
	}

	p.reserve(true) // or other goroutines could fill the room with new garbage
	defer p.reserve(false)
	p.collect(lastPatience, maxAge)
	if b, ok := p.reuse(size, true); ok {
		return b, nil
	}
	p.freeIdle(0)
	return p.grow(size)
}

// TakeScratch is Take for memory that is soon put back. It may return a larger block, and says how large.
// So runs whose sizes vary share one block, instead of leaving one idle for each size.
func (p *Pool) TakeScratch(size int) (b Block, taken int, err error) {
	taken = p.likelyScratch(size)
	b, err = p.Take(taken)
	return b, taken, err
}

// TakeAgain takes a certain block of a size, and reports whether that was idle.
func (p *Pool) TakeAgain(memory any, size int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reserved || !p.makeRoom(0) {
		return false
	}
	at := slices.IndexFunc(p.idle[size], func(b Block) bool { return b.Memory == memory && b.Owner == nil })
	if at >= 0 {
		p.idle[size] = slices.Delete(p.idle[size], at, at+1)
		p.inUse, p.pooled = p.inUse+int64(size), p.pooled-int64(size)
	}
	return at >= 0
}

// likelyScratch returns the least size of an idle block that suits. If there is none, it frees those that the new one will stand in for.
func (p *Pool) likelyScratch(size int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if size < minShared || p.limit != 0 || len(p.idle[size]) > 0 {
		return size
	}
	least := math.MaxInt
	for other, blocks := range p.idle {
		if size < other && other <= maxWaste*size && slices.ContainsFunc(blocks, func(b Block) bool { return b.Scratch }) {
			least = min(least, other)
		}
	}
	if least != math.MaxInt {
		return least
	}
	for other := range p.idle {
		if other < size && size <= maxWaste*other {
			p.freeWhile(other, func(b Block) bool { return b.Scratch })
		}
	}
	return size
}

// Put takes back a block that Take returned for a size.
func (p *Pool) Put(b Block, size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[int][]Block{}
	}
	b.round = p.round
	p.idle[size] = append(p.idle[size], b)
	p.inUse, p.pooled = p.inUse-int64(size), p.pooled+int64(size)
}

// Usage returns the bytes that are taken and idle, and the most that both have been.
func (p *Pool) Usage() (inUse, pooled, peak int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUse, p.pooled, p.peak
}

// Trim frees every block that nothing holds.
func (p *Pool) Trim() {
	p.growing.Lock()
	defer p.growing.Unlock()
	if p.source != nil {
		p.collect(lastPatience, 0)
	}
}

// SetLimit bounds the bytes that are taken or idle, or with 0 lifts the bound.
func (p *Pool) SetLimit(bytes int64) {
	p.growing.Lock()
	defer p.growing.Unlock()
	p.mu.Lock()
	p.limit = bytes
	fits := p.makeRoom(0)
	p.mu.Unlock()
	if !fits {
		p.collect(lastPatience, 0)
	}
}

func (p *Pool) reserve(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reserved = on
}

// reuse takes an idle block.
func (p *Pool) reuse(size int, isGrowing bool) (b Block, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reserved && !isGrowing || !p.makeRoom(0) || len(p.idle[size]) == 0 {
		return b, false
	}
	blocks := p.idle[size]
	b = blocks[len(blocks)-1]
	p.idle[size] = slices.Delete(blocks, len(blocks)-1, len(blocks))
	p.inUse, p.pooled = p.inUse+int64(size), p.pooled-int64(size)
	return b, true
}

// grow takes a new block from the source.
func (p *Pool) grow(size int) (Block, error) {
	p.mu.Lock()
	fits, inUse := p.makeRoom(size), p.inUse
	p.mu.Unlock()
	if !fits {
		return Block{}, fmt.Errorf("a block of %s beside the %s in use would pass the limit of %s; hold fewer or smaller tensors, or raise it with accel.SetLimit",
			FormatBytes(int64(size)), FormatBytes(inUse), FormatBytes(p.limit))
	}
	memory, err := p.source.Alloc(size)
	if err != nil {
		return Block{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse, p.fresh = p.inUse+int64(size), p.fresh+int64(size)
	p.peak = max(p.peak, p.inUse+p.pooled)
	return Block{Memory: memory}, nil
}

// makeRoom frees idle blocks until so many more bytes are within the limit, and reports whether they are. The caller holds mu.
func (p *Pool) makeRoom(bytes int) bool {
	fits := func() bool { return p.limit == 0 || p.inUse+p.pooled <= p.limit-int64(bytes) }
	if fits() {
		return true
	}
	for size := range p.idle {
		p.freeWhile(size, func(Block) bool { return !fits() })
	}
	return fits()
}

// collect finds the blocks that nothing holds, and frees those that have been idle for the given number of collections.
func (p *Pool) collect(patience time.Duration, age int) {
	p.source.Collect(patience)
	p.freeIdle(age)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settled, p.fresh, p.churned = p.inUse, 0, 0
	p.round++
}

func (p *Pool) freeIdle(age int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for size := range p.idle {
		p.freeWhile(size, func(b Block) bool { return p.round-b.round >= age*b.patience() })
	}
}

// freeWhile frees the idle blocks of a size, the oldest first, until one is to stay. The caller holds mu.
func (p *Pool) freeWhile(size int, goes func(Block) bool) {
	blocks, count := p.idle[size], 0
	for ; count < len(blocks) && goes(blocks[count]); count++ {
		if owner := blocks[count].Owner; owner != nil {
			owner.Disown()
		}
		p.source.Free(blocks[count].Memory)
		p.pooled -= int64(size)
	}
	if p.idle[size] = slices.Delete(blocks, 0, count); count == len(blocks) {
		delete(p.idle, size)
	}
}

// FormatBytes writes a size in its largest unit.
func FormatBytes(bytes int64) string {
	size, unit := float64(bytes), 0
	for ; size >= 1024; size /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.4g %s", size, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}[unit])
}

// patience is how many times longer than others a block may stay idle. A step of several plans may bring a few collections
// between two uses of its scratch memory, and to allocate that again would bring more.
func (b Block) patience() int {
	if b.Scratch {
		return 3
	}
	return 1
}

package cpu

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
)

const (
	alignment = 64
	// Blocks of this size or more come from the system, whose refusal is an error. Go's would be fatal.
	mappedFrom = 64 << 10
)

var (
	mapped   atomic.Int64
	capacity = sync.OnceValue(machineMemory)
)

// A block is the CPU's accel.Block.
type block struct{ data []byte }

func bytesOf(s accel.Span) []byte { return s.Block.(*block).data[s.Offset:][:s.Size] }

func alignedBytes(size int) []byte {
	data := make([]byte, size+alignment)
	return data[-uintptr(unsafe.Pointer(&data[0]))%alignment:][:size]
}

// memory implements the part of accel.Device that deals in bytes.
type memory struct{}

func (memory) Alloc(bytes int) (accel.Block, error) {
	if bytes < mappedFrom {
		return &block{alignedBytes(bytes)}, nil
	}
	// A system that overcommits would grant the request, and kill the process when it is used.
	if int64(bytes) > capacity()-mapped.Load() {
		return nil, fmt.Errorf("out of memory: the machine has %.1f GiB", float64(capacity())/(1<<30))
	}
	data, err := mapMemory(bytes)
	if err != nil {
		return nil, err
	}
	mapped.Add(int64(bytes))
	return &block{data}, nil
}

func (memory) Free(b accel.Block) {
	if data := b.(*block).data; len(data) >= mappedFrom {
		mapped.Add(-int64(len(data)))
		unmapMemory(data)
	}
}

func (memory) Write(dst accel.Span, fill func([]byte) error) error { return fill(bytesOf(dst)) }

func (memory) Read(src accel.Span, use func([]byte) error) error { return use(bytesOf(src)) }

func (memory) Copy(dst, src accel.Span) error {
	copy(bytesOf(dst), bytesOf(src))
	return nil
}

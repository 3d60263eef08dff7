// Package accel shows and caps the memory that tensors take on a device: see [Memory], [Trim] and [SetLimit].
//
// It is also the interface between the engine and devices, and the list of back ends.
// A device sees no graph: it gets memory requests, kernels and launches.
package accel

import (
	"time"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Device holds memory and runs kernels. Work takes effect in the order of the calls, which may
// come from several goroutines: memory is reused, or freed, as soon as the last work on it has been started.
// The functions that Read and Write call may use a device, so no lock may be held meanwhile.
type Device interface {
	Target() ir.Target

	// Alloc returns memory of unspecified content, aligned for any vector.
	Alloc(bytes int) (Block, error)
	Free(Block)
	// Write lets fill supply the bytes of dst.
	Write(dst Span, fill func([]byte) error) error
	// Read shows use the bytes of src, which it may not keep or change.
	Read(src Span, use func([]byte) error) error
	Copy(dst, src Span) error

	// Compile prepares kernels for launching. It gets many at once so that it can share the cost.
	Compile(kernels []*ir.Kernel) ([]Code, error)
	// Run starts the launches, each after the one before it. It need not wait for them.
	Run(launches []Launch) error
	// Wait returns when all the work that was started is done.
	Wait() error
}

// A Block is an allocation, in a form that only its device understands.
type Block any

// A Span is a run of bytes in a block. It starts at a multiple of 8, and what follows it up to the next is unused.
type Span struct {
	Block        Block
	Offset, Size int
}

// Code is a compiled kernel. It prints as its source. A device may unload it once it is unreachable.
type Code interface{ String() string }

// A Launch is code and the memory for its parameters.
type Launch struct {
	Code Code
	Args []Span
}

// A Timer is a Device that has a clock of its own.
type Timer interface {
	// Time runs a launch, waits for it, and returns how long the device took over it.
	Time(Launch) (time.Duration, error)
}

// A Recorder is a Device that can start many launches as one, as a CUDA graph does. The engine spares it waits, as it does any GPU.
type Recorder interface {
	// Record prepares for launches that will come again and again. It does not run them.
	Record([]Launch) (Recording, error)
}

// A Recording stands for a list of launches.
type Recording interface {
	// Run is Device.Run for launches with the recorded codes, whose memory may differ at each call.
	Run([]Launch) error
	Free()
}

// A Limited is a Device whose blocks cannot be as large as its memory.
type Limited interface {
	// MaxBlock returns the most bytes that one Alloc gives.
	MaxBlock() int
}

// A Survivor is a Device that goes on after some work has failed. It refuses to Read what that work
// should have written, or what was computed from that, until it is written over or renewed.
type Survivor interface {
	// Renew says that nothing which a block holds will be read again.
	Renew(Block)
	// Lost reports whether a span is known to be refused. It does not wait for any work.
	Lost(Span) bool
}

// A SelfTester is a Device that tries its matrix units, and does without them if they are wrong.
type SelfTester interface {
	// SelfTest returns what was wrong.
	SelfTest() error
}

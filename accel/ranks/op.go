package ranks

import (
	"cmp"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Kind says what each rank gets.
type Kind uint8

// The kinds.
const (
	AllReduce     Kind = iota // the sum of all ranks' buffers
	ReduceScatter             // its own equal part of that
	AllGather                 // all the buffers, in the order of the ranks
	Broadcast                 // rank 0's
)

// An Op is a collective.
type Op struct {
	Group *Group
	Kind  Kind
	Elem  ir.Kind // of a sum: I32, I64, F32 or F64
	// Text must be the same on all ranks, and tell this op from any of another kind, type or size.
	// Its first line names it for the user, and any others are details.
	Text string
}

func title(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return first
}

// Start starts the op after the work that the device has been given. Until wait has returned, nothing may
// change src or touch dst. The op may not be done by then, but the device's further work follows it.
func (op Op) Start(d accel.Device, dst, src accel.Span) (wait func() error) {
	g := op.Group
	detour, err := g.fork(d)
	if err != nil {
		return func() error { return err }
	}
	started := g.do(title(op.Text), func() error {
		allCUDA, err := g.agree(op.Text, detour != nil && g.gpus.suits(detour.Side))
		if err == nil && allCUDA && g.gpus.side == nil {
			err = g.linkGPUs(detour.Side)
		}
		switch {
		case err != nil:
			return err
		case allCUDA && g.gpus.comm != nil:
			return op.onGPUs(detour, dst, src)
		}
		return d.Read(src, func(from []byte) error {
			return d.Write(dst, func(to []byte) error { return op.onHost(to, from) })
		})
	})
	if detour == nil {
		return started
	}
	return func() error { return cmp.Or(started(), detour.Join()) }
}

func (op Op) onHost(dst, src []byte) error {
	switch world := op.Group.mpi; op.Kind {
	case AllReduce:
		return world.AllReduce(dst, src, op.Elem)
	case ReduceScatter:
		return world.ReduceScatter(dst, src, op.Elem)
	case AllGather:
		return world.AllGather(dst, src)
	default:
		return world.Broadcast(dst, src)
	}
}

func (op Op) onGPUs(detour *cuhip.Detour, dst, src accel.Span) error {
	comm, to, from := op.Group.gpus.comm, detour.Address(dst), detour.Address(src)
	return detour.Run(func(stream uintptr) error {
		switch op.Kind {
		case AllReduce:
			return comm.AllReduce(to, from, dst.Size, op.Elem, stream)
		case ReduceScatter:
			return comm.ReduceScatter(to, from, dst.Size, op.Elem, stream)
		case AllGather:
			return comm.AllGather(to, from, src.Size, stream)
		default:
			return comm.Broadcast(to, from, dst.Size, stream)
		}
	})
}

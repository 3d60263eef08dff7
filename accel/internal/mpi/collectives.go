package mpi

import (
	"runtime"
	"time"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// stageBytes is the most that one call of the library moves.
const stageBytes = 8 << 20

// AllReduce makes dst the sum of all ranks' src.
func (w *World) AllReduce(dst, src []byte, elem ir.Kind) error {
	return w.exchange(dst, 1, src, 1, func(bytes int32) status {
		return w.api.Allreduce(&w.given[0], &w.returned[0], bytes/int32(elem.Size()), w.elems[elem], w.sum, w.comm)
	})
}

// ReduceScatter makes dst this rank's part of the sum of all ranks' src.
func (w *World) ReduceScatter(dst, src []byte, elem ir.Kind) error {
	return w.exchange(dst, 1, src, w.Size, func(bytes int32) status {
		return w.api.ReduceScatter(&w.given[0], &w.returned[0], bytes/int32(elem.Size()), w.elems[elem], w.sum, w.comm)
	})
}

// AllGather makes dst all ranks' src, one after another.
func (w *World) AllGather(dst, src []byte) error {
	return w.exchange(dst, w.Size, src, 1, func(bytes int32) status {
		return w.api.Allgather(&w.given[0], bytes, w.elems[ir.U8], &w.returned[0], bytes, w.elems[ir.U8], w.comm)
	})
}

// Broadcast makes dst rank 0's src.
func (w *World) Broadcast(dst, src []byte) error {
	return w.exchange(dst, 1, src, 1, func(bytes int32) status {
		w.given, w.returned = w.returned, w.given // it works in place
		return w.api.Bcast(&w.returned[0], bytes, w.elems[ir.U8], 0, w.comm)
	})
}

// exchange has call turn a piece of each part of src, in given, into a piece of each part of dst, in returned.
//
// The library is shown no other memory. It keeps what it has seen registered with the network card until
// it sees the C library unmap that, which Go does behind its back. And its counts have only 32 bits.
func (w *World) exchange(dst []byte, dstParts int, src []byte, srcParts int, call func(bytes int32) status) error {
	part, most := len(src)/srcParts, stageBytes/max(dstParts, srcParts)&^7
	for start := 0; start < part; start += most {
		piece := min(most, part-start)
		for i := range srcParts {
			copy(w.given[i*piece:][:piece], src[i*part+start:])
		}
		if err := w.check(call(int32(piece))); err != nil {
			return err
		}
		for i := range dstParts {
			copy(dst[i*part+start:][:piece], w.returned[i*piece:])
		}
	}
	return nil
}

// Min returns the least that any rank gives for each value. Where the other calls spin until all ranks
// have come, it soon sleeps, and so leaves the core to whoever has work.
func (w *World) Min(values ...int64) ([]int64, error) {
	const spin, longest = 50 * time.Microsecond, 10 * time.Millisecond
	least, request, done, result := make([]int64, len(values)), new(handle), new(int32), new([8]int64)
	s := w.api.Iallreduce(&values[0], &least[0], int32(len(values)), w.elems[ir.I64], w.min, w.comm, request)
	for start := time.Now(); s == 0; {
		// A message may take several calls to get through.
		for range 8 {
			if s = w.api.Test(request, done, result); s != 0 || *done != 0 {
				runtime.KeepAlive(values)
				return least, w.check(s)
			}
		}
		if waited := time.Since(start); waited > spin {
			doze(min(waited/64, longest))
		}
	}
	return nil, w.check(s)
}

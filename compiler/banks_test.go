package compiler_test

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// firstValue returns the integer that a thread of the first task gets at the first turn of each loop.
func firstValue(in *ir.Instr, thread int) int {
	arg := func(i int) int { return firstValue(in.Args[i], thread) }
	switch in.Op {
	case ir.Const:
		return int(int32(in.Bits))
	case ir.Thread:
		return thread
	case ir.Tasks:
		return 0
	case ir.Loop, ir.Var, ir.Get, ir.Bitcast, ir.Convert:
		return arg(0)
	case ir.Select: // of a stage, and all those start in the same bank
		return arg(1)
	case ir.Add:
		return arg(0) + arg(1)
	case ir.Mul:
		return arg(0) * arg(1)
	case ir.Div:
		return arg(0) / arg(1)
	case ir.Rem:
		return arg(0) % arg(1)
	case ir.Xor:
		return arg(0) ^ arg(1)
	case ir.Min:
		return min(arg(0), arg(1))
	}
	panic("an index has the op " + in.Op.String())
}

// bankConflicts counts a kernel's accesses to shared memory, and how often a warp wants two words from one bank at a time.
// That memory has 32 banks of a word, and serves as many neighbouring threads at a time as can take 128 bytes.
func bankConflicts(k *ir.Kernel) (accesses, conflicts int) {
	ir.Walk(k.Body, func(in *ir.Instr) {
		var index *ir.Instr
		words, threads := in.Lanes, 32
		switch {
		case in.Op == ir.CopyAsync:
			index, words = in.Args[0], int(in.Bits)/4
		case in.Op == ir.LoadMatrices:
			index, words, threads = in.Args[0], 4, 8*in.Lanes
		case in.Op == ir.Load && in.Buffer.Local:
			index = in.Args[0]
		case in.Op == ir.Store && in.Buffer.Local:
			index = in.Args[1]
		default:
			return
		}
		accesses++
		for _, warp := range []int{0, k.Threads - 32} {
			for together := range slices.Chunk(graph.AxesFrom(warp, threads), 32/words) {
				wanted := map[int]int{} // by bank
				for _, thread := range together {
					first := firstValue(index, thread)
					for word := first; word < first+words; word++ {
						if other, isBusy := wanted[word%32]; isBusy && other != word {
							conflicts++
						}
						wanted[word%32] = word
					}
				}
			}
		}
	})
	return accesses, conflicts
}

func TestTheCountOfBankConflicts(t *testing.T) {
	for stride, want := range map[int]int{0: 0, 1: 0, 2: 16, 32: 31, 33: 0} {
		b := ir.NewBuilder("strided", ir.Target{})
		shared := b.Declare(ir.Buffer{Elem: ir.I32, Size: 2048, Local: true, Written: true})
		b.Tasks(1, 64, func(*ir.Instr) {
			b.Store(ir.Address{Buffer: shared, Index: b.Do(ir.Mul, b.Thread(), b.Int(ir.I32, stride))}, b.Thread())
		})
		if _, got := bankConflicts(b.Finish(0)); got != 2*want {
			t.Errorf("two warps have %d conflicts at a stride of %d, not %d", got, stride, 2*want)
		}
	}
}

func TestProductsHaveNoBankConflicts(t *testing.T) {
	for _, c := range []struct {
		target string
		dtype  graph.DType
	}{{"like-ampere", graph.BFloat16}, {"like-ampere", graph.Float32}, {"like-ampere-plain", graph.Float32}, {"like-turing", graph.Float16}} {
		for _, s := range [][3]int{{4096, 4096, 4096}, {512, 32, 1024}, {8192, 512, 64}, {1000, 16, 1000}} {
			for layout := range 4 {
				k := productFor(likeGPUs[c.target], c.dtype, s[0], s[1], s[2], layout).Steps[0].Kernel
				if accesses, conflicts := bankConflicts(k); accesses < 10 || conflicts > 0 {
					t.Errorf("%v, layout %d: %s has %d conflicts in %d accesses", c, layout, k.Name, conflicts, accesses)
				}
			}
		}
	}
}

package gpu

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A system may stop work that keeps the GPU for long, and does not say how long that is. So one submission has at most these.
const (
	MaxCost     = 1 << 34 // about 20 ms of a GPU that runs 10¹² instructions a second
	MaxLaunches = 64
)

// Batches cuts launches into submissions, each of which keeps to a budget or is a single launch.
func Batches[L any](launches []L, budget float64, cost func(L) float64) (all [][]L) {
	spent := 0.0
	for _, l := range launches {
		if spent += cost(l); all == nil || spent > budget || len(all[len(all)-1]) == MaxLaunches {
			all, spent = append(all, nil), cost(l)
		}
		all[len(all)-1] = append(all[len(all)-1], l)
	}
	return all
}

// Cost estimates how many instructions a kernel's threads run between them. It takes every turn of a loop to be like the first.
func Cost(k *ir.Kernel) float64 {
	return float64(max(k.Tasks, 1)) * float64(max(k.Threads, 1)) * firstValues{}.cost(k.Body)
}

// firstValues holds the integers that the first thread of the first task gets at first, but for those that depend on data.
type firstValues map[*ir.Instr]int64

func (known firstValues) cost(body []*ir.Instr) (cost float64) {
	const slow = 16 // an access to memory, or a product of matrices
	for _, in := range body {
		switch known.note(in); {
		case in.Op == ir.Tasks || in.Op == ir.Loop:
			cost += 1 + known.turns(in)*known.cost(in.Body)
		case in.Op == ir.MatrixMulAdd || in.Buffer != nil && !in.Buffer.Local:
			cost += slow
		default:
			cost++
		}
	}
	return cost
}

// turns is 1 for a loop whose end only the data can tell, since most of those are conditions.
func (known firstValues) turns(loop *ir.Instr) float64 {
	if loop.Op == ir.Loop {
		start, hasStart := known[loop.Args[0]]
		if end, hasEnd := known[loop.Args[1]]; hasStart && hasEnd {
			return float64(max(end-start, 1))
		}
	}
	return 1
}

func (known firstValues) note(in *ir.Instr) {
	var args []int64
	for _, arg := range in.Args {
		if x, ok := known[arg]; ok {
			args = append(args, x)
		}
	}
	switch {
	case in.Op == ir.Tasks || in.Op == ir.Thread:
		known[in] = 0
	case in.Kind.IsFloat():
	case in.Op == ir.Const && in.Kind == ir.I32:
		known[in] = int64(int32(in.Bits))
	case in.Op == ir.Const:
		known[in] = int64(in.Bits)
	case in.Op == ir.Min && args != nil: // a length in the data counts as its limit
		known[in] = slices.Min(args)
	case len(args) < len(in.Args):
	case in.Op == ir.Loop || in.Op == ir.Convert || in.Op == ir.Bitcast:
		known[in] = args[0]
	case in.Op == ir.Add:
		known[in] = args[0] + args[1]
	case in.Op == ir.Mul:
		known[in] = args[0] * args[1]
	case in.Op == ir.Div && args[1] != 0:
		known[in] = args[0] / args[1]
	case in.Op == ir.Rem && args[1] != 0:
		known[in] = args[0] % args[1]
	}
}

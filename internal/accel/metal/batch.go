package metal

import (
	"github.com/tinyrepl/tinyrepl/internal/accel"
	"github.com/tinyrepl/tinyrepl/internal/ir"
)

// The system stops a command buffer that keeps the GPU for long, and does not say how long that is.
const (
	maxCost       = 1 << 34 // in instructions of all threads: about 20 ms of a GPU that does 10¹² a second
	maxDispatches = 64
	minGroups     = 128 // a dispatch of fewer would leave cores idle, and take no less time
)

// A dispatch is a launch of some of a kernel's groups.
type dispatch struct {
	accel.Launch
	first, groups int
}

// batches cuts launches into lists that each cost no more than a budget. A launch that costs more is cut too.
func batches(launches []accel.Launch, budget float64) (all [][]dispatch) {
	spent := 0.0
	for _, l := range launches {
		k := l.Code.(*kernel)
		most := max(int(min(budget/k.cost, float64(k.Groups))), minGroups)
		for first := 0; first < k.Groups; first += most {
			p := dispatch{l, first, min(most, k.Groups-first)}
			cost := k.cost * float64(p.groups)
			if spent += cost; all == nil || spent > budget || len(all[len(all)-1]) == maxDispatches {
				all, spent = append(all, nil), cost
			}
			all[len(all)-1] = append(all[len(all)-1], p)
		}
	}
	return all
}

// costOf estimates how many instructions a kernel's threads run between them.
func costOf(k *ir.Kernel) float64 {
	return float64(max(k.Tasks, 1)) * float64(max(k.Threads, 1)) * bodyCost(k.Body)
}

func bodyCost(body []*ir.Instr) (cost float64) {
	const slow = 16 // an access to memory, or a product of matrices
	for _, in := range body {
		switch {
		case in.Op == ir.Tasks:
			cost += 1 + bodyCost(in.Body)
		case in.Op == ir.Loop:
			cost += turns(in.Args[1]) * bodyCost(in.Body)
		case in.Op == ir.MatrixMulAdd || in.Buffer != nil && !in.Buffer.Local:
			cost += slow
		default:
			cost++
		}
	}
	return cost
}

// turns returns how often a loop may turn, given its end. That is a guess if only the data can tell.
func turns(end *ir.Instr) float64 {
	const guess = 256
	switch end.Op {
	case ir.Const:
		return float64(end.Bits)
	case ir.Convert:
		return turns(end.Args[0])
	case ir.Min:
		for _, bound := range end.Args {
			if bound.Op == ir.Const {
				return turns(bound)
			}
		}
	}
	return guess
}

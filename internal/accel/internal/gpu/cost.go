package gpu

import "github.com/tinyrepl/tinyrepl/internal/ir"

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

// Cost estimates how many instructions a kernel's threads run between them.
func Cost(k *ir.Kernel) float64 {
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

package nest

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Cost is roughly how many instructions an elementwise op takes.
func Cost(op graph.Op, dtype graph.DType) int {
	switch {
	case op == graph.Random, UsesFloat64(op, dtype):
		return 60
	case graph.Exp <= op && op <= graph.Erf:
		return 20
	case op == graph.Div, op == graph.Rem, op == graph.Sqrt:
		return 4
	case op == graph.Const:
		return 0
	}
	return 1
}

// UsesFloat64 reports whether an op is computed through Float64 whatever its type.
func UsesFloat64(op graph.Op, dtype graph.DType) bool {
	return op == graph.Pow || op == graph.Sin || op == graph.Cos || op == graph.Rem && dtype.IsFloat()
}

// CostOf is roughly how many instructions the values take, apart from what is under a Total.
func CostOf(roots ...*Value) int {
	cost := 0
	Walk(roots, false, func(v *Value) {
		if v.Kind == Compute {
			cost += Cost(v.Op, v.DType)
		} else if v.Kind != Fallback {
			cost++
		}
	})
	return cost
}

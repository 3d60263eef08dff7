package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
)

// streamLayouts returns a tile with only its layouts set, for factors of a type and of which the shallowest has some depth.
func streamLayouts(target ir.Target, dtype graph.DType, depth int) loop.StreamTile {
	inputs := []ir.Input{ir.Float32, ir.TF32}
	if half, isHalf := map[graph.DType]ir.Input{graph.Float16: ir.Float16, graph.BFloat16: ir.BFloat16}[dtype]; isHalf {
		inputs = slices.Insert(inputs, 0, half)
	}
	for _, input := range inputs {
		if i := slices.IndexFunc(target.MatrixUnits, func(u *ir.MatrixUnit) bool { return u.Input == input }); i >= 0 {
			return unitLayouts(target.MatrixUnits[i])
		}
	}
	across := min(target.Warp/4, 8)
	return loop.StreamTile{Scores: plainLayout(target.Warp, across, 1), Sums: plainLayout(target.Warp, across, min(4, ceilPowerOfTwo(depth/across))), Exchanges: true}
}

// unitLayouts turns a matrix unit the way round in which its results can be its next factors. If there is none,
// it takes that in which a thread has fewer rows, since each needs a peak of its own.
func unitLayouts(unit *ir.MatrixUnit) loop.StreamTile {
	turned := transposed(*unit)
	for i, u := range []ir.MatrixUnit{*unit, turned} {
		if sums, ok := takingResults(u); ok {
			return loop.StreamTile{Scores: u, Sums: sums, Unit: unit, Transposed: i == 1}
		}
	}
	if rowsOfThread(turned.C) < rowsOfThread(unit.C) {
		return loop.StreamTile{Scores: turned, Sums: turned, Unit: unit, Transposed: true, Exchanges: true}
	}
	return loop.StreamTile{Scores: *unit, Sums: *unit, Unit: unit, Exchanges: true}
}

func rowsOfThread(results ir.Layout) int {
	return 1 << len(slices.DeleteFunc(slices.Clone(results.Value), func(step [2]int) bool { return step[0] == 0 }))
}

// withSteps returns a layout in which each step is changed.
func withSteps(l ir.Layout, change func(step [2]int) [2]int) ir.Layout {
	l = ir.Layout{Thread: slices.Clone(l.Thread), Value: slices.Clone(l.Value)}
	for _, steps := range [][][2]int{l.Thread, l.Value} {
		for i, step := range steps {
			steps[i] = change(step)
		}
	}
	return l
}

// transposed describes what a unit does when it is given its factors in the other order.
func transposed(u ir.MatrixUnit) ir.MatrixUnit {
	u.Rows, u.Columns, u.A, u.B = u.Columns, u.Rows, u.B, u.A
	u.C = withSteps(u.C, func(step [2]int) [2]int { return [2]int{step[1], step[0]} })
	return u
}

// takingResults returns the unit with its words in such an order that each thread has, among its results, the terms that it needs of A.
// A sum is the same in any order, if both factors have it.
func takingResults(u ir.MatrixUnit) (ir.MatrixUnit, bool) {
	perWord := u.Input.PerWord()
	if u.Columns > u.Words*perWord || perWord == 2 && !slices.Contains(u.C.Value, [2]int{0, 1}) {
		return u, false
	}
	becomes, taken := map[int]int{0: 0}, map[int]bool{}
	for bit, has := range u.C.Thread {
		needs := u.A.Thread[bit]
		if needs[0] != has[0] || (needs[1] == 0) != (has[1] == 0) {
			return u, false
		}
		becomes[needs[1]], taken[has[1]/perWord] = has[1]/perWord, true
	}
	free := 1
	for word := 1; word < u.Words; word *= 2 {
		if _, known := becomes[word]; !known {
			for taken[free] {
				free *= 2
			}
			becomes[word], taken[free] = free, true
		}
	}
	reorder := func(step [2]int) [2]int { return [2]int{step[0], becomes[step[1]]} }
	u.A, u.B = withSteps(u.A, reorder), withSteps(u.B, reorder)
	return u, true
}

// plainLayout shares a product among a warp without a matrix unit. So many threads lie across the columns, each with some
// neighbouring results of one row, and with four terms of those at a time, which is one read of shared memory.
func plainLayout(warp, across, lanes int) ir.MatrixUnit {
	u := ir.MatrixUnit{Input: ir.Float32, Rows: warp / across, Columns: across * lanes, Words: 4}
	for bit := 1; bit < warp; bit *= 2 {
		row, column := bit/across, bit%across*lanes
		u.A.Thread, u.B.Thread, u.C.Thread = append(u.A.Thread, [2]int{row, 0}), append(u.B.Thread, [2]int{column, 0}), append(u.C.Thread, [2]int{row, column})
	}
	for lane := 1; lane < lanes; lane *= 2 {
		u.B.Value, u.C.Value = append(u.B.Value, [2]int{lane, 0}), append(u.C.Value, [2]int{0, lane})
	}
	u.A.Value = [][2]int{{0, 1}, {0, 2}}
	u.B.Value = append(u.B.Value, u.A.Value...)
	return u
}

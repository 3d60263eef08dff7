package lower

import (
	"iter"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// order returns the blocks of fn in reverse postorder, and each one's place in it. Every loop has an edge that leads back.
func order(fn *ssa.Function) (list []*ssa.BasicBlock, place map[*ssa.BasicBlock]int) {
	place = map[*ssa.BasicBlock]int{}
	var visit func(b *ssa.BasicBlock)
	visit = func(b *ssa.BasicBlock) {
		if _, seen := place[b]; !seen {
			place[b] = 0
			for _, next := range slices.Backward(b.Succs) {
				visit(next)
			}
			list = append(list, b)
		}
	}
	visit(fn.Blocks[0])
	slices.Reverse(list)
	for i, b := range list {
		place[b] = i
	}
	return list, place
}

// A backEdge closes a loop. It has the places of its two blocks.
type backEdge struct{ tail, head int }

func backEdges(blocks []*ssa.BasicBlock, place map[*ssa.BasicBlock]int) (edges []backEdge) {
	for i, from := range blocks {
		for _, to := range from.Succs {
			if place[to] <= i {
				edges = append(edges, backEdge{i, place[to]})
			}
		}
	}
	return edges
}

// phis yields the phis that change on the nth edge out of a block, with their new values.
func phis(from *ssa.BasicBlock, n int) iter.Seq2[*ssa.Phi, ssa.Value] {
	to := from.Succs[n]
	edge := slices.Index(to.Preds, from)
	if n == 1 && from.Succs[0] == to {
		edge += 1 + slices.Index(to.Preds[edge+1:], from)
	}
	return func(yield func(*ssa.Phi, ssa.Value) bool) {
		for _, instr := range to.Instrs {
			if phi, ok := instr.(*ssa.Phi); !ok || phi.Edges[edge] != phi && !yield(phi, phi.Edges[edge]) {
				return
			}
		}
	}
}

// lastUses returns the index of the last user of each value that does not leave the block.
func lastUses(instrs []ssa.Instruction) map[ssa.Value]int {
	index := make(map[ssa.Instruction]int, len(instrs))
	for i, instr := range instrs {
		index[instr] = i
	}
	lastUse := map[ssa.Value]int{}
	for i, instr := range instrs {
		v, ok := instr.(ssa.Value)
		if _, isPhi := instr.(*ssa.Phi); !ok || isPhi {
			continue
		}
		last := i
		leaves := slices.ContainsFunc(*v.Referrers(), func(user ssa.Instruction) bool {
			at, inside := index[user]
			_, isPhi := user.(*ssa.Phi)
			last = max(last, at)
			return isPhi || !inside
		})
		if !leaves {
			lastUse[v] = last
		}
	}
	return lastUse
}

// instructions yields those of fn that have the type I.
func instructions[I ssa.Instruction](fn *ssa.Function) iter.Seq[I] {
	return func(yield func(I) bool) {
		for _, block := range fn.Blocks {
			for _, instr := range block.Instrs {
				if in, ok := instr.(I); ok && !yield(in) {
					return
				}
			}
		}
	}
}

// repeats reports whether fn has a loop or calls itself.
func repeats(fn *ssa.Function) bool {
	for range instructions[*ssa.Range](fn) {
		return true
	}
	if backEdges(order(fn)) != nil {
		return true
	}
	seen := map[*ssa.Function]bool{}
	for queue := []*ssa.Function{fn}; len(queue) > 0 && !seen[fn]; queue = queue[1:] {
		for call := range instructions[*ssa.Call](queue[0]) {
			if callee, ok := call.Call.Value.(*ssa.Function); ok && !seen[callee] {
				seen[callee], queue = true, append(queue, callee)
			}
		}
	}
	return seen[fn]
}

package nest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
)

// Verify checks that nothing is read before it is written, that nests use only their own variables, and that kernels are sound.
func (p *Program) Verify() error {
	written := map[*Buffer]bool{}
	for _, b := range p.Inputs {
		written[b] = true
	}
	for i, n := range p.Nests {
		own := slices.Concat(n.Axes, n.Over)
		if t := n.Tile; t != nil {
			own = append(own, t.Number, t.Row, t.Panel, t.Vector, t.Lane)
		}
		if stage := n.Stage(); stage != nil {
			written[stage.Stores[0].Place.Buffer] = true
		}
		for _, load := range n.Loads() {
			if !written[load.Buffer] && n.Slab == nil { // which may add to what its earlier turns stored
				return fmt.Errorf("nest %d reads a buffer that is not written yet", i)
			}
		}
		for _, s := range n.Stores {
			if slices.ContainsFunc(slices.Concat(s.Place.Deps, s.Value.Deps), func(v *index.Var) bool { return !slices.Contains(own, v) }) {
				return fmt.Errorf("nest %d uses a variable of another", i)
			}
			written[s.Place.Buffer] = true
		}
	}
	if slices.ContainsFunc(p.Outputs, func(b *Buffer) bool { return !written[b] && !b.Size().Is(0) }) {
		return errors.New("an output is never written")
	}
	return p.verifyKernels()
}

// verifyKernels checks that grouping has moved no nest before one that it needs, and that no row needs another's results.
func (p *Program) verifyKernels() error {
	last := map[*Buffer]int{} // the kernel that finishes each buffer
	for i, k := range p.Kernels {
		for _, n := range k.Nests {
			for _, place := range n.Places() {
				last[place.Buffer] = i
			}
		}
	}
	for i, k := range p.Kernels {
		shared := map[*Buffer]bool{} // between the nests of this kernel
		for _, n := range k.Nests {
			if n.Slab != k.Nests[0].Slab || !k.Rows.Is(0) && !Count(n.Row).Equal(k.Rows) {
				return fmt.Errorf("the nests of kernel %d do not have the same rows", i)
			}
			for _, load := range n.Loads() {
				switch at, written := last[load.Buffer]; {
				case at > i || written && at < i && p.Kernels[at].Local[load.Buffer]:
					return fmt.Errorf("kernel %d reads what kernel %d has not given it", i, at)
				case written && at == i && !slices.ContainsFunc(n.Places(), func(place *Value) bool { return place.Buffer == load.Buffer }):
					shared[load.Buffer] = true
				}
			}
		}
		for _, n := range k.Nests {
			if slices.ContainsFunc(n.Accesses(), func(a *Value) bool { return shared[a.Buffer] && !a.StaysInRow(n.Row) }) {
				return fmt.Errorf("a row of kernel %d strays into another's share of a buffer", i)
			}
		}
	}
	return nil
}

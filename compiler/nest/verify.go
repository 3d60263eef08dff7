package nest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
)

// Verify checks that nothing is read before it is written, and that nests use only their own variables.
func (p *Program) Verify() error {
	written := map[*Buffer]bool{}
	for _, b := range p.Inputs {
		written[b] = true
	}
	for i, n := range p.Nests {
		own := slices.Concat(n.Axes, n.Over)
		for _, load := range n.Loads() {
			if !written[load.Buffer] {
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
	return nil
}

package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	minRun     = 16 // terms that must share a value for it to be computed among them
	maxRunCost = 64 // of such a value
)

// inlineRuns has a reduction compute for itself what it alone reads, once for each run of its terms, as
// a product does the scales of quantised blocks. Stored first, they would take a pass of their own over the blocks.
func inlineRuns(p *nest.Program) {
	readers, writers := p.Users()
	for _, n := range slices.Backward(p.Nests) {
		if n.Kind != nest.Map || len(n.Over) > 0 {
			continue
		}
		loads := n.Values(nest.Load)
		n.Stores = slices.DeleteFunc(n.Stores, func(s nest.Store) bool {
			b := s.Place.Buffer
			if b.Visible || len(readers[b]) != 1 || len(writers[b]) != 1 || !inline(p.Table, n, s, readers[b][0]) {
				return false
			}
			for _, load := range loads {
				readers.Add(load.Buffer, readers[b][0])
			}
			return true
		})
		for _, load := range loads {
			if len(n.Stores) == 0 {
				readers[load.Buffer] = slices.DeleteFunc(readers[load.Buffer], func(reader *nest.Nest) bool { return reader == n })
			}
		}
	}
	p.Nests = slices.DeleteFunc(p.Nests, func(n *nest.Nest) bool { return len(n.Stores) == 0 })
}

// inline puts the value of a writer's store in place of a reader's loads of it, if that pays.
func inline(t *nest.Table, writer *nest.Nest, s nest.Store, reader *nest.Nest) bool {
	if reader.Kind != nest.Map || len(reader.Over) == 0 || nest.CostOf(s.Value) > maxRunCost {
		return false
	}
	strides := covers(s.Place, writer)
	if strides == nil || slices.ContainsFunc(reader.Values(nest.Load), func(load *nest.Value) bool {
		return load.Buffer == s.Place.Buffer && !servesRuns(load, reader)
	}) {
		return false
	}
	inlined := *reader
	inlined.Rewrite(&nest.Rewriter{Table: t, Replace: func(v *nest.Value) *nest.Value {
		if v.Buffer != s.Place.Buffer {
			return v
		}
		return (&nest.Rewriter{Table: t, Vars: varsAt(v.Number(), strides)}).Value(s.Value)
	}})
	if tooBig(&inlined) {
		return false
	}
	*reader = inlined
	return true
}

// servesRuns reports whether a load differs from result to result and along a total, but not within a run of terms.
func servesRuns(load *nest.Value, n *nest.Nest) bool {
	last := n.Over[len(n.Over)-1]
	if len(load.Args) > 0 || !last.Size.IsMultipleOf(minRun) || !load.Mentions(n.Over...) ||
		slices.ContainsFunc(n.Axes, func(axis *index.Var) bool { return !load.Mentions(axis) }) {
		return false
	}
	run, term := index.Over(last.Size.Div(minRun)), index.NewVar(minRun)
	at := load.Number().Subst(func(v *index.Var) index.Expr {
		if v == last {
			return nest.Flat([]*index.Var{run, term})
		}
		return v.Expr()
	})
	return !at.Mentions(term) && !at.Mentions(last)
}

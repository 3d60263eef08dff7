package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	chainRows     = 48 // of a slab: whole register tiles, and whole vectors
	minChainRows  = 16
	maxChainBytes = 4 * cacheBytes // of all that lies between the contractions, for one slab
)

// A chain is a contraction, work on each row of its result, and a second contraction along those rows, with nothing
// else using what lies between. Attention is one. It runs a slab of rows at a time, so its scores are never stored whole.
type chain struct {
	nests   []*nest.Nest
	between map[*nest.Buffer]bool
	rows    size.Size
}

// cutChains cuts the chains of a program into slabs, where that saves a pass over memory.
func cutChains(p *nest.Program, isCPU func(*nest.Nest) bool) {
	var readers, writers nest.Users
	for _, n := range p.Nests {
		if n.Kind != nest.Contract || n.Slab != nil || !isCPU(n) || n.Stores[0].Place.Buffer.Bytes().Typical() < 2*cacheBytes {
			continue
		}
		if readers == nil {
			readers, writers = p.Users()
		}
		if c := chainFrom(n, p.Nests, readers, writers); c != nil {
			c.cut(p.Table)
		}
	}
}

// chainFrom returns the chain that a contraction starts, or nil.
func chainFrom(first *nest.Nest, all []*nest.Nest, readers, writers nest.Users) *chain {
	c := &chain{nests: []*nest.Nest{first}, between: map[*nest.Buffer]bool{}}
	for i := 0; i < len(c.nests); i++ {
		n := c.nests[i]
		if i > 0 && n.Kind == nest.Contract {
			continue
		}
		for _, place := range n.Places() {
			c.between[place.Buffer] = true
			for _, reader := range readers[place.Buffer] {
				if !slices.Contains(c.nests, reader) {
					c.nests = append(c.nests, reader)
				}
			}
			if place.Buffer.Visible || len(writers[place.Buffer]) > 1 || !place.Buffer.Size().Equal(nest.Count(n.Axes)) || len(c.nests) > maxRowNests {
				return nil
			}
		}
	}
	slices.SortFunc(c.nests, func(a, b *nest.Nest) int { return slices.Index(all, a) - slices.Index(all, b) })
	last := c.nests[len(c.nests)-1]
	if last == first || last.Kind != nest.Contract || slices.ContainsFunc(c.nests[1:len(c.nests)-1], func(n *nest.Nest) bool { return n.Kind != nest.Map }) {
		return nil
	}
	c.rows = nest.Count(first.Axes[:len(first.Axes)-1])
	if slices.ContainsFunc(c.nests, func(n *nest.Nest) bool { return !c.admits(n) }) {
		return nil
	}
	return c
}

// rowOf returns the first axes of a nest, which number the chain's rows, or nil if there are none that do.
func (c *chain) rowOf(n *nest.Nest) []*index.Var {
	for i := range n.Axes {
		if nest.Count(n.Axes[:i+1]).Equal(c.rows) {
			return n.Axes[:i+1]
		}
	}
	return nil
}

// admits reports whether a nest keeps to its row, and whether a slab would find the rest of what it multiplies in the cache.
func (c *chain) admits(n *nest.Nest) bool {
	row, lead := c.rowOf(n), c.rowOf(c.nests[0])
	if row == nil || lead == nil || n.Slab != nil || !row[len(row)-1].Size.Equal(lead[len(lead)-1].Size) ||
		slices.ContainsFunc(row, func(v *index.Var) bool { return n.LimitOf(v) != nil }) ||
		slices.ContainsFunc(n.Accesses(), func(a *nest.Value) bool {
			share, equal := a.Buffer.Size().Over(c.rows)
			return c.between[a.Buffer] && (!equal || !c.inRow(a, row).Within(share))
		}) {
		return false
	}
	if n.Kind != nest.Contract {
		return true
	}
	factors := newView(n).factors()
	return factors != nil && !slices.ContainsFunc(factors, func(x *nest.Value) bool {
		own := slices.DeleteFunc(slices.Clone(x.Deps), func(v *index.Var) bool { return slices.Contains(row, v) })
		return x.Kind != nest.Load || nest.Typical(own)*x.DType.Size() > 2*cacheBytes
	})
}

func (c *chain) inRow(access *nest.Value, row []*index.Var) index.Expr {
	return access.Number().Add(nest.Flat(row).Scale(access.Buffer.Size().Share(c.rows).Times(-1)))
}

// cut gives the nests a slab of their last row variable, and the buffers between them an axis for the slabs.
func (c *chain) cut(table *nest.Table) {
	lead, rowBytes := c.rowOf(c.nests[0]), 0
	for b := range c.between {
		rowBytes += b.Bytes().Typical() / c.rows.Typical()
	}
	length := lead[len(lead)-1].Size
	height := min(chainRows, maxChainBytes/rowBytes/minChainRows*minChainRows, length.Least())
	if height < minChainRows || c.rows.Typical()/height < minSlabs {
		return
	}
	if even := length.CeilDiv(length.CeilDiv(height).Typical()); !even.IsOpen() && even.IsMultipleOf(minChainRows) {
		height = even.Fixed()
	}
	group, block, j := index.Over(c.rows.Share(length)), index.Over(length.CeilDiv(height)), index.NewVar(height)
	slab, buffers := &nest.Slab{Task: []*index.Var{group, block}, Turn: index.NewVar(1)}, map[*nest.Buffer]*nest.Buffer{}
	for b := range c.between {
		buffers[b] = &nest.Buffer{DType: b.DType, Shape: []size.Size{nest.Count(slab.Task), j.Size, b.Size().Share(c.rows)}, Device: b.Device}
	}
	for _, n := range c.nests {
		row := c.rowOf(n)
		n.Rewrite(&nest.Rewriter{Table: table, Replace: func(v *nest.Value) *nest.Value {
			if v.Kind != nest.Load || !c.between[v.Buffer] {
				return v
			}
			moved := *v
			moved.Buffer, moved.At = buffers[v.Buffer], []index.Expr{nest.Flat(slab.Task), j.Expr(), c.inRow(v, row)}
			return table.Make(moved)
		}})
		vars := map[*index.Var]index.Expr{row[len(row)-1]: block.Expr().Times(height).Min(length.Plus(-height)).Add(j.Expr())}
		nest.NewLoop(row[:len(row)-1]...).Bind(vars, group.Expr())
		n.Rewrite(&nest.Rewriter{Table: table, Vars: vars})
		n.Slab, n.Row, n.Axes = slab, varying(slab.Task...), slices.Concat([]*index.Var{j}, n.Axes[len(row):])
	}
}

package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	chainRows     = 48 // of a tile: whole register tiles, and whole vectors
	minChainRows  = 16
	minChainTiles = 16             // fewer would leave cores idle
	maxChainBytes = 4 * cacheBytes // of all that lies between the contractions, for one tile
)

// A chain is a contraction, work on each row of its result, and a second contraction along those rows, with nothing
// else using what lies between. Attention is one. All its nests are computed at one loop over tiles of rows, so its scores are never stored whole.
// For attention that takes about 1 MiB of scores, several hundred queries over all heads, and at most 1 MiB of keys a head.
type chain struct {
	nests   []*nest.Nest
	between map[*nest.Buffer]bool
	rows    size.Size
	length  size.Size // of the last axis of the rows, which is the one that is tiled
	height  int       // of a tile
}

// findChains returns the chain of each nest that is in one, where that saves a pass over memory.
func findChains(p *nest.Program, isCPU func(*nest.Nest) bool) map[*nest.Nest]*chain {
	var readers, writers nest.Users
	chains := map[*nest.Nest]*chain{}
	for _, n := range p.Nests {
		if n.Kind != nest.Contract || chains[n] != nil || !isCPU(n) || n.Stores[0].Place.Buffer.Bytes().Typical() < 2*cacheBytes {
			continue
		}
		if readers == nil {
			readers, writers = p.Users()
		}
		if c := chainFrom(n, p.Nests, readers, writers); c != nil && !slices.ContainsFunc(c.nests, func(m *nest.Nest) bool { return chains[m] != nil }) && c.chooseHeight() {
			for _, member := range c.nests {
				chains[member] = c
			}
		}
	}
	return chains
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

// admits reports whether a nest keeps to its row, and whether a tile would find the rest of what it multiplies in the cache.
func (c *chain) admits(n *nest.Nest) bool {
	row, lead := c.rowOf(n), c.rowOf(c.nests[0])
	if row == nil || lead == nil || !row[len(row)-1].Size.Equal(lead[len(lead)-1].Size) ||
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
	if n != c.nests[0] && !slices.ContainsFunc(factors, func(x *nest.Value) bool { return c.between[x.Buffer] }) {
		return false // it only adds the row to its results, as a residual does
	}
	return factors != nil && !slices.ContainsFunc(factors, func(x *nest.Value) bool {
		own := slices.DeleteFunc(slices.Clone(x.Deps), func(v *index.Var) bool { return slices.Contains(row, v) })
		return x.Kind != nest.Load || nest.Typical(own)*x.DType.Size() > 2*cacheBytes
	})
}

func (c *chain) inRow(access *nest.Value, row []*index.Var) index.Expr {
	return access.Number().Add(nest.Flat(row).Scale(access.Buffer.Size().Share(c.rows).Times(-1)))
}

// chooseHeight chooses how many rows a tile has, and reports whether there is a good number.
func (c *chain) chooseHeight() bool {
	lead, rowBytes := c.rowOf(c.nests[0]), 0
	for b := range c.between {
		rowBytes += b.Bytes().Typical() / c.rows.Typical()
	}
	c.length = lead[len(lead)-1].Size
	c.height = min(chainRows, maxChainBytes/rowBytes/minChainRows*minChainRows, c.length.Least())
	if c.height < minChainRows || c.rows.Typical()/c.height < minChainTiles {
		return false
	}
	if even := c.length.CeilDiv(c.length.CeilDiv(c.height).Typical()); !even.IsOpen() && even.IsMultipleOf(minChainRows) {
		c.height = even.Fixed()
	}
	return true
}

// planChain gives the nests a variable for the tile, and the buffers between them an axis for it.
// So each tile has a share of its own, though the last overlaps the one before.
func (p planner) planChain(c *chain) {
	group, block, j := index.Over(c.rows.Share(c.length)), index.Over(c.length.CeilDiv(c.height)), index.NewVar(c.height)
	tile, buffers := varying(group, block), map[*nest.Buffer]*nest.Buffer{}
	for b := range c.between {
		buffers[b] = &nest.Buffer{DType: b.DType, Shape: []size.Size{nest.Count(tile), j.Size, b.Size().Share(c.rows)}, Device: b.Device}
	}
	p = p.within(tile...)
	for _, n := range c.nests {
		row := c.rowOf(n)
		n.Rewrite(&nest.Rewriter{Table: p.Table, Replace: func(v *nest.Value) *nest.Value {
			if v.Kind != nest.Load || !c.between[v.Buffer] {
				return v
			}
			moved := *v
			moved.Buffer, moved.At = buffers[v.Buffer], []index.Expr{nest.Flat(tile), j.Expr(), c.inRow(v, row)}
			return p.Make(moved)
		}})
		vars := digitsOf(row[:len(row)-1], group.Expr())
		vars[row[len(row)-1]] = block.Expr().Times(c.height).Min(c.length.Plus(-c.height)).Add(j.Expr())
		n.Rewrite(&nest.Rewriter{Table: p.Table, Vars: vars})
		n.Axes = slices.Concat(tile, []*index.Var{j}, n.Axes[len(row):])
		p.plan(n)
	}
	p.join("chain", tile)
}

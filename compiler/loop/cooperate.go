package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A GroupTile is a tile of a contraction's results that a GPU's group of threads finds together, for the Store that ends its body.
// At each step of the loop in its body, each thread sums its own results from a tile of each factor in shared memory,
// while the group copies those of a later step there. All its counts are powers of two, but for the Stages.
type GroupTile struct {
	Sides      [2]Side // the rows, which go with the first factor, and the columns
	Terms      *For
	Depth      int // how many terms a step has
	Stages     int // how many steps shared memory has room for; at least 2
	StoreLanes int // how many neighbouring columns of results a thread stores at once
	// If set, this does the sums. Then what the Sides count are not threads and vectors, but warps and the unit's matrices.
	Unit *ir.MatrixUnit
}

// A Side is the rows or the columns of a GroupTile. Each of Threads threads has Each vectors of them.
type Side struct {
	Loop                 *For
	Threads, Each, Lanes int
	AlongTerms           bool // the factor is nearer to contiguous along the terms than along this side
	CopyLanes            int  // how many neighbouring elements a thread copies at once
}

// Width is how many positions a tile covers on this side.
func (s Side) Width() int { return s.Threads * s.Each * s.Lanes }

// PerWord is how many elements of a factor take the room of one sum.
func (g *GroupTile) PerWord() int {
	if g.Unit == nil {
		return 1
	}
	return g.Unit.Input.PerWord()
}

// Layout returns how the Unit's threads hold a side's factor.
func (g *GroupTile) Layout(side int) ir.Layout { return []ir.Layout{g.Unit.A, g.Unit.B}[side] }

// Shares returns a factor as it is in shared memory, where halves for a matrix unit are not widened.
func (g *GroupTile) Shares(factor *nest.Value) *nest.Value {
	if g.PerWord() == 2 {
		return factor.Args[0]
	}
	return factor
}

// StageWords is how much shared memory the factors of a step take, in words as large as a sum.
func (g *GroupTile) StageWords() int {
	return (g.Sides[0].Width() + g.Sides[1].Width()) * g.Depth / g.PerWord()
}

// Words is how much shared memory the tile takes. The results go through it too, at least one vector of each thread's rows at a time.
func (g *GroupTile) Words() int {
	return max(g.Stages*g.StageWords(), g.Sides[0].Threads*g.Sides[0].Lanes*g.Sides[1].Width())
}

// Cooperate puts a GroupTile, which lacks only its loops, in place of the three innermost tiles of a contraction.
// This is what TVM calls tensorizing.
//
//	for rows in a tile                becomes   group tile
//	  for columns in a tile                       for step
//	    sum                                         term
//	      for step                                store
//	        for terms in a tile
//	          term
//	    store
func (t *Tree) Cooperate(rows, columns, terms *index.Var, tile GroupTile) {
	outer, inner := t.At(rows), t.At(terms)
	band, sum := outer.band(), own[Sum](t)
	need("Cooperate", len(band) == 2 && band[1].Loop().Var == columns && band[1].Body[0] == sum && Is[Term](inner.Body[0]), "the loops are not the innermost")
	product := t.Stage.Terms()[0]
	need("Cooperate", t.Stage.Kind == nest.Contract && product.Op == graph.Mul && !t.Stage.Uses(product.Args[0], columns) && !t.Stage.Uses(product.Args[1], rows),
		"the term is not a product of a row's factor and a column's")
	need("Cooperate", sum.Find(ofKind(Unrolled, Vector, Thread)) == nil && !t.stopsExactly(inner.Loop()), "the sum's loops are not serial")
	need("Cooperate", slices.Contains(sum.Body[0].Body, inner), "the sum is not one loop over tiles of terms")
	for i := range tile.Sides {
		side := &tile.Sides[i]
		side.Loop = band[i].Loop()
		need("Cooperate", side.Loop.Steps.Is(side.Width()), "a tile is not as wide as its side")
	}
	need("Cooperate", columns.Size.IsMultipleOf(tile.StoreLanes), "a vector of results would pass the end")
	need("Cooperate", tile.Stages >= 2, "there is no stage to fill while another is read")
	tile.Terms = inner.Loop()
	need("Cooperate", tile.Terms.Steps.Is(tile.Depth), "a tile of terms is not as deep as the shared memory")
	inner.Op, inner.Body = &Term{}, nil
	outer.Op, outer.Body = &tile, slices.Concat(sum.Body, band[1].Body[1:])
}

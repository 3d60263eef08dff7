package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A GroupTile is a tile of a contraction's results that a GPU's group of threads finds together, for the Store that ends its body.
// At the Term in its body, the group copies a tile of each factor to shared memory, and each thread sums its own results from there.
type GroupTile struct {
	Sides [2]Side // the rows, which go with the first factor, and the columns
	Terms *For
	Depth int // how many terms are in shared memory at a time
	// If set, this does the sums. Then what the Sides count are not threads and vectors, but warps and the unit's matrices.
	Unit *ir.MatrixUnit
}

// A Side is the rows or the columns of a GroupTile. Each of Threads threads has Each vectors of them.
type Side struct {
	Loop                 *For
	Threads, Each, Lanes int
	AlongTerms           bool // the factor is nearer to contiguous along the terms than along this side
	CopyLanes            int  // how many neighbouring words a thread copies at once
}

// Width is how many positions a tile covers on this side.
func (s Side) Width() int { return s.Threads * s.Each * s.Lanes }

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
	for i := range tile.Sides {
		side := &tile.Sides[i]
		side.Loop = band[i].Loop()
		need("Cooperate", side.Loop.Steps.Is(side.Width()), "a tile is not as wide as its side")
	}
	need("Cooperate", tile.Unit != nil || columns.Size.IsMultipleOf(tile.Sides[1].Lanes), "a vector of results would pass the end")
	tile.Terms = inner.Loop()
	need("Cooperate", tile.Terms.Steps.Is(tile.Depth), "a tile of terms is not as deep as the shared memory")
	inner.Op, inner.Body = &Term{}, nil
	outer.Op, outer.Body = &tile, slices.Concat(sum.Body, band[1].Body[1:])
}

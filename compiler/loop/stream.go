package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A StreamTile is some rows of a Streaming nest, which a GPU's group takes past all the columns that they see, as FlashAttention does.
// At each step the group has the factors of some columns in shared memory. Each warp finds the scores of its own rows, makes weights of them,
// and adds the weighted factors to its sums, all in registers. The weights of a softmax are relative to the greatest score so far,
// and the sums are scaled down when that rises.
type StreamTile struct {
	Rows        *For
	Warps, Each int  // how many warps there are, and how many matrices of rows each has; powers of two
	Width       int  // how many columns a step has, a power of two
	Stages      int  // 2 if the next step's factors are fetched during this one, and otherwise 1
	Holds       bool // the factors of the rows stay in registers, and not in shared memory

	// These say how the threads share the matrices of the inner products and of the weighted sums. The rows go with A.
	// Both are layouts of the Unit if there is one. Otherwise each thread has all the terms of its own results, and adds them up alone.
	Scores, Sums ir.MatrixUnit
	Unit         *ir.MatrixUnit
	Transposed   bool // A is the Unit's B, so that it gives transposed results
	Exchanges    bool // weights go through shared memory, since the threads that find them are not those that need them
}

// Height is how many rows the tile has.
func (s *StreamTile) Height() int { return s.Warps * s.Each * s.Scores.Rows }

// PerWord is how many elements of a factor a word holds.
func (s *StreamTile) PerWord() int { return s.Scores.Input.PerWord() }

// Padded returns the depth of a factor, with the zeros that make whole matrices of it.
func (s *StreamTile) Padded(depth int) int {
	step := max(s.Scores.Words*s.PerWord(), s.Sums.Columns)
	return (depth + step - 1) / step * step
}

// Stream puts a StreamTile, which lacks only its loop, in place of a tile of a Streaming nest's rows and all that is inside it.
// Where later rows see more columns, the last tile goes first, so that the longest tasks do not start last.
//
//	for tiles                   becomes   for tiles
//	  for row in a tile                     stream tile
//	    for depth                             term
//	      sum                                 store
//	        for column
//	          term
//	      store
func (t *Tree) Stream(tiles *index.Var, tile StreamTile) {
	s := t.Stage.Stream
	need("Stream", t.Stage.Kind == nest.Streaming, "the nest is not a pass of attention")
	n := t.At(s.Row)
	tile.Rows = n.Loop()
	need("Stream", slices.Contains(t.At(tiles).Body, n) && tile.Rows.Steps.Is(tile.Height()), "the rows are not cut into tiles of that height")
	need("Stream", len(n.band()) == 1+len(s.Depths), "the depths are not the only loops inside the rows")
	need("Stream", tile.Width%tile.Scores.Columns == 0 && tile.Width%(tile.Sums.Words*tile.PerWord()) == 0, "a step is not of whole matrices")
	need("Stream", tile.Unit != nil || tile.Exchanges && !tile.Holds, "without a matrix unit, the terms must be in shared memory")
	if s.End.Mentions(s.Row) {
		tile.Rows.From = tiles.Expr().Times(-1).Shift(tiles.Size.Plus(-1)).Times(tile.Height())
		tile.Rows.To = tile.Rows.From.Plus(tile.Height()).Min(s.Row.Size)
	}
	n.Op, n.Body = &tile, []*Node{own[Term](t), own[Store](t)}
}

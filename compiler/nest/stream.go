package nest

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
)

// A Stream describes a pass of attention. There is a weight for each pair of a Row and a Column, made of Inner products,
// each of a factor that has the Row and one that has the Column. A Total adds up a weight times a factor, for the columns that the row sees:
//
//	y[row, d] = total over column of weight(inner over d of q[row, d] * k[column, d]) * v[column, d]
//
// A factor is a Load, or the Cast of one, and has one of the Depths.
type Stream struct {
	Row, Column *index.Var   // one of the Axes, and the last of Over
	Depths      []*index.Var // the Axes after the Row. A store has one at most

	// A row sees the columns from Start up to End, which are Int32s that never fall from a row to the next; and if Seen is set, only where that is true.
	Start, End, Seen *Value

	// These are set if the weights are those of a softmax. The Peak is the Total of the greatest Score, but no less than the lowest finite number.
	// The Weight is exp(Score - Peak), in some base. Each other Total is that of the Weight alone, or else proportional to it.
	Score, Peak, Weight *Value
}

func (s *Stream) roots() []*Value {
	if s == nil {
		return nil
	}
	return []*Value{s.Start, s.End, s.Seen}
}

func (s *Stream) rewritten(r *Rewriter) *Stream {
	if s == nil {
		return nil
	}
	c := *s
	for _, v := range []**Value{&c.Start, &c.End, &c.Seen, &c.Score, &c.Peak, &c.Weight} {
		*v = r.Value(*v)
	}
	return &c
}

// Depth returns the one of the Depths that a factor or a place has, or nil.
func (s *Stream) Depth(v *Value) *index.Var {
	if i := slices.IndexFunc(s.Depths, func(d *index.Var) bool { return v.Mentions(d) }); i >= 0 {
		return s.Depths[i]
	}
	return nil
}

// A WeightedSum is a Total of a Streaming nest, whose term is a Weight times a Factor.
type WeightedSum struct {
	Total, Weight, Factor *Value
	Depth                 *index.Var
}

// WeightedSums returns those of a Streaming nest.
func (n *Nest) WeightedSums() (sums []WeightedSum) {
	for _, total := range n.Values(Total) {
		if depth := n.Stream.Depth(total); depth != nil {
			sums = append(sums, WeightedSum{total, total.Args[0].Args[0], total.Args[0].Args[1], depth})
		}
	}
	return sums
}

// StreamedFactors returns the different factors of a Streaming nest that have its Row, and those that have its Column.
func (n *Nest) StreamedFactors() (ofRows, ofColumns []*Value) {
	for _, inner := range n.Values(Inner) {
		ofRows, ofColumns = union(ofRows, inner.Args[0]), union(ofColumns, inner.Args[1])
	}
	for _, sum := range n.WeightedSums() {
		ofColumns = union(ofColumns, sum.Factor)
	}
	return ofRows, ofColumns
}

// StreamedProducts is about how many products a Streaming nest has, if no column is hidden.
func (n *Nest) StreamedProducts() int {
	each := 0
	for _, inner := range n.Values(Inner) {
		each += Typical(inner.Over)
	}
	for _, sum := range n.WeightedSums() {
		each += sum.Depth.Size.Typical()
	}
	return each * Typical(n.Axes[:len(n.Axes)-len(n.Stream.Depths)]) * Typical(n.Over)
}

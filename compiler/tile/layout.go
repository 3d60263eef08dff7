package tile

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// ordered sorts variables so that those with the longer strides in the accesses come first.
// Where accesses disagree, the one that touches more memory wins.
func ordered(vars []*index.Var, accesses ...*nest.Value) []*index.Var {
	type voter struct {
		address index.Expr
		weight  int
	}
	var voters []voter
	for _, a := range accesses {
		if a.Buffer.Strides != nil {
			voters = append(voters, voter{a.Address(), min(nest.Typical(a.Deps), a.Buffer.Size().Typical()) * a.DType.Size()})
		}
	}
	outside := func(a, b *index.Var) (vote int) {
		for _, v := range voters {
			x, _ := v.address.Stride(a)
			if y, _ := v.address.Stride(b); !x.Is(0) && !y.Is(0) {
				vote += v.weight * cmp.Compare(x.Magnitude().Typical(), y.Magnitude().Typical())
			}
		}
		return vote
	}
	var order []*index.Var
	for _, v := range vars {
		at := len(order)
		for i := at - 1; i >= 0 && outside(v, order[i]) >= 0; i-- {
			if outside(v, order[i]) > 0 {
				at = i
			}
		}
		order = slices.Insert(order, at, v)
	}
	return order
}

// runs groups ordered variables into loops, joining neighbours that every form treats as the digits of one number.
func runs(order []*index.Var, forms []index.Expr) []strip {
	var loops []strip
	for i, v := range order {
		if i == 0 || slices.ContainsFunc(forms, func(e index.Expr) bool {
			outer, evenOuter := e.Stride(order[i-1])
			inner, evenInner := e.Stride(v)
			return !evenOuter || !evenInner || !outer.Equal(inner.Mul(v.Size))
		}) {
			loops = append(loops, newStrip())
		}
		last := &loops[len(loops)-1]
		last.vars = append(last.vars, v)
	}
	return loops
}

// layOut lays out the free buffers to suit loops in the given order.
func (v *view) layOut(order []*index.Var) {
	for _, place := range v.free {
		depth := make([]int, len(place.At)) // of the innermost variable of each axis
		for axis, e := range place.At {
			for i, x := range order {
				if e.Mentions(x) {
					depth[axis] = i + 1
				}
			}
		}
		axes := graph.Axes(len(depth))
		slices.SortStableFunc(axes, func(a, b int) int { return cmp.Compare(depth[a], depth[b]) })
		b, stride := place.Buffer, size.Of(1)
		b.Strides = make([]size.Size, len(axes))
		for _, axis := range slices.Backward(axes) {
			b.Strides[axis], stride = stride, stride.Mul(b.Shape[axis])
		}
	}
}

// isContiguous reports whether the lanes of a loop are neighbours in an access, or all the same element.
func isContiguous(access *nest.Value, l strip) bool {
	address := access.Address()
	return hasStride(address, l, access.Span()) || !slices.ContainsFunc(l.vars, address.Mentions)
}

// hasStride reports whether an address moves by so many elements at each step of a loop.
func hasStride(address index.Expr, l strip, elements int) bool {
	next := size.Of(elements)
	for _, v := range slices.Backward(l.vars) {
		if stride, even := address.Stride(v); !even || !stride.Equal(next) {
			return false
		}
		next = next.Mul(v.Size)
	}
	return true
}

// cost is roughly how many instructions one vector of the values takes.
func cost(values []*nest.Value, vector strip) float64 {
	total := 0
	for _, x := range values {
		switch {
		case x.Kind == nest.Compute:
			total += nest.Cost(x.Op, x.DType)
		case x.Kind == nest.Load && vector.lanes > 1 && !isContiguous(x, vector):
			total += stridedCost(x, vector)
		case x.Kind != nest.Fallback:
			total++
		}
	}
	return float64(total)
}

// stridedCost is that of a vector of elements that are not neighbours. Every second one, or a run backward, takes only a shuffle.
func stridedCost(access *nest.Value, vector strip) int {
	if address := access.Address(); len(access.Args) == 0 && access.Buffer.DType.Size() == 4 && (hasStride(address, vector, 2) || hasStride(address, vector, -1)) {
		return 3
	}
	return 2 * vector.lanes
}

// lanes returns the most lanes with which a loop's values fit the target's registers.
func (p planner) lanes(values []*nest.Value, l strip) int {
	widest := 4
	for _, x := range withFallbackTerms(values) {
		if x.Mentions(l.vars...) {
			if widest = max(widest, x.DType.Size()); x.Kind == nest.Compute && nest.UsesFloat64(x.Op, x.DType) && !p.target.NoFloat64 {
				widest = 8
			}
		}
	}
	return max(1, min(p.target.VectorBytes/widest, 1<<bits.Len(uint(l.size().Least()))/2))
}

// withAxisLast adds a nest that copies a buffer to one in which an axis is contiguous, and returns that.
func (p planner) withAxisLast(b *nest.Buffer, axis int) *nest.Buffer {
	vars := index.NewVars(b.Shape)
	from := p.Load(b, index.Exprs(vars))
	to := p.Load(&nest.Buffer{DType: b.DType, Shape: b.Shape, Device: b.Device, Constant: b.Constant}, from.At)
	order := append(ordered(varying(slices.Concat(vars[:axis], vars[axis+1:])...), from), vars[axis])
	copier := &nest.Nest{Axes: varying(vars...), Stores: []nest.Store{{Place: to, Value: from}}}
	if p.target.Threads > 0 {
		copier.Axes = order // where costs tie, the threads run along the stores
	}
	newView(copier).layOut(order)
	p.plan(copier)
	return to.Buffer
}

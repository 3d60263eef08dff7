package tensor

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Range selects part of an axis, or whole axes, in [Tensor.Index] and [Tensor.Put]. The zero Range is all of one axis.
type Range struct {
	start, stop       int
	hasStart, hasStop bool
	step              int // 0 stands for 1
	ellipsis          bool
}

// Slice is NumPy's start:stop:step. Each is an integer, or nil to leave it out.
func Slice(start, stop, step any) Range {
	bound := func(value any) (int, bool) {
		if value == nil {
			return 0, false
		}
		o, ok := goValue(reflect.ValueOf(value))
		if !ok || o.dtype != graph.Int64 {
			panic(graph.Errorf("Slice", "a bound must be an int or nil, not %T", value))
		}
		return int(o.bits), true
	}
	var r Range
	r.start, r.hasStart = bound(start)
	r.stop, r.hasStop = bound(stop)
	if r.step, _ = bound(step); r.step == 0 && step != nil {
		panic(graph.Errorf("Slice", "the step cannot be 0"))
	}
	return r
}

// Ellipsis is NumPy's "...": all of as many axes as the other indices leave.
func Ellipsis() Range { return Range{ellipsis: true} }

func (r Range) cut(x *graph.Node, axis int) *graph.Node {
	size, step := x.Shape[axis], cmp.Or(r.step, 1)
	start, stop := 0, size
	if step < 0 {
		start, stop = size-1, -1
	}
	low, high := min(start, stop), max(start, stop)
	clip := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, low), high)
	}
	if r.hasStart {
		start = clip(r.start)
	}
	if r.hasStop {
		stop = clip(r.stop)
	}
	count := stepsBetween(start, stop, step)
	if count <= 1 {
		start, step = start*count, 1
	}
	return x.Slice(axis, start, count, step)
}

// Index selects by NumPy's rules. Each index is one of these:
//
//   - an int, which picks a position, counting from the end if negative, and drops the axis;
//   - a [Slice] or an [Ellipsis];
//   - nil, which inserts an axis of size 1;
//   - a tensor or Go slice of integers. Several broadcast together, and pick one element for each place;
//   - a tensor or Go slice of bools, which picks where it is true. Since that decides the shape, it is computed at once.
//
// An index in a tensor that is out of range is an error when it is computed.
func (t *Tensor) Index(indices ...any) *Tensor {
	x := t.node("Index")
	return wrap(selected("Index", x, subscripts("Index", x, indices)))
}

// Put returns a new tensor: t, with value in the places that [Tensor.Index] would select. value
// broadcasts to those. Where a place is selected twice, the later value wins.
func (t *Tensor) Put(value any, indices ...any) *Tensor {
	const op = "Put"
	x, v := t.node(op), operandOf(op, value)
	subs := subscripts(op, x, indices)
	if len(indices) == 1 && subs[0].isMask() && v.standing() < 2 { // this needs no count, so the mask stays lazy
		mask := checkMask(op, x, 0, x.Shape, subs[0].array)
		mask = mask.Reshape(slices.Concat(mask.Shape, ones(len(x.Shape)-len(mask.Shape))))
		return wrap(mask.Expand(x.Shape).Where(v.like(op, x, x.Shape), x))
	}
	places := selected(op, graph.NewIota(graph.IndexType(x.Size()), x.Size(), x.Device).Reshape(x.Shape), subs)
	for v.node != nil && len(v.node.Shape) > len(places.Shape) && v.node.Shape[0] == 1 {
		v.node = squeeze(v.node, 0)
	}
	return wrap(flat(x).Scatter(graph.Replace, 0, flat(places), flat(v.like(op, x, places.Shape))).Reshape(x.Shape))
}

// A subscript is one parsed index.
type subscript struct {
	kind     subscriptKind
	position int
	span     Range
	array    *graph.Node
	axes     int // how many of the tensor's it uses
}

type subscriptKind uint8

const (
	byPosition subscriptKind = iota
	bySpan
	byArray
	newAxis
)

func (s subscript) isMask() bool { return s.kind == byArray && s.array.DType == graph.Bool }

// subscripts parses indices, and says how many axes of x an ellipsis stands for.
func subscripts(op string, x *graph.Node, indices []any) []subscript {
	subs, left, ellipsis := make([]subscript, len(indices)), len(x.Shape), -1
	for i, index := range indices {
		subs[i] = subscriptOf(op, x, index)
		left -= subs[i].axes
		if subs[i].span.ellipsis {
			if ellipsis >= 0 {
				panic(graph.Errorf(op, "there can be only one Ellipsis"))
			}
			ellipsis = i
		}
	}
	if left < 0 {
		panic(graph.Errorf(op, "%d indices are too many for shape %s", len(x.Shape)-left, graph.Tuple(x.Shape)))
	}
	if ellipsis >= 0 {
		subs[ellipsis].axes = left
	}
	return subs
}

func subscriptOf(op string, x *graph.Node, index any) subscript {
	var array *graph.Node
	switch index := index.(type) {
	case nil:
		return subscript{kind: newAxis}
	case Range:
		if index.ellipsis {
			return subscript{kind: bySpan, span: index}
		}
		return subscript{kind: bySpan, span: index, axes: 1}
	case *Tensor:
		array = index.node(op)
	default:
		v := reflect.ValueOf(index)
		if o, ok := goValue(v); ok && o.dtype == graph.Int64 {
			return subscript{kind: byPosition, position: int(o.bits), axes: 1}
		}
		if !isList(v.Type()) {
			panic(graph.Errorf(op, "an index must be an int, a Slice, an Ellipsis, nil, a tensor or a Go slice, not %T", index))
		}
		l := readLiteral(op, index)
		array = l.tensor(l.dtype, nil).node(op).To(x.Device)
	}
	if array.DType == graph.Bool {
		return subscript{kind: byArray, array: array, axes: len(array.Shape)}
	}
	return subscript{kind: byArray, array: array, axes: 1}
}

// checkMask returns mask, if it fits the axes of shape from the given one on.
func checkMask(op string, x *graph.Node, axis int, shape []int, mask *graph.Node) *graph.Node {
	sameDevice(op, x, mask)
	if !slices.Equal(mask.Shape, shape[axis:axis+len(mask.Shape)]) {
		panic(graph.Errorf(op, "a mask of shape %s does not match shape %s from axis %d",
			graph.Tuple(mask.Shape), graph.Tuple(shape), axis))
	}
	return mask
}

// selected applies the subscripts that are views one by one, and then all the arrays at once.
func selected(op string, x *graph.Node, subs []subscript) *graph.Node {
	var (
		shape      = x.Shape
		from, axis int // the next axis of shape, and where it is in x by now
		axes       []int
		arrays     []*graph.Node
	)
	for _, s := range subs {
		switch {
		case s.kind == newAxis:
			x, axis = unsqueeze(x, axis), axis+1
		case s.span.ellipsis:
			axis += s.axes
		case s.kind == bySpan:
			x, axis = s.span.cut(x, axis), axis+1
		case s.kind == byPosition:
			size := shape[from]
			if s.position < -size || s.position >= size {
				panic(outOfRange(op, shape, from)(int64(s.position)))
			}
			x = squeeze(x.Slice(axis, (s.position+size)%size, 1, 1), axis)
		case s.isMask():
			arrays = append(arrays, nonzero(op, checkMask(op, x, from, shape, s.array)))
			x = x.Reshape(spliced(x.Shape, axis, axis+s.axes, s.array.Size()))
			axes, axis = append(axes, axis), axis+1
		default:
			at := within(indicesFor(op, x, s.array), -shape[from], shape[from], outOfRange(op, shape, from))
			arrays = append(arrays, below(at, 0).Where(at.Add(integer(at, shape[from])), at))
			axes, axis = append(axes, axis), axis+1
		}
		from += s.axes
	}
	if arrays == nil {
		return x
	}
	if !adjacent(subs) { // the axes of the arrays then come first
		for i, axis := range axes {
			x, axes[i] = x.MoveAxis(axis, i), i
		}
	}
	return takeJointly(op, x, axes[0], arrays)
}

// adjacent reports whether the arrays and the ints among the subscripts stand side by side.
func adjacent(subs []subscript) bool {
	runs, inRun := 0, false
	for _, s := range subs {
		picks := s.kind == byArray || s.kind == byPosition
		if picks && !inRun {
			runs++
		}
		inRun = picks
	}
	return runs == 1
}

// takeJointly is take for an array on each of several axes, from the given one on.
func takeJointly(op string, x *graph.Node, axis int, arrays []*graph.Node) *graph.Node {
	at, size := arrays[0], x.Shape[axis]
	for i, array := range arrays[1:] {
		shape, next := broadcast(op, at.Shape, array.Shape), x.Shape[axis+1+i]
		size *= next
		at = at.Cast(graph.IndexType(size)).Expand(shape)
		at = at.Mul(integer(at, next)).Add(array.Cast(at.DType).Expand(shape))
	}
	return take(op, x.Reshape(spliced(x.Shape, axis, axis+len(arrays), size)), axis, at)
}

package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func gather(n *spec) kernel {
	axis := n.int("axis", 0)
	return lone(func(a *args) value {
		x, index := a.value(0), a.value(1)
		axis := axisOf(axis, x.rank())
		shape := slices.Concat(x.shape()[:axis], index.shape(), x.shape()[axis+1:])
		switch {
		case index.dtype().IsFloat() || index.dtype() == tensor.Bool:
			fail("the indices are %v", index.dtype())
		case index.host != nil && index.size() == 1:
			return x.pick(axis, index.host.elements[0].whole).reshape(shape)
		case index.host != nil && x.host != nil && index.size() > 0 && fitsHost(shape):
			rows := mapped(index.host.ints(), func(i int) value { return x.pick(axis, i).reshape(with(x.shape(), axis, 1)) })
			return a.joined(axis, rows).reshape(shape)
		}
		return of(taken(a.tensor(0), axis, a.tensor(1)))
	})
}

// taken replaces an axis of x by those of index, which may count from the end.
func taken(x ten, axis int, index ten) ten { return x.Index(append(everything(axis), index)...) }

// fromStart makes negative indices count from the start of an axis.
func fromStart(index ten, size int) ten {
	index = index.Cast(tensor.Int64)
	return tensor.Where(index.Lt(0), index.Add(size), index)
}

func gatherElements(n *spec) kernel {
	axis := n.int("axis", 0)
	return single(func(a *args) ten {
		x := a.tensor(0)
		return x.Gather(axis, fromStart(a.tensor(1), x.Dim(axis)))
	})
}

func gatherND(n *spec) kernel {
	batchAxes := n.int("batch_dims", 0)
	return single(func(a *args) ten {
		x, index := a.tensor(0), a.tensor(1)
		var indices []any
		for axis := range axisOf(batchAxes, index.Rank()) {
			indices = append(indices, along(positions(index.Dim(axis), x), axis, index.Rank()-1))
		}
		return x.Index(append(indices, coordinates(index, x.Rank())...)...)
	})
}

// coordinates takes apart the last axis of index, which has one for each of the first axes of a tensor.
func coordinates(index ten, rank int) []any {
	if index.Dim(-1) < 1 || index.Dim(-1) > rank {
		fail("indices of shape %v do not fit %d axes", tensor.Shape(index.Shape()), rank)
	}
	return mapped(index.Unbind(-1), func(t ten) any { return t })
}

// scatterer returns Scatter with the node's reduction.
func scatterer(n *spec) func(x ten, axis int, index, updates ten) ten {
	reduction := n.choice("reduction", "none", "add", "mul", "max", "min")
	how := map[string]string{"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}[reduction]
	return func(x ten, axis int, index, updates ten) ten {
		if reduction == "none" {
			return x.Scatter(axis, index, updates)
		}
		return x.ScatterReduce(axis, index, updates, how)
	}
}

func scatterElements(n *spec) kernel {
	axis, scatter := n.int("axis", 0), scatterer(n)
	return single(func(a *args) ten {
		x := a.tensor(0)
		return scatter(x, axis, fromStart(a.tensor(1), x.Dim(axis)), a.tensor(2))
	})
}

func scatterND(n *spec) kernel {
	scatter := scatterer(n)
	return single(func(a *args) ten {
		x, index := a.tensor(0), a.tensor(1)
		at := coordinates(index, x.Rank())
		outer, width := x.Shape()[:len(at)], product(x.Shape()[len(at):])
		rows := positions(product(outer), x).Reshape(outer...).Index(at...)
		count := rows.Size()
		return scatter(x.Reshape(product(outer), width), 0, rows.Reshape(count, 1).Expand(count, width), a.tensor(2).Reshape(count, width)).Reshape(x.Shape()...)
	})
}

func tensorScatter(n *spec) kernel {
	axis, circular := n.int("axis", -2), n.choice("mode", "linear", "circular") == "circular"
	return single(func(a *args) ten {
		cache, update := a.tensor(0), a.tensor(1)
		axis := axisOf(axis, cache.Rank())
		at := along(positions(update.Dim(axis), cache), axis, cache.Rank())
		if a.has(2) {
			at = at.Add(along(a.tensor(2), 0, cache.Rank()))
		}
		if circular {
			at = at.Mod(cache.Dim(axis))
		}
		return cache.Scatter(axis, at.Expand(update.Shape()...), update)
	})
}

func oneHot(n *spec) kernel {
	axis := n.int("axis", -1)
	return single(func(a *args) ten {
		depth, off, on := a.number(1).whole, a.value(2).pick(0, 0), a.value(2).pick(0, 1)
		labels := fromStart(a.tensor(0), depth)
		axis := axisOf(axis, labels.Rank()+1)
		hot := labels.Unsqueeze(axis).Eq(along(positions(depth, labels), axis, labels.Rank()+1))
		return tensor.Where(hot, on.on(a.device), off.on(a.device))
	})
}

func reverseSequence(n *spec) kernel {
	batch, time := n.int("batch_axis", 1), n.int("time_axis", 0)
	return single(func(a *args) ten {
		x := a.tensor(0)
		steps, lengths := along(positions(x.Dim(time), x), time, x.Rank()), along(a.tensor(1), batch, x.Rank())
		return x.Gather(time, tensor.Where(steps.Lt(lengths), lengths.Sub(steps).Sub(1), steps).Expand(x.Shape()...))
	})
}

func nonZero(*spec) kernel {
	return single(func(a *args) ten {
		a.untraced()
		return a.tensor(0).Nonzero().T()
	})
}

func compress(n *spec) kernel {
	axis, flat := n.int("axis", 0), !n.has("axis")
	return single(func(a *args) ten {
		a.untraced()
		x := a.tensor(0)
		if flat {
			x = x.Reshape(x.Size())
		}
		return x.IndexSelect(axis, a.tensor(1).Nonzero().Squeeze(1))
	})
}

func unique(n *spec) kernel {
	axis, flat, sorted := n.int("axis", 0), !n.has("axis"), n.int("sorted", 1) != 0
	known := n.builder.texts
	return func(a *args) []value {
		a.untraced()
		x := a.tensor(0)
		if flat {
			x = x.Reshape(x.Size())
		}
		if sorted && known.used && x.DType() == textType {
			refuse("sorting strings")
		}
		values, inverse, counts := x.UniqueAlong(axis)
		first := tensor.FullLike(counts, inverse.Size()).ScatterReduce(0, inverse, positions(inverse.Size(), x), "amin")
		if sorted {
			return valuesOf(values, first, inverse, counts)
		}
		first, order := first.Sort(0)
		return valuesOf(values.IndexSelect(axis, order), first, order.ArgSort(0).IndexSelect(0, inverse), counts.IndexSelect(0, order))
	}
}

func topK(n *spec) kernel {
	axis, largest, count := n.int("axis", -1), n.int("largest", 1) != 0, n.int("k", 0)
	n.idle("sorted") // they always are
	return func(a *args) []value {
		x, k := a.tensor(0), a.numberOr(1, float64(count)).whole
		if largest {
			return valuesOf(x.TopK(k, axis))
		}
		values, indices := x.Sort(axis)
		return valuesOf(values.Narrow(axis, 0, k), indices.Narrow(axis, 0, k))
	}
}

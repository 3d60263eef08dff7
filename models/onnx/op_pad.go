package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// padAxis pads one axis, or cuts it where an amount is negative.
func padAxis(x ten, axis, before, after int, opts ...tensor.Option) ten {
	if before == 0 && after == 0 {
		return x
	}
	return x.Pad(append(make([]int, 2*(x.Rank()-1-axis)), before, after), opts...)
}

func pad(n *spec) kernel {
	mode, amountsOf, legacyFill := n.choice("mode", "constant", "reflect", "edge", "wrap"), n.intsOrInput("pads", 1), n.float("value", 0)
	return single(func(a *args) ten {
		x, amounts := a.tensor(0), amountsOf(a)
		axes := span(0, x.Rank())
		if a.has(3) {
			axes = axesOf(a.ints(3), x.Rank())
		}
		if len(amounts) != 2*len(axes) {
			fail("%d amounts do not fit %d axes", len(amounts), len(axes))
		}
		var fill any = legacyFill
		if a.has(2) && a.value(2).size() > 0 {
			fill = a.array(2).element(0)
		}
		for i, axis := range axes {
			if before, after := amounts[i], amounts[len(axes)+i]; mode == "constant" {
				x = padAxis(x, axis, before, after, tensor.Fill(fill))
			} else {
				x = continued(padAxis(x, axis, min(before, 0), min(after, 0)), axis, max(before, 0), max(after, 0), mode)
			}
		}
		return x
	})
}

// continued pads an axis with its own elements, however many times over.
func continued(x ten, axis, before, after int, mode string) ten {
	size := x.Dim(axis)
	switch {
	case mode == "edge", size == 1:
		return padAxis(x, axis, before, after, tensor.Replicate())
	case mode == "reflect" && max(before, after) < size:
		return padAxis(x, axis, before, after, tensor.Reflect())
	case before == 0 && after == 0:
		return x
	}
	from := positions(before+size+after, x).Sub(before)
	if mode == "wrap" {
		return x.IndexSelect(axis, from.Mod(size))
	}
	return x.IndexSelect(axis, from.Add(size-1).Mod(2*size-2).Sub(size-1).Abs())
}

func centerCropPad(n *spec) kernel {
	given := n.ints("axes")
	return single(func(a *args) ten {
		x, sizes, axes := a.tensor(0), a.array(1).ints(), slices.Clone(given)
		if len(axes) == 0 {
			axes = span(0, x.Rank())
		}
		for i, axis := range axesOf(axes, x.Rank()) {
			more := sizes[i] - x.Dim(axis)
			x = padAxis(x, axis, more/2, more-more/2)
		}
		return x
	})
}

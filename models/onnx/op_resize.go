package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A resizer resamples one axis after another: each result is a weighted sum of a few neighbours, by a table that the host makes.
type resizer struct {
	mode, coordinates, rounding string
	cubic, outsideValue         float64
	antialias, excludeOutside   bool
	fractional                  bool // the opset lets the length of a result count as a fraction
}

// A resizing is that of one axis.
type resizing struct {
	from, to   int
	scale      float64
	start, end float64 // of the region of interest
}

func upsample(n *spec) kernel {
	r, listed := resizer{mode: n.choice("mode", "nearest", "linear", "bilinear"), coordinates: "asymmetric", rounding: "simple"}, n.floats("scales")
	return single(func(a *args) ten {
		x, scales := a.tensor(0), listed
		if len(scales) == 0 {
			scales = a.array(1).floats()
		}
		return r.resize(x, span(0, x.Rank()), byScales(x.Shape(), scales))
	})
}

func resize(n *spec) kernel {
	r := resizer{
		mode: n.choice("mode", "nearest", "linear", "cubic"),
		coordinates: n.choice("coordinate_transformation_mode",
			"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
		rounding: n.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
		cubic:    n.float("cubic_coeff_a", -0.75), outsideValue: n.float("extrapolation_value", 0),
		antialias: n.flag("antialias"), excludeOutside: n.flag("exclude_outside"), fractional: n.opset >= 19,
	}
	given, policy := n.ints("axes"), n.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
	return single(func(a *args) ten {
		x := a.tensor(0)
		axes := span(0, x.Rank())
		if len(given) > 0 {
			axes = axesOf(given, x.Rank())
		}
		var plan []resizing
		if sizes := a.ints(3); len(sizes) > 0 {
			plan = bySizes(mapped(axes, x.Dim), sizes, policy)
		} else {
			plan = byScales(mapped(axes, x.Dim), a.array(2).floats())
		}
		if r.coordinates == "tf_crop_and_resize" {
			region := a.array(1).floats()
			for i := range plan {
				plan[i].start, plan[i].end = region[i], region[len(plan)+i]
			}
		}
		return r.resize(x, axes, plan)
	})
}

func byScales(lengths []int, scales []float64) []resizing {
	if len(scales) != len(lengths) || !all(scales, func(s float64) bool { return s > 0 }) {
		fail("the scales %v do not fit %d axes", scales, len(lengths))
	}
	return mapped(span(0, len(lengths)), func(i int) resizing {
		return resizing{from: lengths[i], to: int(float32(lengths[i]) * float32(scales[i])), scale: scales[i], end: 1}
	})
}

func bySizes(lengths, sizes []int, policy string) []resizing {
	if len(sizes) != len(lengths) {
		fail("the sizes %v do not fit %d axes", sizes, len(lengths))
	}
	scales := mapped(span(0, len(sizes)), func(i int) float64 { return float64(sizes[i]) / float64(lengths[i]) })
	return mapped(span(0, len(sizes)), func(i int) resizing {
		scale := map[string]float64{"stretch": scales[i], "not_larger": slices.Min(scales), "not_smaller": slices.Max(scales)}[policy]
		if policy == "stretch" {
			return resizing{from: lengths[i], to: sizes[i], scale: scale, end: 1}
		}
		return resizing{from: lengths[i], to: int(math.Round(scale * float64(lengths[i]))), scale: scale, end: 1}
	})
}

func (r resizer) resize(x ten, axes []int, plan []resizing) ten {
	d := x.DType()
	if r.mode != "nearest" && d != tensor.Float64 {
		x = x.Cast(tensor.Float32)
	}
	var inside []ten
	for i, p := range plan {
		if p.from == p.to && (p.scale == 1 || p.from == 0) && p.start == 0 && p.end == 1 {
			continue
		}
		sources := mapped(span(0, tableSize(p.to)), func(j int) float64 { return float64(r.source(p, float32(j))) })
		if r.mode == "nearest" {
			x = picked(x, axes[i], mapped(sources, func(at float64) int { return min(max(r.nearest(p, at), 0), p.from-1) }))
		} else {
			x = r.filtered(x, axes[i], p, sources)
		}
		if r.coordinates == "tf_crop_and_resize" {
			within := mapped(sources, func(at float64) bool { return at >= 0 && at <= float64(p.from-1) })
			inside = append(inside, along(tensor.New(within).To(x.Device()), axes[i], x.Rank()))
		}
	}
	for _, mask := range inside {
		x = tensor.Where(mask, x, r.outsideValue)
	}
	if x.DType().IsFloat() && !d.IsFloat() && (r.antialias || r.mode == "cubic") {
		x = x.Round().Clamp(limits(d))
	}
	return x.Cast(d)
}

// source returns where in the input element j of the result lies. Which neighbour is nearest depends on the rounding of float32.
func (r resizer) source(p resizing, j float32) float32 {
	scale, from, to := float32(p.scale), float32(p.from), float32(p.to)
	switch r.coordinates {
	case "asymmetric":
		return j / scale
	case "tf_half_pixel_for_nn":
		return (j + 0.5) / scale
	case "half_pixel_symmetric":
		return from/2*(1-to/(scale*from)) + (j+0.5)/scale - 0.5
	case "pytorch_half_pixel":
		if p.to == 1 {
			return 0
		}
	case "align_corners":
		if r.fractional && math.Abs(p.scale*float64(p.from)-float64(p.to)) > 1e-3 {
			// The standard's tests put the last corner at the fraction; ONNX Runtime and PyTorch put it at the last element.
			refuse("align_corners with a scale that gives no whole length")
		}
		return j * (from - 1) / max(to-1, 1)
	case "tf_crop_and_resize":
		if p.to == 1 {
			return float32(p.start+p.end) / 2 * (from - 1)
		}
		return float32(p.start)*(from-1) + j*float32(p.end-p.start)*(from-1)/(to-1)
	}
	return (j+0.5)/scale - 0.5
}

func (r resizer) nearest(p resizing, at float64) int {
	switch {
	case r.rounding == "round_prefer_floor":
		return int(math.Ceil(at - 0.5))
	case r.rounding == "round_prefer_ceil":
		return int(math.Floor(at + 0.5))
	case r.rounding == "ceil", r.rounding == "simple" && p.scale < 1:
		return int(math.Ceil(at))
	}
	return int(math.Floor(at))
}

// picked is IndexSelect, but needs no table if the indices only repeat each element.
func picked(x ten, axis int, indices []int) ten {
	if times := len(indices) / max(x.Dim(axis), 1); times > 0 && slices.Equal(indices, mapped(span(0, times*x.Dim(axis)), func(i int) int { return i / times })) {
		return x.RepeatInterleave(axis, times)
	}
	return x.IndexSelect(axis, tensor.New(indices).To(x.Device()))
}

// weight is the filter, at a distance from its middle.
func (r resizer) weight(distance float64) float64 {
	switch d, a := math.Abs(distance), r.cubic; {
	case r.mode != "cubic":
		return max(1-d, 0)
	case d <= 1:
		return ((a+2)*d-(a+3))*d*d + 1
	case d < 2:
		return a * (((d-5)*d+8)*d - 4)
	}
	return 0
}

func (r resizer) filtered(x ten, axis int, p resizing, sources []float64) ten {
	narrowing, radius := 1.0, 1.0
	if r.antialias {
		narrowing = min(p.scale, 1)
	}
	if r.mode == "cubic" {
		radius = 2
	}
	taps := 2 * int(math.Ceil(radius/narrowing))
	indices, weights := make([]int, tableSize(taps, p.to)), make([]float64, taps*p.to)
	for j, at := range sources {
		total := 0.0
		for tap := range taps {
			i := int(math.Floor(at)) + 1 - taps/2 + tap
			if indices[tap*p.to+j] = min(max(i, 0), p.from-1); indices[tap*p.to+j] == i || !r.excludeOutside {
				weights[tap*p.to+j] = r.weight((float64(i) - at) * narrowing)
				total += weights[tap*p.to+j]
			}
		}
		for tap := 0; tap < taps && total != 0; tap++ {
			weights[tap*p.to+j] /= total
		}
	}
	neighbours := taken(x, axis, tensor.New(indices).To(x.Device()).Reshape(taps, p.to))
	return neighbours.Mul(table(weights, x).Reshape(append([]int{taps, p.to}, repeated(1, x.Rank()-1-axis)...)...)).Sum(axis)
}

package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func cornerOptions(n *spec) []tensor.Option {
	if n.flag("align_corners") {
		return []tensor.Option{tensor.AlignCorners()}
	}
	return nil
}

func affineGrid(n *spec) kernel {
	opts := cornerOptions(n)
	return single(func(a *args) ten { return a.tensor(0).AffineGrid(a.array(1).ints(), opts...) })
}

func gridSample(n *spec) kernel {
	mode := n.choice("mode", "bilinear", "nearest", "bicubic", "linear", "cubic")
	if mode == "linear" || mode == "cubic" {
		mode = "bi" + mode
	}
	opts := append(cornerOptions(n), tensor.Interpolation(mode))
	switch n.choice("padding_mode", "zeros", "border", "reflection") {
	case "border":
		opts = append(opts, tensor.Replicate())
	case "reflection":
		opts = append(opts, tensor.Reflect())
	}
	return single(func(a *args) ten { return a.tensor(0).GridSample(a.tensor(1), opts...) })
}

// A tap is an element along an axis, with its weight in a sample.
type tap struct {
	at     int
	weight float64
}

// roiAlign pools bilinear samples of each bin of each region. The host finds their taps, and pads the bins of small regions with
// taps of no weight, or for a maximum with their first.
func roiAlign(n *spec) kernel {
	isMax, offset := n.choice("mode", "avg", "max") == "max", 0.0
	if n.opset >= 16 && n.choice("coordinate_transformation_mode", "half_pixel", "output_half_pixel") == "half_pixel" {
		offset = 0.5
	}
	bins, ratio, scale := [2]int{n.int("output_height", 1), n.int("output_width", 1)}, n.int("sampling_ratio", 0), n.float("spatial_scale", 1)
	return single(func(a *args) ten {
		a.untraced()
		x, boxes, count := a.tensor(0), a.floats(1), a.value(2).size()
		var at, weights [2]ten
		for axis := range 2 {
			var taps [][]tap
			for box := range slices.Chunk(boxes, 4) {
				start, length := box[1-axis]*scale-offset, (box[3-axis]-box[1-axis])*scale
				if offset == 0 {
					length = max(length, 1)
				}
				tableSize(count, bins[axis], max(ratio, int(math.Abs(length))/bins[axis]+1), 2)
				for bin := range bins[axis] {
					width := length / float64(bins[axis])
					taps = append(taps, binTaps(start+float64(bin)*width, width, ratio, x.Dim(2+axis), isMax))
				}
			}
			shape := [][]int{{count, bins[0], 1, -1, 1}, {count, 1, bins[1], 1, -1}}[axis]
			at[axis], weights[axis] = tapTables(taps, isMax, x, shape)
		}
		samples := x.Permute(0, 2, 3, 1).Index(along(a.tensor(2), 0, 5), at[0], at[1]).Mul(weights[0].Mul(weights[1]).Unsqueeze(5))
		if isMax {
			return samples.Max(3, 4).Permute(0, 3, 1, 2)
		}
		return samples.Sum(3, 4).Permute(0, 3, 1, 2)
	})
}

// binTaps returns two taps for each sample of a bin, along an axis of some size.
func binTaps(start, width float64, samples, size int, isMax bool) (taps []tap) {
	if samples <= 0 {
		samples = int(math.Ceil(width))
	}
	for i := range samples {
		at, share := start+(float64(i)+0.5)*width/float64(samples), 1/float64(samples)
		if isMax {
			share = 1
		}
		if !(at >= -1 && at <= float64(size)) {
			at, share = 0, 0
		}
		whole, fraction := math.Modf(min(max(at, 0), float64(size-1)))
		taps = append(taps, tap{int(whole), share * (1 - fraction)}, tap{min(int(whole)+1, size-1), share * fraction})
	}
	return taps
}

func tapTables(bins [][]tap, repeatFirst bool, x ten, shape []int) (at, weights ten) {
	most := 1
	for _, taps := range bins {
		most = max(most, len(taps))
	}
	padded := make([]tap, 0, tableSize(len(bins), most))
	for _, taps := range bins {
		var filler tap
		if repeatFirst && len(taps) > 0 {
			filler = taps[0]
		}
		padded = append(append(padded, taps...), slices.Repeat([]tap{filler}, most-len(taps))...)
	}
	shape[slices.Index(shape, -1)] = most
	return tensor.New(mapped(padded, func(t tap) int { return t.at })).To(x.Device()).Reshape(shape...),
		table(mapped(padded, func(t tap) float64 { return t.weight }), x).Reshape(shape...)
}

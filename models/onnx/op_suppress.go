package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A box has its least and its greatest coordinate along two axes.
type box struct{ low, high [2]float32 }

func boxOf(b []float32, centred bool) box {
	if centred {
		return box{[2]float32{b[0] - b[2]/2, b[1] - b[3]/2}, [2]float32{b[0] + b[2]/2, b[1] + b[3]/2}}
	}
	return box{[2]float32{min(b[0], b[2]), min(b[1], b[3])}, [2]float32{max(b[0], b[2]), max(b[1], b[3])}}
}

func (b box) area() float32 { return max(b.high[0]-b.low[0], 0) * max(b.high[1]-b.low[1], 0) }

// overlap returns the intersection over the union.
func (b box) overlap(c box) float32 {
	shared := box{[2]float32{max(b.low[0], c.low[0]), max(b.low[1], c.low[1])}, [2]float32{min(b.high[0], c.high[0]), min(b.high[1], c.high[1])}}.area()
	if shared <= 0 {
		return 0
	}
	return shared / (b.area() + c.area() - shared)
}

func nonMaxSuppression(n *spec) kernel {
	centred := n.flag("center_point_box")
	return single(func(a *args) ten {
		a.untraced()
		shape := a.value(1).shape() // (batch, classes, boxes)
		if want := []int{shape[0], shape[2], 4}; !slices.Equal(a.value(0).shape(), want) {
			fail("the boxes have shape %v, not %v", tensor.Shape(a.value(0).shape()), tensor.Shape(want))
		}
		boxes := mapped(slices.Collect(slices.Chunk(a.tensor(0).Float32s(), 4)), func(b []float32) box { return boxOf(b, centred) })
		most, overlap, least := a.numberOr(2, 0).whole, float32(a.numberOr(3, 0).real), float32(a.numberOr(4, math.Inf(-1)).real)
		scores, count, chosen := a.tensor(1).Float32s(), shape[2], []int{}
		for row := 0; row*count < len(scores); row++ {
			a.checkContext()
			image, scores := row/shape[1], scores[row*count:]
			boxes, order := boxes[image*count:], slices.DeleteFunc(span(0, count), func(i int) bool { return !(scores[i] > least) })
			slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
			var kept []box
			for _, i := range order {
				if len(kept) < most && all(kept, func(b box) bool { return b.overlap(boxes[i]) <= overlap }) {
					kept, chosen = append(kept, boxes[i]), append(chosen, image, row%shape[1], i)
				}
			}
		}
		return tensor.New(chosen).To(a.device).Reshape(len(chosen)/3, 3)
	})
}

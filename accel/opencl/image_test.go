package opencl

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func TestWhatStaysABuffer(t *testing.T) {
	const row = rowPixels * pixelLanes
	kernel := func(name string) *ir.Kernel {
		b := ir.NewBuilder(name, ir.Target{})
		b.Tasks(1, 1, func(task *ir.Instr) {
			out := b.Declare(ir.Buffer{Elem: ir.F32, Size: 4, Written: true})
			read := func(from *ir.Buffer, lanes int) *ir.Buffer {
				x := b.Load(ir.Address{Buffer: from, Index: task, Lanes: lanes, Stride: 1, Aligned: lanes > 1})
				b.Store(ir.Address{Buffer: out, Index: task, Stride: 1}, b.Convert(x, ir.F32))
				return from
			}
			read(out, 4)
			read(b.Declare(ir.Buffer{Elem: ir.F32, Size: row}), 4)
			read(b.Declare(ir.Buffer{Elem: ir.F32, Size: row + 4}), 4)
			read(b.Declare(ir.Buffer{Elem: ir.I32, Size: 4}), 4)
			read(read(b.Declare(ir.Buffer{Elem: ir.F32, Size: 4}), 4), 1)
		})
		return b.Finish(1)
	}
	roomy := Limits{BlockBytes: 1 << 30, Images: true}
	for _, c := range []struct {
		why, kernel string
		limits      Limits
		images      imageLimits
		want        []int
	}{
		{"room for all", "contract_4_4", roomy, imageLimits{2, 8}, []int{1, 2}},
		{"one row", "contract_4_4", roomy, imageLimits{1, 8}, []int{1}},
		{"one image", "contract_4_4", roomy, imageLimits{2, 1}, []int{1}},
		{"small blocks", "contract_4_4", Limits{BlockBytes: rowBytes, Images: true}, imageLimits{2, 8}, []int{1}},
		{"no images", "contract_4_4", roomy, imageLimits{}, nil},
		{"not asked for", "contract_4_4", Limits{BlockBytes: 1 << 30}, imageLimits{2, 8}, nil},
		{"no contraction", "map_4", roomy, imageLimits{2, 8}, nil},
	} {
		var got []int
		for _, b := range (adapter{limits: c.limits, imageLimits: c.images}).asImages(kernel(c.kernel)) {
			got = append(got, b.Index)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the images are %v, not %v", c.why, got, c.want)
		}
	}
}

package qcom_test

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestContractionsReadImages(t *testing.T) {
	type operand = *tensor.Tensor
	product := operand.MatMul
	convolution := func(options ...tensor.Option) func(x, w operand) operand {
		return func(x, w operand) operand { return x.Conv2d(w, nil, options...) }
	}
	padded := convolution(tensor.Padding(1))
	// A row of an image holds 4096 numbers. In this order, the images grow and then serve for less than they hold.
	cases := []struct {
		name   string
		x, w   []int
		f      func(x, w operand) operand
		images int
	}{
		{"part of a row", []int{12, 20}, []int{20, 16}, product, 2},
		{"whole rows, and rows and a part", []int{8, 512}, []int{512, 12}, product, 2},
		{"one factor unaligned", []int{12, 20}, []int{20, 17}, product, 1},
		{"a product of a product", []int{16, 16}, []int{16, 16}, func(x, w operand) operand { return x.MatMul(w).MatMul(w) }, 4},
		{"pointwise convolution", []int{2, 20, 2, 8}, []int{16, 20, 1, 1}, convolution(), 2},
		{"convolution of patches", []int{1, 3, 8, 16}, []int{16, 3, 4, 4}, convolution(tensor.Stride(4)), 2},
		{"convolution of three by three", []int{1, 4, 4, 4}, []int{16, 4, 3, 3}, padded, 2},
		{"two of them", []int{2, 8, 5, 3}, []int{8, 8, 3, 3}, func(x, w operand) operand { return padded(padded(x, w).Sign(), w) }, 4},
		{"convolution of three channels", []int{1, 3, 4, 4}, []int{16, 3, 3, 3}, padded, 0},
	}
	// Sums of small whole numbers are exact in any order.
	random := rand.New(rand.NewPCG(1, 2))
	data := func(shape []int) operand {
		values := make([]float32, tensor.Zeros(shape...).Size())
		for i := range values {
			values[i] = float32(random.IntN(33) - 16)
		}
		return tensor.New(values, shape...)
	}
	for _, device := range []string{"adreno", "adreno-oclgrind"} {
		t.Run(device, func(t *testing.T) {
			devices.Use(t, device)
			devices.Use(t, "cpu")
			for _, c := range cases {
				for range 2 { // the second time, the images hold stale numbers
					x, w := data(c.x), data(c.w)
					got := c.f(x.To(device).Realize(), w.To(device).Realize())
					code := plan.Describe((*handle.Var)(got).Load())
					if images := strings.Count(code, "image2d_t p"); images != c.images || strings.Contains(code, "read_imagef") != (images > 0) {
						t.Errorf("%s has %d images, not %d:\n%.900s", c.name, images, c.images, code)
					}
					if !slices.Equal(got.Float32s(), c.f(x, w).Float32s()) {
						t.Errorf("%s differs from the CPU's", c.name)
					}
				}
			}
		})
	}
}

func TestImagesMakeRoomAndComeBack(t *testing.T) {
	const memory = 128 << 20 // of Oclgrind's device
	devices.Use(t, "adreno-oclgrind")
	d, err := accel.Open("adreno-oclgrind")
	if err != nil {
		t.Fatal(err)
	}
	b := ir.NewBuilder("contract_nothing", d.Target())
	from, to := b.Declare(ir.Buffer{Elem: ir.F32, Size: 4}), b.Declare(ir.Buffer{Elem: ir.F32, Size: 4, Written: true})
	pixel := func(of *ir.Buffer) ir.Address {
		return ir.Address{Buffer: of, Index: b.Int(ir.I32, 0), Lanes: 4, Stride: 1, Aligned: true}
	}
	b.Tasks(1, 1, func(*ir.Instr) { b.Store(pixel(to), b.Load(pixel(from))) })
	codes, compiling := d.Compile([]*ir.Kernel{b.Finish(1)})
	block, allocating := d.Alloc(128)
	if err := cmp.Or(compiling, allocating); err != nil || !strings.Contains(codes[0].String(), "read_imagef") {
		t.Fatal(err, codes)
	}
	src, dst := accel.Span{Block: block, Offset: 64, Size: 16}, accel.Span{Block: block, Size: 16}
	for _, want := range [][]byte{[]byte("the first pixel."), []byte("and then another")} {
		err := cmp.Or(
			d.Write(src, func(data []byte) error { copy(data, want); return nil }),
			d.Run([]accel.Launch{{Code: codes[0], Args: []accel.Span{src, dst}}}),
			d.Read(dst, func(got []byte) error {
				if !bytes.Equal(got, want) {
					t.Errorf("got %q, not %q", got, want)
				}
				return nil
			}))
		rest, allocating := d.Alloc(memory - 128)
		if err := cmp.Or(err, allocating); err != nil {
			t.Fatal(err)
		}
		d.Free(rest)
	}
}

package tensor

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

func equal[E comparable](t *testing.T, got []E, want ...E) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAccessors(t *testing.T) {
	x := Zeros(2, 3, 5).Cast(BFloat16)
	x.Shape()[0] = 7
	equal(t, x.Shape(), 2, 3, 5)
	equal(t, []int{x.Dim(0), x.Dim(-1), x.Rank(), x.Size(), x.DType().Size()}, 2, 5, 3, 30, 2)
	equal(t, []bool{x.DType().IsFloat(), Int64.IsFloat(), Bool.IsFloat()}, true, false, false)
}

// A DType is converted to that of package graph by its number.
func TestDTypesAreNumberedAsInTheGraph(t *testing.T) {
	all := []DType{Bool, Uint8, Int8, Uint16, Int16, Uint32, Int32, Uint64, Int64, Float8E4M3, Float8E5M2, Float16, BFloat16, Float32, Float64}
	names := strings.Fields("bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float8_e4m3fn float8_e5m2 float16 bfloat16 float32 float64")
	for i, d := range all {
		equal(t, []string{d.String()}, names[i])
	}
}

func TestReadsConvert(t *testing.T) {
	x := NewAs(Float16, []float64{-1.5, 0, 2.75})
	equal(t, x.Float32s(), -1.5, 0, 2.75)
	equal(t, x.Float64s(), -1.5, 0, 2.75)
	equal(t, x.Ints(), -1, 0, 2)
	equal(t, x.Bools(), true, false, true)
	equal(t, []float64{x.Narrow(0, 2, 1).Item()}, 2.75)
	equal(t, New([]int{1<<62 + 1}).Ints(), 1<<62+1)
	equal(t, Zeros(0, 3).Float32s())
}

func TestNewFindsTypeAndShape(t *testing.T) {
	type celsius float64
	for want, data := range map[string]any{
		"float32 []": celsius(1), "uint8 [2]": []byte("hi"), "uint64 [1]": []uint{1}, "int16 [1 2]": [][2]int16{{1, 2}},
		"bool [2 1]": [2][]bool{{true}, {false}}, "int64 [0 0]": [][]int{}, "float32 [0 3]": [][3]float64{}, "float32 [0]": []any{},
	} {
		if x := New(data); fmt.Sprint(x.DType(), " ", x.Shape()) != want {
			t.Errorf("New(%#v) is %v %v, want %s", data, x.DType(), x.Shape(), want)
		}
	}
}

func TestArgumentsAndResultsAreCopied(t *testing.T) {
	data, shape, order := []float32{1, 2}, []int{2, 1}, []int{1, 0}
	x := New(data, shape...).Permute(order...)
	data[0], shape[0], order[0] = 9, 9, 9
	x.Float32s()[1] = 9
	equal(t, x.Float32s(), 1, 2)
	equal(t, x.Shape(), 1, 2)
}

func TestAssignChangesOneHandle(t *testing.T) {
	x := New([]float32{1, 2}).SetRequiresGrad(true)
	earlier := []*Tensor{x.Reshape(2), x.Cast(Float32), x.To(x.Device()), x.Index(), x.Dropout(0), x.Pow(1), x.Detach(), Cat(0, x)}
	x.Assign(New(7).To("cpu:1"))
	equal(t, x.Float32s(), 7, 7)
	if x.DType() != Float32 || x.Device() != earlier[0].Device() || !x.RequiresGrad() {
		t.Errorf("Assign did not keep the type, the device and requires-grad: %v", x)
	}
	for _, y := range earlier {
		equal(t, y.Float32s(), 1, 2)
		y.Assign(Zeros())
	}
	equal(t, x.Float32s(), 7, 7)
}

func TestToAnotherDevice(t *testing.T) {
	x := New([]float32{1, 2}).SetRequiresGrad(true).Realize()
	y := x.To("cpu:1").Square()
	y.Sum().Backward()
	Realize(y, x.Grad())
	equal(t, []string{y.Device(), x.Grad().Device()}, "cpu:1", x.Device())
	equal(t, y.Float32s(), 1, 4)
	equal(t, x.Grad().Float32s(), 2, 4)
	if err := SetDefaultDevice("abacus"); err == nil || Zeros().Device() != x.Device() {
		t.Errorf("SetDefaultDevice of an unknown device: error %v, and the default is now %s", err, Zeros().Device())
	}
}

func TestAllClose(t *testing.T) {
	x := New([]float64{1, 100})
	equal(t, []bool{x.AllClose(x.Add(0.5), 0, 0.5), x.AllClose(x.Add(0.5), 0.1, 0), x.AllClose(math.NaN(), 1, 1)}, true, false, false)
	equal(t, []bool{New(1<<60).AllClose(1<<60+1, 0, 0), New(math.MinInt64).AllClose(math.MaxInt64, 0, 2)}, false, false)
}

// PyTorch has no arithmetic on these types to record.
func TestWideUnsignedIntegers(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		big := New([]uint64{math.MaxUint64, 1 << 63, 5})
		mixed := New([]uint32{math.MaxUint32}).Add(New([]int8{1}))
		equal(t, []DType{mixed.DType(), New([]uint16{1}).Add(New([]int16{1})).DType(), big.Sum().DType()}, Int64, Int32, Uint64)
		equal(t, mixed.Ints(), 1<<32)
		equal(t, big.Gt(uint64(1<<63)).Bools(), true, false, false)
		equal(t, big.Mod(10).Ints(), 5, 8, 5)
		equal(t, big.Shr(62).Ints(), 3, 2, 0)
		equal(t, big.ArgSort(0).Ints(), 2, 1, 0)
		equal(t, New([]uint16{65535, 1}).Add(1).Ints(), 0, 2)
	})
}

func TestCompareWithIntegersOutOfRange(t *testing.T) {
	x := New([]uint64{0, math.MaxUint64})
	equal(t, x.Gt(-1).Bools(), true, true)
	equal(t, x.Eq(-1).Bools(), false, false)
	equal(t, New([]int{math.MaxInt64, -1}).Lt(uint64(1<<63)).Bools(), true, true)
}

func TestGoNumbersNeedNoNewPlan(t *testing.T) {
	x := Ones(1, 4, 2).Realize()
	var before stats.Counts
	for i := range 4 {
		if i == 1 {
			before = stats.Read()
		}
		y := x.Mul(0.1*float64(i)).Clamp(nil, i).LeakyReLU(0.1*float64(i)).PutAt(1, i, x.NarrowAt(1, i, 1))
		Attention(y, y, y, Causal(), KeyLength(i+1)).Realize()
	}
	equal(t, []int64{stats.Read().Plans}, before.Plans)
}

// The op table allows an absolute error, which would hide a formula that loses small results.
func TestAccuracyAtTheExtremes(t *testing.T) {
	var points []float32
	for _, x := range []float32{1e-30, 1e-9, 3e-4, 0.3, 0.9999, 1.0001, 7, 25, 89, 1e10, 1e30} {
		points = append(points, x, -x)
	}
	softplus := func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
	devices.Each(t, func(t *testing.T) {
		x := New(points)
		cases := map[string]struct {
			got  *Tensor
			want func(float64) float64
		}{
			"Expm1": {x.Expm1(), math.Expm1}, "Log1p": {x.Log1p(), math.Log1p}, "Log10": {x.Log10(), math.Log10},
			"Tan": {x.Tan(), math.Tan}, "Asin": {x.Asin(), math.Asin}, "Acos": {x.Acos(), math.Acos},
			"Sinh": {x.Sinh(), math.Sinh}, "Cosh": {x.Cosh(), math.Cosh}, "Asinh": {x.Asinh(), math.Asinh},
			"Acosh": {x.Acosh(), math.Acosh}, "Atanh": {x.Atanh(), math.Atanh}, "Softplus": {x.Softplus(), softplus},
			"Exp2": {x.Exp2(), math.Exp2},
		}
		var all []*Tensor
		for _, c := range cases {
			all = append(all, c.got)
		}
		Realize(all...)
		for name, c := range cases {
			for i, got := range c.got.Float64s() {
				want := float64(float32(c.want(float64(points[i]))))
				if !near(got, want, 0) && !(math.Abs(got-want) <= 1e-6*math.Abs(want)+1e-38) {
					t.Errorf("%s(%v) = %v, want %v", name, points[i], got, want)
				}
			}
		}
	})
}

func TestStdAtAnyScale(t *testing.T) {
	for _, scale := range []float64{1e-35, 1e-25, 1e-13, 1, 1e20, 1e37} {
		x := New([]float64{-scale, 0, scale}).SetRequiresGrad(true)
		x.Std().Backward()
		if std := x.Std().Item(); math.Abs(std/scale-1) > 1e-6 || x.Grad().Sub(New([]float64{-0.5, 0, 0.5})).Abs().Max().Lt(1e-6).Item() != 1 {
			t.Errorf("at a scale of %v the deviation is %v, and its gradient %v", scale, std, x.Grad())
		}
	}
}

func TestExactAtWholePowers(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		for _, dtype := range []DType{Float32, Float64} {
			var twos, tens []float64
			for n := range 100 {
				twos, tens = append(twos, math.Ldexp(1, n-50)), append(tens, math.Pow10(n%20-9))
			}
			n := Arange(100).Cast(dtype)
			equal(t, n.Sub(50).Exp2().Float64s(), twos...)
			equal(t, NewAs(dtype, twos).Log2().Float64s(), n.Sub(50).Float64s()...)
			equal(t, NewAs(dtype, tens).Log10().Float64s(), n.Mod(20).Sub(9).Float64s()...)
		}
	})
}

func TestTry(t *testing.T) {
	var failure *Error
	if err := Try(func() { Zeros(-1) }); !errors.As(err, &failure) {
		t.Errorf("got %v, want an *Error", err)
	}
	must(t, Try(func() {}))
	defer func() { equal(t, []any{recover()}, "other") }()
	_ = Try(func() { panic("other") })
}

package tensor

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

func TestErrorsNameTheCause(t *testing.T) {
	x, labels := Zeros(2, 3), New([]int{0, 1})
	endless := []any{nil}
	endless[0] = endless
	for want, misuse := range map[string]func(){
		"MatMul: shapes (32, 784) and (128, 10) do not align: 784 is not 128":       func() { Zeros(32, 784).MatMul(Zeros(128, 10)) },
		"Add: shapes (2, 3) and (2,) do not broadcast":                              func() { x.Add(labels) },
		"Sum: axis 2 is out of range for shape (2, 3)":                              func() { x.Sum(2) },
		"Softmax: axis -3 is out of range for shape (2, 3)":                         func() { x.Softmax(-3) },
		"Reshape: cannot arrange the 6 elements of shape (2, 3) as (-1, -1)":        func() { x.Reshape(-1, -1) },
		"Mul: tensors are on different devices, cpu:1 and cpu:2":                    func() { x.To("cpu:1").Mul(x.To("cpu:2")) },
		"To: there is no device \"abacus\"":                                         func() { x.To("abacus") },
		"New: ragged slices: axis 1 has 2 elements in one place and 1 in another":   func() { New([][]int{{1, 2}, {3}}) },
		"New: ragged slices: numbers are nested to different depths":                func() { New([]any{1, []int{2}}) },
		"New: slices are nested more than 64 deep":                                  func() { New(endless) },
		"New: needs numbers or bools, not string":                                   func() { New([]string{"1"}) },
		"NewAs: -1 does not fit uint8":                                              func() { NewAs(Uint8, -1) },
		"NewAs: 9223372036854775808 does not fit int64":                             func() { NewAs(Int64, uint64(1<<63)) },
		"Sub: needs a tensor, a number or a bool, not string":                       func() { x.Sub("1") },
		"Cat: a tensor is nil":                                                      func() { Cat(0, x, nil) },
		"Zeros: shape (4294967296, 4294967296) has too many elements":               func() { Zeros(1<<32, 1<<32) },
		"Item: needs one element, not shape (2, 3)":                                 func() { x.Item() },
		"Assign: shape (2,) does not broadcast to (2, 3)":                           func() { x.Assign(labels) },
		"MaxPool2d: Groups does not apply":                                          func() { Zeros(1, 2, 2).MaxPool2d(2, Groups(2)) },
		"Conv2d: an input of shape (1, 3, 5, 5) has 3 channels":                     func() { Zeros(1, 3, 5, 5).Conv2d(Zeros(4, 2, 3, 3), nil) },
		"Pad: Reflect and Fill exclude each other":                                  func() { x.Pad([]int{1, 1}, Reflect(), Fill(1)) },
		"MSELoss: the input has shape (2, 1), but the target (2,)":                  func() { Zeros(2, 1).MSELoss(Zeros(2)) },
		"Index: 3 indices are too many for shape (2, 3)":                            func() { x.Index(0, 0, 0) },
		"Rearrange: \"(a b) c -> a b c\" does not fit shape (2, 3): b needs a size": func() { x.Rearrange("(a b) c -> a b c", nil) },
		"Attention: KeyLength must be from 0 to 2, not 3":                           func() { Attention(x, x, x, KeyLength(3)) },
		"SetRequiresGrad: needs floats, not int64":                                  func() { labels.SetRequiresGrad(true) },
		"Backward: the tensor depends on nothing that requires gradients":           func() { x.Sum().Backward() },
		"Backward: needs one element, not shape (2,)":                               func() { Zeros(2).SetRequiresGrad(true).Backward() },
		"Gradient: tensor 0 does not require gradients":                             func() { Gradient(x.Sum(), x) },
		"SetGrad: the gradient is float32 (3,), but its tensor is float32 (2, 3)":   func() { x.SetGrad(Zeros(3)) },
		"Backward: QR with FullMatrices has no gradient": func() {
			q, _ := Ones(3, 2).SetRequiresGrad(true).QR(FullMatrices())
			q.Sum().Backward()
		},
	} {
		failsWith(t, want, misuse)
	}
}

func failsWith(t *testing.T, want string, fn func()) {
	t.Helper()
	if err := Try(fn); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func TestErrorsAtRealization(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		x := Zeros(2, 3).SetRequiresGrad(true)
		loss := x.CrossEntropy(New([]int{0, 7}))
		for want, bad := range map[string]*Tensor{
			"CrossEntropy: label 7 is out of range for 3 classes":        loss,
			"label 7 is out of range":                                    Gradient(loss, x)[0],
			"Index: index -4 is out of range for axis 1 of shape (2, 3)": x.Index(0, New([]int{-4})),
			"Gather: index 4294967296 is out of range":                   x.Gather(1, New([][]int{{1 << 32}})),
			"FloorDiv: integer division by zero":                         Arange(3).FloorDiv(Arange(3)),
			"PutAt: the start must be from 0 to 2, not -1":               x.PutAt(1, New(-1), Ones(2, 1)),
			"NarrowAt: a slice that ends at 4 does not fit":              x.NarrowAt(1, 2, 2, Length(New(2))),
			"Multinomial: a weight is negative, infinite or NaN":         New([]float32{1, -1}).Multinomial(1, true),
			"Multinomial: too few weights are above zero":                New([]float32{1, 0}).Multinomial(2, false),
			"Bernoulli: a probability is not from 0 to 1":                New(1.5).Bernoulli(),
			"memory": Ones(1 << 40),
		} {
			failsWith(t, want, func() { bad.Realize() })
			equal(t, x.Add(1).Sum().Ints(), 6)
		}
	})
}

// An improviser makes up arguments, most of which do not fit together.
type improviser struct{ *rand.Rand }

func pick[E any](m improviser, from ...E) E { return from[m.IntN(len(from))] }

func (m improviser) integer() int {
	if m.IntN(12) == 0 {
		return pick(m, math.MinInt, math.MaxInt, -100, 1<<60)
	}
	return pick(m, -2, -1, -1, 0, 0, 1, 1, 1, 2, 2, 3, 5)
}

func (m improviser) tensor() *Tensor {
	if m.IntN(40) == 0 {
		return pick(m, nil, new(Tensor), Zeros(2).To("cpu:1"))
	}
	shape := make([]int, m.IntN(5))
	for i := range shape {
		shape[i] = pick(m, 0, 1, 1, 2, 2, 2, 2, 2, 2, 3)
	}
	dtype := pick(m, Float32, Float32, Float32, Int64, Int64, Bool, DType(m.IntN(int(Float64)+1)))
	values := make([]int, graph.Count(shape))
	for i := range values {
		values[i] = m.IntN(2)
	}
	return NewAs(dtype, values).Reshape(shape...).SetRequiresGrad(dtype.IsFloat())
}

func (m improviser) operand() any {
	return pick[any](m, m.tensor(), m.tensor(), m.integer(), m.integer(), 0.5, true, nil, "a", []int{0, 1}, Ellipsis(),
		Slice(m.integer(), m.integer(), cmp.Or(m.integer(), 1)))
}

func (m improviser) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	var x any
	switch v.Interface().(type) {
	case int:
		x = m.integer()
	case float64:
		x = pick(m, 0, 0.5, 1, 2, -1, math.Inf(1), math.NaN())
	case bool:
		x = m.IntN(2) == 0
	case string:
		x = pick(m, "", "cpu", "nearest", "linear", "cubic", "area", "sum", "mean", "amax", "a b -> b a", "... a -> (a ...)", "(a", "ii", "...i,i->...")
	case DType:
		x = DType(m.IntN(int(Float64) + 2))
	case *Tensor:
		x = m.tensor()
	case Option:
		x = pick(m, Option{}, Stride(m.integer()), Padding(m.integer(), m.integer()), Dilation(m.integer()), Groups(m.integer()), CeilMode(),
			Fill(m.operand()), Reflect(), Circular(), Replicate(), Length(m.operand()), KeyLength(m.operand()), Causal(), Mask(m.tensor()),
			Weight(m.tensor()), NoReduction(), AlignCorners(), Antialias(), ExcludeSelf(), FullMatrices())
	case nil:
		x = m.operand()
	}
	if x != nil {
		v.Set(reflect.ValueOf(x))
	} else if t.Kind() == reflect.Slice {
		for range m.IntN(3) {
			v = reflect.Append(v, m.value(t.Elem()))
		}
	}
	return v
}

var misuseRounds = flag.Int("misuse", 60, "how many calls TestMisuseIsAlwaysAnError makes of each op")

// Whatever an op is given, it returns tensors that can be computed and differentiated, or panics with an *Error.
func TestMisuseIsAlwaysAnError(t *testing.T) {
	devices.Use(t, "interp")
	fns := map[string]reflect.Value{}
	for method := range reflect.TypeFor[*Tensor]().Methods() {
		fns[method.Name] = method.Func
	}
	delete(fns, "NewtonSchulz") // it would take all the steps that it is asked for
	for _, fn := range []any{
		New, NewAs, Full, FullLike, Arange, Linspace, Eye, Meshgrid, Cat, Stack, Where, Einsum, Attention, Gradient, VJP,
		RandInt, RandPerm, RandLike, Uniform, KaimingNormal,
	} {
		v := reflect.ValueOf(fn)
		fns[filepath.Base(runtime.FuncForPC(v.Pointer()).Name())] = v
	}
	for name, fn := range fns {
		m := improviser{rand.New(rand.NewPCG(1, uint64(len(name))))}
		for round := range *misuseRounds {
			args := make([]reflect.Value, fn.Type().NumIn())
			for i := range args {
				args[i] = m.value(fn.Type().In(i))
			}
			if crash := callAndCompute(fn, args, round%3 == 0); crash != nil {
				t.Errorf("%s%v: %v", name, describe(args), crash)
				break
			}
		}
	}
}

// callAndCompute returns what a call panics with, if that is not an *Error.
func callAndCompute(fn reflect.Value, args []reflect.Value, compute bool) (crash any) {
	defer func() { crash = recover() }()
	call := fn.Call
	if fn.Type().IsVariadic() {
		call = fn.CallSlice
	}
	_ = Try(func() {
		for _, result := range call(args) {
			y, ok := result.Interface().(*Tensor)
			if !ok || y == nil {
				continue
			}
			checkShape("test", y.Shape())
			results := []*Tensor{y}
			if x, ok := args[0].Interface().(*Tensor); ok && y.RequiresGrad() && x.RequiresGrad() {
				results = append(results, VJP(y, OnesLike(y), x)...)
			}
			if compute && y.Size() < 1000 {
				Realize(results...)
			}
		}
	})
	return nil
}

func describe(args []reflect.Value) (words []string) {
	for _, arg := range args {
		words = append(words, fmt.Sprint(arg.Interface()))
	}
	return words
}

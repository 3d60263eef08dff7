package bridge

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// functions is what can be called besides JIT and the methods of a tensor.
var functions = map[string]any{
	"FromBytes": tensor.FromBytes, "Store": store, "Bundle": newBundle, "Replay": jitted.replay,

	"Arange": tensor.Arange, "Zeros": tensor.Zeros, "FullLike": tensor.FullLike,
	"Seed": tensor.Seed, "RandLike": tensor.RandLike, "RandnLike": tensor.RandnLike,
	"RandInt": tensor.RandInt, "RandPerm": tensor.RandPerm,
	"Attention": tensor.Attention, "Cat": tensor.Cat, "Where": tensor.Where, "Slice": tensor.Slice,
	"Realize": tensor.Realize, "VJP": tensor.VJP,

	"Causal": tensor.Causal, "CeilMode": tensor.CeilMode, "Descending": tensor.Descending, "Dilation": tensor.Dilation,
	"ExcludePadding": tensor.ExcludePadding, "ExcludeSelf": tensor.ExcludeSelf, "Fill": tensor.Fill, "Groups": tensor.Groups,
	"Kernel": tensor.Kernel, "Mask": tensor.Mask, "NoReduction": tensor.NoReduction, "OutputPadding": tensor.OutputPadding, "Padding": tensor.Padding,
	"Reflect": tensor.Reflect, "Replicate": tensor.Replicate, "Scale": tensor.Scale, "Stride": tensor.Stride,

	"AlignCorners": tensor.AlignCorners, "Interpolation": tensor.Interpolation, "MinLength": tensor.MinLength, "Right": tensor.Right, "Weight": tensor.Weight,

	"Adjoint": tensor.Adjoint, "Blank": tensor.Blank, "Eye": tensor.Eye, "FullMatrices": tensor.FullMatrices, "UnitTriangular": tensor.UnitTriangular,
	"Upper": tensor.Upper, "ZeroInfinity": tensor.ZeroInfinity,
}

// methods numbers the methods of a tensor, and dtypes holds the element types, by name.
var methods, dtypes = map[string]int{}, map[string]tensor.DType{}

func init() {
	for i := range tensorType.NumMethod() {
		methods[tensorType.Method(i).Name] = i
	}
	for dtype := tensor.Bool; dtype <= tensor.Float64; dtype++ {
		dtypes[dtype.String()] = dtype
	}
}

// store computes t, and copies its elements to the caller's memory.
func store(data []byte, t *tensor.Tensor) {
	if len(data) != t.Size()*t.DType().Size() {
		fail("Store: %d elements of %v do not take %d bytes", t.Size(), t.DType(), len(data))
	}
	t.AppendBytes(data[:0])
}

// A bundle is tensors under one handle.
type bundle []*tensor.Tensor

func newBundle(ts ...*tensor.Tensor) bundle { return ts }

type jitted func([]*tensor.Tensor) []*tensor.Tensor

func (f jitted) replay(ts ...*tensor.Tensor) []*tensor.Tensor { return f(ts) }

// jit returns a jitted function whose body is the Tracer.
func (s *Server) jit() jitted {
	return jit.New(func(ts []*tensor.Tensor) []*tensor.Tensor {
		handle := s.Tracer(s.reply(reflect.ValueOf(ts)))
		if handle == 0 {
			fail("the traced function failed")
		}
		return s.lookup(handle).(bundle)
	}, jit.Frozen()) // torch.compile has guards of its own
}

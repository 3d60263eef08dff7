package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// WeightNorm makes the layer learn the length of each row of its weight apart from the direction, and returns the layer.
// It takes Dim (0), the axis along which lengths differ; as in PyTorch, -1 gives one length for the whole weight.
//
// Weight becomes nil, and the state has parametrizations.weight.original0 and original1: the lengths and the directions.
// So call it before making the optimizer. It panics if the weight is parametrized already, packed, or has a LoRA adapter.
func (l *Linear) WeightNorm(opts ...Option) *Linear { l.slot().weightNorm(opts); return l }

// WeightNorm is as [Linear.WeightNorm].
func (l *Conv1d) WeightNorm(opts ...Option) *Conv1d { l.slot().weightNorm(opts); return l }

// WeightNorm is as [Linear.WeightNorm].
func (l *Conv2d) WeightNorm(opts ...Option) *Conv2d { l.slot().weightNorm(opts); return l }

// WeightNorm is as [Linear.WeightNorm].
func (l *ConvTranspose1d) WeightNorm(opts ...Option) *ConvTranspose1d {
	l.slot().weightNorm(opts)
	return l
}

// WeightNorm is as [Linear.WeightNorm].
func (l *ConvTranspose2d) WeightNorm(opts ...Option) *ConvTranspose2d {
	l.slot().weightNorm(opts)
	return l
}

// SpectralNorm makes the layer divide its weight by its greatest singular value, and returns the layer. Each Forward in training
// improves the estimate of that by power iteration. It takes PowerIterations (1), Eps (1e-12) and Dim, by default the axis of the outputs.
//
// Weight becomes nil, and the state has parametrizations.weight.original, with the singular vectors 0._u and 0._v beside it.
// It panics as [Linear.WeightNorm] does.
func (l *Linear) SpectralNorm(opts ...Option) *Linear { l.slot().spectralNorm(0, opts); return l }

// SpectralNorm is as [Linear.SpectralNorm].
func (l *Conv1d) SpectralNorm(opts ...Option) *Conv1d { l.slot().spectralNorm(0, opts); return l }

// SpectralNorm is as [Linear.SpectralNorm].
func (l *Conv2d) SpectralNorm(opts ...Option) *Conv2d { l.slot().spectralNorm(0, opts); return l }

// SpectralNorm is as [Linear.SpectralNorm].
func (l *ConvTranspose1d) SpectralNorm(opts ...Option) *ConvTranspose1d {
	l.slot().spectralNorm(1, opts)
	return l
}

// SpectralNorm is as [Linear.SpectralNorm].
func (l *ConvTranspose2d) SpectralNorm(opts ...Option) *ConvTranspose2d {
	l.slot().spectralNorm(1, opts)
	return l
}

// WeightOf returns the weight that a linear or convolutional layer computes with, be it parametrized, packed or plain.
// It takes no step of power iteration, and leaves out a LoRA adapter.
func WeightOf(layer Layer) *tensor.Tensor {
	l, ok := layer.(weighted)
	if !ok {
		panic(tensor.Errorf("WeightOf", "needs a linear or convolutional layer, not a %T", layer))
	}
	if p := *l.slot().parametrization; p != nil {
		return p.weight()
	}
	return quant.Unpack(*l.slot().weight)
}

// RemoveParametrizations gives each layer in model that has a WeightNorm or a SpectralNorm a plain Weight: the one that its next
// Forward would have used. An optimizer goes on training it, unless it was tied to another weight of model, which stays as it is.
// It panics if there is no such layer.
func RemoveParametrizations(model any) {
	slots := slices.Concat(parametrizedSlots[Linear](model), parametrizedSlots[Conv1d](model), parametrizedSlots[Conv2d](model),
		parametrizedSlots[ConvTranspose1d](model), parametrizedSlots[ConvTranspose2d](model))
	if len(slots) == 0 {
		panic(tensor.Errorf("RemoveParametrizations", "no layer of the %T has a WeightNorm or a SpectralNorm", model))
	}
	originals, values := make([]*tensor.Tensor, len(slots)), make([]*tensor.Tensor, len(slots))
	for i, s := range slots {
		originals[i], values[i] = (*s.parametrization).original(), s.forward().Detach()
	}
	tensor.Realize(values...)
	for _, s := range slots {
		*s.parametrization = nil
	}
	held := walk.All[tensor.Tensor](model)
	for i, s := range slots {
		if slices.Contains(held, originals[i]) {
			*s.weight = inRoleOf(originals[i], values[i])
		} else {
			*s.weight, held = originals[i].Assign(values[i]), append(held, originals[i])
		}
	}
	jit.Reset()
}

func parametrizedSlots[L any](model any) (slots []weightSlot) {
	for _, l := range walk.All[L](model) {
		if s := any(l).(weighted).slot(); *s.parametrization != nil {
			slots = append(slots, s)
		}
	}
	return slots
}

func checkNotParametrized(op string, layers []*Linear) {
	if slices.ContainsFunc(layers, func(l *Linear) bool { return l.parametrization != nil }) {
		panic(tensor.Errorf(op, "a Linear layer has a WeightNorm or a SpectralNorm; RemoveParametrizations first"))
	}
}

// A parametrization computes a layer's weight from tensors of its own.
type parametrization interface {
	advance() // before each forward pass
	weight() *tensor.Tensor
	original() *tensor.Tensor // that the layer had as its weight
}

// A weightSlot is the two fields of a layer of which one holds its weight.
type weightSlot struct {
	weight          **tensor.Tensor
	parametrization *parametrization
	adapted         bool
}

type weighted interface{ slot() weightSlot }

func (l *Linear) slot() weightSlot { return weightSlot{&l.Weight, &l.parametrization, l.down != nil} }
func (l *Conv2d) slot() weightSlot { return weightSlot{&l.Weight, &l.parametrization, false} }

func (l *Conv1d) slot() weightSlot          { return (*Conv2d)(l).slot() }
func (l *ConvTranspose1d) slot() weightSlot { return (*Conv2d)(l).slot() }
func (l *ConvTranspose2d) slot() weightSlot { return (*Conv2d)(l).slot() }

// forward returns the weight for a forward pass.
func (s weightSlot) forward() *tensor.Tensor {
	p := *s.parametrization
	if p == nil {
		return *s.weight
	}
	if *s.weight != nil {
		panic(tensor.Errorf("Forward", "a layer with a WeightNorm or a SpectralNorm was given a Weight, which it would not use; RemoveParametrizations first"))
	}
	p.advance()
	return p.weight()
}

// plain returns the weight, if it can be parametrized along an axis.
func (s weightSlot) plain(op string, axis int) *tensor.Tensor {
	switch w := *s.weight; {
	case *s.parametrization != nil:
		panic(tensor.Errorf(op, "the layer has a WeightNorm or a SpectralNorm already; RemoveParametrizations first"))
	case s.adapted:
		panic(tensor.Errorf(op, "the layer has a LoRA adapter; MergeLoRA first"))
	case !w.DType().IsFloat():
		panic(tensor.Errorf(op, "needs a weight of floats, not one that is %v or packed", w.DType()))
	case axis < -w.Rank() || axis >= w.Rank():
		panic(tensor.Errorf(op, "a weight of shape %s has no axis %d", shapeOf(w), axis))
	}
	return *s.weight
}

func (s weightSlot) set(p parametrization) {
	*s.weight, *s.parametrization = nil, p
	jit.Reset()
}

// A weightNorm is the weight g·v/‖v‖.
type weightNorm struct {
	g    *tensor.Tensor `state:"original0"`
	v    *tensor.Tensor `state:"original1"`
	axis int            // that the norm leaves, or -1 for none
}

func (s weightSlot) weightNorm(opts []Option) {
	const op = "WeightNorm"
	p := &weightNorm{axis: setting(accept(op, opts, "Dim"), "Dim", 0)}
	if p.v = s.plain(op, p.axis); p.axis < -1 {
		p.axis += p.v.Rank()
	}
	p.g = inRoleOf(p.v, p.norm().Cast(p.v.DType()))
	s.set(p)
}

func (p *weightNorm) norm() *tensor.Tensor {
	if p.axis == -1 {
		return widen(p.v).Norm(2)
	}
	var others []int
	for axis := range p.v.Rank() {
		if axis != p.axis {
			others = append(others, axis)
		}
	}
	return widen(p.v).NormKeep(2, others...)
}

func (p *weightNorm) weight() *tensor.Tensor {
	return memoized(normKey{"WeightNorm", 0, p.axis}, func() *tensor.Tensor {
		return widen(p.v).Mul(widen(p.g).Div(p.norm())).Cast(p.v.DType())
	}, p.g, p.v)
}

func (p *weightNorm) advance()                 {}
func (p *weightNorm) original() *tensor.Tensor { return p.v }

// A spectralNorm is the weight w/σ, where σ = uᵀ·w·v estimates the greatest singular value of w as a matrix.
type spectralNorm struct {
	w *tensor.Tensor `state:"original"`
	u *tensor.Tensor `state:"0._u"`
	v *tensor.Tensor `state:"0._v"`

	axis       int // of the matrix's rows
	iterations int
	eps        float64
	mode       Mode
}

// firstIterations bring the random vectors of a new spectralNorm near the singular ones.
const firstIterations = 15

func (s weightSlot) spectralNorm(outputs int, opts []Option) {
	const op = "SpectralNorm"
	given := accept(op, opts, "Dim", "PowerIterations", "Eps")
	p := &spectralNorm{axis: setting(given, "Dim", outputs), iterations: setting(given, "PowerIterations", 1), eps: setting(given, "Eps", 1e-12)}
	if p.iterations < 1 {
		panic(tensor.Errorf(op, "needs 1 power iteration or more, not %d", p.iterations))
	}
	p.w = s.plain(op, p.axis)
	p.v = tensor.Randn(p.matrix().Dim(1)).Cast(p.w.DType()).To(p.w.Device())
	p.u, p.v = p.iterate(firstIterations)
	s.set(p)
}

func (p *spectralNorm) matrix() *tensor.Tensor { return widen(p.w).MoveAxis(p.axis, 0).Flatten(1) }

// iterate returns u and v after some steps of power iteration.
func (p *spectralNorm) iterate(steps int) (u, v *tensor.Tensor) {
	unit := func(x *tensor.Tensor) *tensor.Tensor { return x.Div(x.Norm(2).Maximum(p.eps)) }
	m, v := p.matrix().Detach(), widen(p.v)
	for range steps {
		u = unit(m.Mul(v).Sum(1))
		v = unit(m.Mul(u.Unsqueeze(1)).Sum(0))
	}
	return u.Cast(p.w.DType()), v.Cast(p.w.DType())
}

func (p *spectralNorm) advance() {
	if p.mode.Training() {
		u, v := p.iterate(p.iterations)
		p.u.Assign(u)
		p.v.Assign(v)
	}
}

func (p *spectralNorm) weight() *tensor.Tensor {
	return memoized(normKey{"SpectralNorm", 0, p.axis}, func() *tensor.Tensor {
		sigma := p.matrix().Mul(p.v).Sum(1).Mul(p.u).Sum()
		return widen(p.w).Div(sigma).Cast(p.w.DType())
	}, p.w, p.u, p.v)
}

func (p *spectralNorm) original() *tensor.Tensor { return p.w }

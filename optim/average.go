package optim

import (
	"math"
	"slices"
	"strconv"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An AveragedModel keeps an average of the weights that a model has had. It is a model itself: nn.Eval, nn.To and package state
// work on it. A Float16 or BFloat16 weight is averaged in a Float32 master copy, where small steps do not round away.
type AveragedModel struct {
	// Module is a frozen copy of the model, of the same type, that holds the average. An nn.Func in it panics if it has captured
	// a layer of the model, as nn.Clone says. For such a model, set Module to a newly built one before the first update.
	Module any

	count   *tensor.Tensor            `state:"n_averaged"`
	masters map[string]*tensor.Tensor `state:"master_weight"`
	how     averageSettings
}

type averageSettings struct {
	exponential, useBuffers bool
	decay                   float64
}

// EMA makes an AveragedModel exponential: each update keeps a share of the average, from 0 to 1 (0.999 is usual).
func EMA(decay float64) Option {
	share := number("EMA", decay, 0, math.Nextafter(1, 2), func(s *settings) *float64 { return &s.average.decay })
	return Option{name: "EMA", apply: func(s *settings) { share.apply(s); s.average.exponential = true }}
}

// UseBuffers makes an AveragedModel average floating-point buffers, such as a batch norm's statistics, in place of copying them.
func UseBuffers() Option {
	return Option{name: "UseBuffers", apply: func(s *settings) { s.average.useBuffers = true }}
}

// NewAveragedModel returns an average in which all updates count alike, as in stochastic weight averaging.
// It takes EMA and UseBuffers. Without UseBuffers, call nn.UpdateBN on it before it is used.
func NewAveragedModel(model any, opts ...Option) *AveragedModel {
	const op = "NewAveragedModel"
	a := &AveragedModel{masters: map[string]*tensor.Tensor{}, how: configure(op, settings{}, opts, "EMA", "UseBuffers").average}
	held := followed(model)
	if !slices.ContainsFunc(held, func(h walk.Found[tensor.Tensor]) bool { return a.how.averages(h.Value) }) {
		panic(tensor.Errorf(op, "the %T holds no parameters to average", model))
	}
	a.Module, a.count = nn.Clone(model), scalar(0, tensor.Int64, held[0].Value.Device())
	nn.Freeze(a.Module)
	for _, h := range held {
		if t := h.Value; a.how.averages(t) && t.DType() < tensor.Float32 {
			a.masters[h.Name] = tensor.FromFunc(tensor.Float32, t.Device(), nil, t.Shape()...).Reshard(t.Sharding())
		}
	}
	return a
}

// Forward is that of Module. It panics if that is no nn.Layer.
func (a *AveragedModel) Forward(x *tensor.Tensor) *tensor.Tensor {
	layer, ok := a.Module.(nn.Layer)
	if !ok {
		panic(tensor.Errorf("Forward", "the model has no Forward from a tensor to a tensor; assert the type of Module, and call that"))
	}
	return layer.Forward(x)
}

// UpdateParameters takes the present weights of model into the average, which the first call sets to them. It copies the buffers.
// It works inside a jitted function too. It panics, and changes nothing, if model does not have the names and shapes of Module.
func (a *AveragedModel) UpdateParameters(model any) {
	const op = "UpdateParameters"
	own, given := followed(a.Module), followed(model)
	checkAlike(op, own, given)
	targets, values := []*tensor.Tensor{a.count}, []*tensor.Tensor{a.count.Add(1)}
	for i, h := range own {
		t, master := h.Value, a.masters[h.Name]
		next := given[i].Value.Detach().To(t.Device())
		if a.how.averages(given[i].Value) {
			next = a.how.next(t, master, next, a.count)
		}
		targets, values = append(targets, t), append(values, next.Cast(t.DType()))
		if master != nil {
			targets, values = append(targets, master), append(values, next.Cast(master.DType()).To(master.Device()))
		}
	}
	tensor.Update(op, nil, targets, func() []*tensor.Tensor { return values })
}

func (s averageSettings) averages(t *tensor.Tensor) bool {
	return t.DType().IsFloat() && (s.useBuffers || t.IsParameter())
}

// next returns what an average of count values becomes with one more, in at least Float32. master may be nil.
func (s averageSettings) next(average, master, value, count *tensor.Tensor) *tensor.Tensor {
	return tensor.Memoize(s, func() []*tensor.Tensor {
		old, count := widen(average.Detach()), count.To(average.Device())
		if master != nil { // which counts only where it rounds to the average, since that may have been assigned or loaded
			master := master.To(old.Device())
			old = tensor.Where(master.Cast(average.DType()).Eq(old), master, old)
		}
		var share any = 1 - s.decay
		if !s.exponential {
			share = count.Add(1).Cast(old.DType()).Reciprocal()
		}
		value := value.Cast(old.DType())
		// Equal infinities, as in a mask, have no difference to take a share of.
		return []*tensor.Tensor{tensor.Where(count.Eq(0).Or(old.Eq(value)), value, old.Lerp(value, share))}
	}, average, master, value, count)[0]
}

// followed lists, each once, the tensors of a model's state dict and the parameters that are hidden from that.
func followed(model any) (held []walk.Found[tensor.Tensor]) {
	seen := map[*tensor.Tensor]bool{}
	for _, h := range walk.Find[tensor.Tensor](model) {
		if !seen[h.Value] {
			held, seen[h.Value] = append(held, h), true
		}
	}
	for _, t := range walk.All[tensor.Tensor](model) {
		if !seen[t] && t.IsParameter() && t.DType().IsFloat() {
			held = append(held, walk.Found[tensor.Tensor]{Name: "unnamed." + strconv.Itoa(len(held)), Value: t})
		}
	}
	return held
}

func checkAlike(op string, own, given []walk.Found[tensor.Tensor]) {
	for i := range min(len(own), len(given)) {
		switch a, b := own[i], given[i]; {
		case a.Name != b.Name || !slices.Equal(a.Value.Shape(), b.Value.Shape()):
			panic(tensor.Errorf(op, "the model has %q of shape %s where the average has %q of shape %s",
				b.Name, tensor.Shape(b.Value.Shape()), a.Name, tensor.Shape(a.Value.Shape())))
		case a.Value == b.Value:
			panic(tensor.Errorf(op, "%q is one tensor in the model and in the average; pass the model that is being trained", a.Name))
		}
	}
	if len(own) != len(given) {
		panic(tensor.Errorf(op, "the model has %d tensors, but the average has %d", len(given), len(own)))
	}
}

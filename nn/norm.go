package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// BatchNorm normalises each channel of (batch, channels, ...): in training by the statistics of the batch,
// and in evaluation by their running means. Weight and Bias may be nil.
type BatchNorm struct {
	Weight, Bias, RunningMean, RunningVar, NumBatchesTracked *tensor.Tensor

	mode       Mode
	cumulative tensor.Switch // all batches count alike: see UpdateBN
	opts       options
	hooks      Hooks
}

// NewBatchNorm returns a BatchNorm. It takes Eps (1e-5), Momentum (0.1), NoAffine and NoBias.
func NewBatchNorm(channels int, opts ...Option) *BatchNorm {
	l := &BatchNorm{}
	l.Weight, l.Bias, l.opts = newNorm("NewBatchNorm", channels, opts, "Momentum", "NoAffine", "NoBias")
	l.RunningMean, l.RunningVar = filled(0, channels), filled(1, channels)
	l.NumBatchesTracked = tensor.New(0)
	return l
}

// Forward normalises x. In training, the running statistics take in the batch, even if the result is never used.
func (l *BatchNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *BatchNorm) forward(x *tensor.Tensor) *tensor.Tensor {
	checkChannels("BatchNorm", x, l.RunningMean.Size(), l.RunningMean)
	if !l.mode.Training() || x.Size() == 0 { // a rank may get no samples, which have no statistics
		return x.BatchNorm(l.RunningMean, l.RunningVar, l.Weight, l.Bias, l.opts.eps())
	}
	count := x.Size() / x.Dim(1)
	if count < 2 {
		panic(tensor.Errorf("BatchNorm", "training needs more than one value a channel, but the input is %s", shapeOf(x)))
	}
	parts := tensor.Memoize(normKey{"BatchNorm", l.opts.eps(), 0}, func() []*tensor.Tensor {
		y, mean, variance := widen(x).Standardize(l.opts.eps(), append(spatialAxes(x), 0)...)
		return []*tensor.Tensor{scaleAndShift(y, perChannel(l.Weight, x), perChannel(l.Bias, x), x), mean.Detach(), variance.Detach()}
	}, x, l.Weight, l.Bias)
	y, mean, variance := parts[0], parts[1], parts[2]

	momentum, unbiased := setting(l.opts, "Momentum", 0.1), float64(count)/float64(count-1)
	updateMean, updateVar := towards(mean, momentum, 1), towards(variance, momentum, unbiased)
	if l.cumulative.On() {
		batches := l.NumBatchesTracked.Add(1)
		updateMean, updateVar = meanWith(mean, batches, 1), meanWith(variance, batches, unbiased)
	}
	y = y.WithUpdate(l.RunningMean, updateMean).WithUpdate(l.RunningVar, updateVar)
	if l.NumBatchesTracked != nil {
		y = y.WithUpdate(l.NumBatchesTracked, func(old *tensor.Tensor) *tensor.Tensor { return old.Add(1) })
	}
	return y
}

// towards returns the update that moves a running statistic towards factor times that of a batch.
func towards(statistic *tensor.Tensor, momentum, factor float64) func(*tensor.Tensor) *tensor.Tensor {
	type average struct{ momentum, factor float64 }
	return func(old *tensor.Tensor) *tensor.Tensor {
		return memoized(average{momentum, factor}, func() *tensor.Tensor {
			step := statistic.Reshape(old.Shape()...).To(old.Device()).Mul(momentum * factor)
			return widen(old).Mul(1 - momentum).Add(step).Cast(old.DType())
		}, old, statistic)
	}
}

// LayerNorm normalises the last axis. Weight and Bias may be nil.
type LayerNorm struct {
	Weight, Bias *tensor.Tensor
	dim          int // 0 in a literal
	opts         options
	hooks        Hooks
}

// NewLayerNorm returns a LayerNorm for a last axis of dim. It takes Eps (1e-5), NoAffine and NoBias.
func NewLayerNorm(dim int, opts ...Option) *LayerNorm {
	l := &LayerNorm{dim: dim}
	l.Weight, l.Bias, l.opts = newNorm("NewLayerNorm", dim, opts, "NoAffine", "NoBias")
	return l
}

// Forward normalises x.
func (l *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *LayerNorm) forward(x *tensor.Tensor) *tensor.Tensor {
	eps := l.opts.eps()
	return memoized(normKey{"LayerNorm", eps, l.dim}, func() *tensor.Tensor {
		checkFeatures("LayerNorm", x, l.dim, l.Weight)
		return scaleAndShift(widen(x).LayerNorm(eps), l.Weight, l.Bias, x)
	}, x, l.Weight, l.Bias)
}

// RMSNorm divides the last axis by its root mean square. Weight may be nil.
type RMSNorm struct {
	Weight *tensor.Tensor
	dim    int // 0 in a literal
	opts   options
	hooks  Hooks
}

// NewRMSNorm returns an RMSNorm for a last axis of dim. It takes NoAffine and Eps, which is by default
// the machine epsilon of Float64 for that type, and of Float32 for the others.
func NewRMSNorm(dim int, opts ...Option) *RMSNorm {
	l := &RMSNorm{dim: dim}
	l.Weight, _, l.opts = newNorm("NewRMSNorm", dim, opts, "NoAffine")
	return l
}

// Forward normalises x.
func (l *RMSNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *RMSNorm) forward(x *tensor.Tensor) *tensor.Tensor {
	eps := 0x1p-23
	if x.DType() == tensor.Float64 {
		eps = 0x1p-52
	}
	eps = setting(l.opts, "Eps", eps)
	return memoized(normKey{"RMSNorm", eps, l.dim}, func() *tensor.Tensor {
		checkFeatures("RMSNorm", x, l.dim, l.Weight)
		return scaleAndShift(widen(x).RMSNorm(eps), l.Weight, nil, x)
	}, x, l.Weight)
}

// GroupNorm normalises each group of channels of each sample of (batch, channels, ...). Weight and Bias may be nil.
type GroupNorm struct {
	Weight, Bias     *tensor.Tensor
	groups, channels int
	opts             options
	hooks            Hooks
}

// NewGroupNorm returns a GroupNorm. It takes Eps (1e-5), NoAffine and NoBias.
func NewGroupNorm(groups, channels int, opts ...Option) *GroupNorm {
	if groups < 1 || channels%groups != 0 {
		panic(tensor.Errorf("NewGroupNorm", "%d groups do not divide %d channels", groups, channels))
	}
	l := &GroupNorm{groups: groups, channels: channels}
	l.Weight, l.Bias, l.opts = newNorm("NewGroupNorm", channels, opts, "NoAffine", "NoBias")
	return l
}

// Forward normalises x.
func (l *GroupNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *GroupNorm) forward(x *tensor.Tensor) *tensor.Tensor { return l.normalize("GroupNorm", x) }

func (l *GroupNorm) normalize(op string, x *tensor.Tensor) *tensor.Tensor {
	checkChannels(op, x, l.channels, l.Weight)
	grouped := x.Unflatten(1, l.groups, l.channels/l.groups)
	y, _, _ := widen(grouped).Standardize(l.opts.eps(), spatialAxes(grouped)...)
	return scaleAndShift(y.Reshape(x.Shape()...), perChannel(l.Weight, x), perChannel(l.Bias, x), x)
}

// InstanceNorm normalises each channel of each sample of (batch, channels, ...). It keeps no running statistics.
// Weight and Bias may be nil.
type InstanceNorm struct {
	Weight, Bias     *tensor.Tensor
	groups, channels int // as in a GroupNorm
	opts             options
	hooks            Hooks
}

// NewInstanceNorm returns an InstanceNorm. It takes Eps (1e-5), and Affine, without which Weight and Bias are nil.
func NewInstanceNorm(channels int, opts ...Option) *InstanceNorm {
	l := &InstanceNorm{groups: channels, channels: channels}
	if l.Weight, l.Bias, l.opts = newNorm("NewInstanceNorm", channels, opts, "Affine"); !l.opts.has("Affine") {
		l.Weight, l.Bias = nil, nil
	}
	return l
}

// Forward normalises x.
func (l *InstanceNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *InstanceNorm) forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() < 3 || tensor.Shape(x.Shape()[2:]).Size() == 1 {
		panic(tensor.Errorf("InstanceNorm", "needs (batch, channels) and more than one value a channel, not %s", shapeOf(x)))
	}
	return (*GroupNorm)(l).normalize("InstanceNorm", x)
}

// A normKey is all that a norm depends on besides tensors.
type normKey struct {
	name string
	eps  float64
	dim  int
}

func newNorm(op string, size int, opts []Option, allowed ...string) (weight, bias *tensor.Tensor, o options) {
	checkSizes(op, size)
	if o = accept(op, opts, append(allowed, "Eps")...); !o.has("NoAffine") {
		if weight = constant(1, size); !o.has("NoBias") {
			bias = constant(0, size)
		}
	}
	return weight, bias, o
}

func (o options) eps() float64 { return setting(o, "Eps", 1e-5) }

func checkChannels(op string, x *tensor.Tensor, channels int, weight *tensor.Tensor) {
	if x.Rank() < 2 || x.Dim(1) != channels {
		panic(tensor.Errorf(op, "an input of shape %s does not have %d channels on axis 1", shapeOf(x), channels))
	}
	checkNormInput(op, x, weight)
}

func checkFeatures(op string, x *tensor.Tensor, dim int, weight *tensor.Tensor) {
	if weight != nil {
		dim = weight.Dim(-1)
	}
	if dim != 0 && (x.Rank() == 0 || x.Dim(-1) != dim) {
		panic(tensor.Errorf(op, "an input of shape %s does not have %d features on its last axis", shapeOf(x), dim))
	}
	checkNormInput(op, x, weight)
}

func checkNormInput(op string, x, weight *tensor.Tensor) {
	if !x.DType().IsFloat() {
		panic(tensor.Errorf(op, "needs floats, not %v", x.DType()))
	}
	if weight != nil && weight.Device() != x.Device() {
		panic(tensor.Errorf(op, "the input is on %s, but the layer is on %s", x.Device(), weight.Device()))
	}
}

// widen returns a float in at least 32 bits, in which a normalisation is computed.
func widen(x *tensor.Tensor) *tensor.Tensor { return x.Cast(max(x.DType(), tensor.Float32)) }

// spatialAxes returns the axes of x after the batch and the channels.
func spatialAxes(x *tensor.Tensor) (axes []int) {
	for axis := 2; axis < x.Rank(); axis++ {
		axes = append(axes, axis)
	}
	return axes
}

// perChannel shapes a vector, unless it is nil, to broadcast along axis 1 of x.
func perChannel(v, x *tensor.Tensor) *tensor.Tensor {
	if v == nil {
		return nil
	}
	return v.Reshape(append([]int{x.Dim(1)}, slices.Repeat([]int{1}, x.Rank()-2)...)...)
}

// scaleAndShift returns y*weight + bias, without those that are nil, in the type of the input.
func scaleAndShift(y, weight, bias, input *tensor.Tensor) *tensor.Tensor {
	if weight != nil {
		y = y.Mul(weight)
	}
	if bias != nil {
		y = y.Add(bias)
	}
	return y.Cast(input.DType())
}

package loading

import (
	"strings"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// BuildFloat32 is [Build] for a model whose weights become Float32 whatever its file holds.
func BuildFloat32[M any](name string, construct func() *M, weights state.Dict) (*M, error) {
	model, err := Build(name, construct, weights)
	if err == nil {
		nn.Cast(model, tensor.Float32)
	}
	return model, err
}

// Outputs returns how many outputs a checkpoint's layer has, or 0 if it has no such layer.
func Outputs(weights state.Dict, layer string) int {
	if w := weights[layer+".weight"]; w != nil && w.Rank() > 0 {
		return w.Dim(0)
	}
	return 0
}

// Classifier returns a new last layer on the device of a model, or nil for no classes.
func Classifier(model any, features, classes int) *nn.Linear {
	if classes == 0 {
		return nil
	}
	head := nn.NewLinear(features, classes)
	for _, weight := range state.Of(model) {
		nn.To(head, weight.Device())
		break
	}
	return head
}

// Classify applies a last layer. If that is nil, it returns the features, as timm does.
func Classify(head *nn.Linear, features *tensor.Tensor) *tensor.Tensor {
	if head == nil {
		return Widened(features)
	}
	return Widened(head.Forward(Trainable(features, head)))
}

// Under gives the weights of a network of transformers the prefix that they have in a classifier, if they were saved without one.
func Under(prefix string) state.Option {
	return state.Rename(func(name string) string {
		if strings.HasPrefix(name, "classifier.") {
			return name
		}
		return prefix + strings.TrimPrefix(name, prefix)
	})
}

// Filled returns a trainable tensor of one value.
func Filled(value float64, shape ...int) *tensor.Tensor {
	return tensor.Zeros(shape...).Add(value).Detach().SetRequiresGrad(true)
}

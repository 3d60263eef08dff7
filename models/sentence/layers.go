package sentence

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Dense is Activation(Linear(x)), to which x may be added.
type Dense struct {
	Linear     *nn.Linear
	Activation string     // a class of torch.nn, as [Activation] takes it
	AddInput   bool       // a residual connection
	Residual   *nn.Linear // what x goes through for that, if the widths differ
}

// Forward maps (texts, in) to (texts, out). It panics if the activation is not known.
func (d *Dense) Forward(x *tensor.Tensor) *tensor.Tensor {
	activation, err := Activation(d.Activation)
	if err != nil {
		panic(tensor.Errorf("Dense", "%v", err))
	}
	switch y := activation(d.Linear.Forward(x)); {
	case !d.AddInput:
		return y
	case d.Residual == nil:
		return y.Add(x)
	default:
		return y.Add(d.Residual.Forward(x))
	}
}

var activations = map[string]nn.Func{
	"Identity": func(x *tensor.Tensor) *tensor.Tensor { return x }, "Tanh": (*tensor.Tensor).Tanh, "Sigmoid": (*tensor.Tensor).Sigmoid,
	"ReLU": (*tensor.Tensor).ReLU, "GELU": (*tensor.Tensor).GELU, "SiLU": (*tensor.Tensor).SiLU, "Mish": (*tensor.Tensor).Mish,
	"Softplus": (*tensor.Tensor).Softplus, "LeakyReLU": func(x *tensor.Tensor) *tensor.Tensor { return x.LeakyReLU(0.01) },
}

// Activation returns the function of a class, such as "torch.nn.Tanh" or "torch.nn.modules.linear.Identity".
func Activation(class string) (nn.Func, error) {
	if f := activations[strings.TrimPrefix(path.Ext(class), ".")]; f != nil && strings.HasPrefix(class, "torch.nn.") {
		return f, nil
	}
	return nil, fmt.Errorf("the activation %q is not supported; these of torch.nn are: %s", class, strings.Join(slices.Sorted(maps.Keys(activations)), ", "))
}

type denseFile struct {
	In         int    `json:"in_features"`
	Out        int    `json:"out_features"`
	Bias       bool   `json:"bias"`
	Activation string `json:"activation_function"`
	AddInput   bool   `json:"use_residual"`
	Output     string `json:"module_output_name"`
}

var denseKeys = keys.Table{Only: map[string]string{"module_input_name": `"sentence_embedding"`}}

// readDense reads one whose result goes by the name output.
func readDense(r *hub.Repo, output string) (nn.Layer, error) {
	f := denseFile{Bias: true, Activation: "torch.nn.Tanh", Output: vector}
	file, err := keys.Read(r, "config.json")
	if err := cmp.Or(err, file.Decode(&f, denseKeys)); err != nil {
		return nil, err
	}
	if _, err := Activation(f.Activation); err != nil {
		return nil, file.Errorf("%w", err)
	}
	if f.Output != output {
		return nil, file.Errorf("module_output_name is %q, and only %q is supported here", f.Output, output)
	}
	return withWeights(r, func() *Dense {
		d := &Dense{Linear: loading.Linear(f.In, f.Out, 0.02, f.Bias), Activation: f.Activation, AddInput: f.AddInput}
		if f.AddInput && f.In != f.Out {
			d.Residual = loading.Linear(f.In, f.Out, 0.02, false)
		}
		return d
	})
}

// A LayerNorm is an nn.LayerNorm, under the name that it has in its file.
type LayerNorm struct{ Norm *nn.LayerNorm }

// Forward normalises (texts, width).
func (l *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.Norm.Forward(x) }

type layerNormFile struct {
	Width int `json:"dimension"`
}

func readLayerNorm(r *hub.Repo) (nn.Layer, error) {
	var f layerNormFile
	file, err := keys.Read(r, "config.json")
	if err := cmp.Or(err, file.Decode(&f)); err != nil {
		return nil, err
	}
	return withWeights(r, func() *LayerNorm { return &LayerNorm{nn.NewLayerNorm(f.Width)} })
}

func withWeights[L any](r *hub.Repo, construct func() *L) (*L, error) {
	f, err := r.Weights()
	if err != nil {
		return nil, err
	}
	return loading.Build(r.String(), construct, f.Tensors)
}

// A dropout remembers its rate, to be saved.
type dropout struct {
	*nn.Dropout `json:"-"`
	Rate        float64 `json:"dropout"`
}

func readDropout(r *hub.Repo) (nn.Layer, error) {
	d := &dropout{Rate: 0.2}
	file, err := keys.Read(r, "config.json")
	if err := cmp.Or(err, file.Decode(d)); err != nil {
		return nil, err
	}
	return loading.Build(r.String(), func() *dropout { d.Dropout = nn.NewDropout(d.Rate); return d }, nil)
}

// A normalize is a Normalize that is not the last module.
type normalize struct{}

func (normalize) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Normalize(2, 1) }

var normalizeKeys = keys.Table{Only: map[string]string{"module_input_name": `"sentence_embedding"`, "module_output_name": `"sentence_embedding"`}}

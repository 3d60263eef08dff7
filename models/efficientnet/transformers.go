package efficientnet

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
)

// A configFile is a config.json of transformers.
type configFile interface {
	// model panics if the file makes no sense.
	model(classes int) *Model
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle: "image_size hidden_dim num_hidden_layers semantic_loss_ignore_index pooling", // hidden_dim must be the head's width, and only an error reads pooling
	Only: map[string]string{"pooling_type": `"mean"`, "output_stride": "32", "first_layer_is_expansion": "true"},
}}

func readTransformers(r *hub.Repo, config keys.File, architecture string, file configFile) (*Model, error) {
	if err := config.Decode(file, configKeys...); err != nil {
		return nil, err
	}
	f, err := r.Weights(loading.Under(architecture + "."))
	if err != nil {
		return nil, err
	}
	return loading.BuildFloat32(r.String(), func() *Model { return file.model(loading.Outputs(f.Tensors, "classifier")) }, f.Tensors)
}

// flat returns a model whose blocks are not grouped in stages.
func flat(c Config, all []BlockConfig) *Model {
	c.Stages = [][]BlockConfig{all}
	m := New(c)
	m.Blocks = m.Blocks[0].(nn.Sequential)
	return m
}

type efficientNetFile struct {
	Channels    int     `json:"num_channels"`
	Width       float64 `json:"width_coefficient"`
	Depth       float64 `json:"depth_coefficient"`
	Step        int     `json:"depth_divisor"`
	Kernels     []int   `json:"kernel_sizes"`
	In          []int   `json:"in_channels"`
	Out         []int   `json:"out_channels"`
	Centred     []int   `json:"depthwise_padding"` // the numbers of blocks
	Strides     []int   `json:"strides"`
	Repeats     []int   `json:"num_block_repeats"`
	Expansions  []int   `json:"expand_ratios"`
	Squeeze     float64 `json:"squeeze_expansion_ratio"`
	Activation  string  `json:"hidden_act"`
	Eps         float64 `json:"batch_norm_eps"`
	Momentum    float64 `json:"batch_norm_momentum"`
	Dropout     float64 `json:"dropout_rate"`
	DropConnect float64 `json:"drop_connect_rate"`
}

func defaultEfficientNet() *efficientNetFile {
	return &efficientNetFile{
		Channels: 3, Width: 2, Depth: 3.1, Step: 8, Squeeze: 0.25, Activation: "swish", Eps: 1e-3, Momentum: 0.99, Dropout: 0.5, DropConnect: 0.2,
		Kernels: []int{3, 3, 5, 3, 5, 5, 3}, In: []int{32, 16, 24, 40, 80, 112, 192}, Out: []int{16, 24, 40, 80, 112, 192, 320},
		Strides: []int{1, 2, 2, 2, 1, 2, 1}, Repeats: []int{1, 2, 2, 3, 3, 4, 1}, Expansions: []int{1, 6, 6, 6, 6, 6, 6},
	}
}

func (f *efficientNetFile) widened(channels int) int {
	return multiple(float64(channels)*f.Width, f.Step, f.Step)
}

func (f *efficientNetFile) blocks() (all []BlockConfig) {
	stages := min(len(f.Kernels), len(f.Out), len(f.Strides), len(f.Repeats), len(f.Expansions))
	loading.Require(0 < len(f.In) && len(f.In) <= stages && slices.Max(f.Repeats) <= maxFactor, "its lists do not describe %d stages", len(f.In))
	for i := range f.In {
		in, b := f.widened(f.In[i]), BlockConfig{Expand: min(f.Expansions[i]-1, 1), Depthwise: f.Kernels[i], Out: f.widened(f.Out[i]), Stride: f.Strides[i], Activation: f.Activation}
		for range int(math.Ceil(f.Depth * float64(f.Repeats[i]))) {
			b.Hidden, b.Squeezed, b.Padding = in*f.Expansions[i], max(1, int(float64(in)*f.Squeeze)), Late
			if slices.Contains(f.Centred, len(all)) {
				b.Padding = Centred
			}
			all = append(all, b)
			in, b.Stride, b.Residual = b.Out, 1, true
		}
	}
	return all
}

func (f *efficientNetFile) model(classes int) *Model {
	loading.Require(isFactor(f.Width) && isFactor(f.Depth) && f.Step > 0, "the coefficients %v and %v, or the divisor %d, are out of range", f.Width, f.Depth, f.Step)
	c, all := Config{Channels: f.Channels, Classes: classes, Eps: loading.Eps(f.Eps), Momentum: f.Momentum, Dropout: f.Dropout, DropPath: f.DropConnect}, f.blocks()
	c.Stem = BlockConfig{Hidden: f.widened(32), Expand: 3, Stride: 2, Padding: Late, Activation: f.Activation}
	c.Head = BlockConfig{Hidden: f.widened(1280), Expand: 1, Activation: f.Activation}
	m := flat(c, all)
	m.Names = blocks.Names{"Stem": "efficientnet.embeddings", "Blocks": "efficientnet.encoder.blocks", "Head": "efficientnet.encoder"}
	m.Stem.Names = blocks.Names{"Expand": "convolution", "ExpandNorm": "batchnorm"}
	m.Head.Names = blocks.Names{"Hooks": "-", "Expand": "top_conv", "ExpandNorm": "top_bn"}
	for i, layer := range m.Blocks {
		b := layer.(*Block)
		b.SE.(*SqueezeExcite).Names = blocks.Names{"Reduce": "reduce", "Expand": "expand"}
		b.Names = blocks.Names{
			"Expand": "expansion.expand_conv", "ExpandNorm": "expansion.expand_bn",
			"Depthwise": "depthwise_conv.depthwise_conv", "DepthwiseNorm": "depthwise_conv.depthwise_norm", "SE": "squeeze_excite",
			"Project": "projection.project_conv", "ProjectNorm": "projection.project_bn", "DropPath": "projection.dropout",
		}
		if path, has := b.DropPath.(*blocks.DropPath); has { // transformers drops elements, not images
			b.DropPath = nn.NewDropout(path.Rate)
		}
		if b.Expand != nil { // and gives this norm the usual momentum
			b.ExpandNorm = nn.NewBatchNorm(all[i].Hidden, nn.Eps(c.Eps))
		}
	}
	return m
}

type mobileNetFile struct {
	Channels   int     `json:"num_channels"`
	Width      float64 `json:"depth_multiplier"`
	Step       int     `json:"depth_divisible_by"`
	Least      int     `json:"min_depth"`
	Expansion  float64 `json:"expand_ratio"`
	WideHead   bool    `json:"finegrained_output"`
	Activation string  `json:"hidden_act"`
	Same       bool    `json:"tf_padding"`
	Dropout    float64 `json:"classifier_dropout_prob"`
	Eps        float64 `json:"layer_norm_eps"`
}

func defaultMobileNet() *mobileNetFile {
	return &mobileNetFile{Channels: 3, Width: 1, Step: 8, Least: 8, Expansion: 6, WideHead: true, Activation: "relu6", Same: true, Dropout: 0.8, Eps: 1e-3}
}

func (f *mobileNetFile) times(channels int, factor float64) int {
	return multiple(math.RoundToEven(float64(channels)*factor), f.Step, f.Least)
}

func (f *mobileNetFile) model(classes int) *Model {
	loading.Require(isFactor(f.Width) && isFactor(f.Expansion) && f.Step > 0, "the factors %v and %v, or the divisor %d, are out of range", f.Width, f.Expansion, f.Step)
	b := BlockConfig{Hidden: f.times(32, f.Width), Expand: 3, Depthwise: 3, Out: f.times(16, f.Width), Stride: 2, Activation: f.Activation}
	if f.Same {
		b.Padding = Same
	}
	c := Config{Channels: f.Channels, Stem: b, Classes: classes, Eps: loading.Eps(f.Eps), Momentum: 0.997, Dropout: f.Dropout}
	if c.Head = (BlockConfig{Hidden: f.times(1280, f.Width), Expand: 1, Activation: f.Activation}); f.WideHead && f.Width < 1 {
		c.Head.Hidden = 1280
	}
	var all []BlockConfig
	for _, r := range slices.Concat(mobileNetV2.stages[1:]...) { // the stem has the first stage in it
		for range r.repeats {
			in := b.Out
			b.Hidden, b.Expand, b.Out, b.Stride, r.stride = f.times(in, f.Expansion), 1, f.times(r.out, f.Width), r.stride, 1
			b.Residual = b.Stride == 1 && in == b.Out
			all = append(all, b)
		}
	}
	m := flat(c, all)
	m.Names = blocks.Names{"Stem": "mobilenet_v2.conv_stem", "Blocks": "mobilenet_v2.layer", "Head": "mobilenet_v2.conv_1x1"}
	m.Stem.Names, m.Head.Names = mobileNetNames("first_conv"), blocks.Names{"Expand": "convolution", "ExpandNorm": "normalization"}
	for _, layer := range m.Blocks {
		layer.(*Block).Names = mobileNetNames("expand_1x1")
	}
	return m
}

func mobileNetNames(expand string) blocks.Names {
	names := blocks.Names{}
	for field, name := range map[string]string{"Expand": expand, "Depthwise": "conv_3x3", "Project": "reduce_1x1"} {
		names[field], names[field+"Norm"] = name+".convolution", name+".normalization"
	}
	return names
}

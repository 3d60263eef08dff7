package unet

import (
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
)

// Config is what config.json says of the model. Start from [Default] or [Small].
type Config struct {
	Size   []int `json:"sample_size"` // the height and the width of the images that it is trained on
	In     int   `json:"in_channels"`
	Out    int   `json:"out_channels"`
	Widths []int `json:"block_out_channels"` // of each level, from the finest
	Layers int   `json:"layers_per_block"`

	Down []string `json:"down_block_types"` // for each level: DownBlock2D, AttnDownBlock2D or ResnetDownsampleBlock2D
	Mid  string   `json:"mid_block_type"`   // UNetMidBlock2D, or "" for none
	Up   []string `json:"up_block_types"`   // from the coarsest level: UpBlock2D, AttnUpBlock2D or ResnetUpsampleBlock2D

	HeadDim     int     `json:"attention_head_dim"` // 0 is one head for all channels
	Groups      int     `json:"norm_num_groups"`
	Eps         float64 `json:"norm_eps"`
	Activation  string  `json:"act_fn"`
	Dropout     float64 `json:"dropout"`
	CenterInput bool    `json:"center_input_sample"` // x becomes 2x - 1

	Downsample  string `json:"downsample_type"` // "conv" or "resnet", in the levels with attention
	Upsample    string `json:"upsample_type"`   // likewise
	DownPadding int    `json:"downsample_padding"`

	MidAttention bool    `json:"add_attention"`
	MidGroups    int     `json:"attn_norm_num_groups"` // of that attention's norm, unless it is 0
	MidDivisor   float64 `json:"mid_block_scale_factor"`

	TimeKind       string  `json:"time_embedding_type"`     // "positional" or "learned"
	TimeWidth      int     `json:"time_embedding_dim"`      // 0 is four times the first of Widths
	TimeMixing     string  `json:"resnet_time_scale_shift"` // "default", which adds, or "scale_shift"
	Timesteps      int     `json:"num_train_timesteps"`     // for a learned embedding
	FrequencyShift float64 `json:"freq_shift"`
	CosFirst       bool    `json:"flip_sin_to_cos"`

	Classes   int    `json:"num_class_embeds"`
	ClassKind string `json:"class_embed_type"` // "" for a table of Classes rows, "timestep", or "identity" for labels that are embeddings
}

// Default returns diffusers' defaults: 274 million parameters, for colour images of no stated size.
func Default() Config {
	return Config{
		In: 3, Out: 3, Widths: []int{224, 448, 672, 896}, Layers: 2,
		Down: []string{"DownBlock2D", "AttnDownBlock2D", "AttnDownBlock2D", "AttnDownBlock2D"},
		Mid:  "UNetMidBlock2D",
		Up:   []string{"AttnUpBlock2D", "AttnUpBlock2D", "AttnUpBlock2D", "UpBlock2D"},

		HeadDim: 8, Groups: 32, Eps: 1e-5, Activation: "silu", Downsample: "conv", Upsample: "conv", DownPadding: 1,
		MidAttention: true, MidDivisor: 1, TimeKind: "positional", TimeMixing: "default", CosFirst: true,
	}
}

// Small returns a model of a million parameters, which a CPU can train, for square images whose size is a multiple of 4.
func Small(channels, size int) Config {
	c := Default()
	c.Size, c.In, c.Out, c.Widths, c.Layers, c.HeadDim, c.Groups = []int{size, size}, channels, channels, []int{32, 64, 64}, 1, 32, 8
	c.Down, c.Up = []string{"DownBlock2D", "DownBlock2D", "AttnDownBlock2D"}, []string{"AttnUpBlock2D", "UpBlock2D", "UpBlock2D"}
	return c
}

func (c Config) check() {
	const most = 1024 // blocks, far above any real model's
	levels := len(c.Widths)
	loading.Require(levels > 0 && len(c.Down) == levels && len(c.Up) == levels,
		"block_out_channels, down_block_types and up_block_types must be of one length, not %d, %d and %d", levels, len(c.Down), len(c.Up))
	loading.Require(0 < c.Layers && c.Layers <= most/levels, "layers_per_block cannot be %d", c.Layers)
	loading.Require(len(c.Size) == 0 || len(c.Size) == 2 && slices.Min(c.Size) > 0, "sample_size is %v, and not a height and a width", c.Size)
	loading.Require(c.DownPadding == 0 || c.DownPadding == 1, "downsample_padding is %d, and must be 0 or 1", c.DownPadding)
	loading.Require(c.MidDivisor != 0, "mid_block_scale_factor cannot be 0")
	oneOf := func(key, value string, choices ...string) {
		loading.Require(slices.Contains(choices, value), "%s %q is not supported; these are: %q", key, value, choices)
	}
	for i := range levels {
		oneOf("down_block_types", c.Down[i], "DownBlock2D", "AttnDownBlock2D", "ResnetDownsampleBlock2D")
		oneOf("up_block_types", c.Up[i], "UpBlock2D", "AttnUpBlock2D", "ResnetUpsampleBlock2D")
	}
	oneOf("mid_block_type", c.Mid, "UNetMidBlock2D", "")
	oneOf("act_fn", c.Activation, slices.Sorted(maps.Keys(activations))...)
	oneOf("downsample_type", c.Downsample, "conv", "resnet")
	oneOf("upsample_type", c.Upsample, "conv", "resnet")
	oneOf("time_embedding_type", c.TimeKind, "positional", "learned")
	oneOf("resnet_time_scale_shift", c.TimeMixing, "default", "scale_shift")
	oneOf("class_embed_type", c.ClassKind, "", "timestep", "identity")
}

package efficientnet

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
)

// A row is one of a paper's table: so many blocks, of which the first has the stride.
type row struct {
	kind                    kind
	repeats, kernel, stride int
	expansion               float64
	out                     int
}

// A kind is an inverted residual block, or how one differs from that.
type kind int

const (
	inverted  kind = 0
	separable kind = 1 << iota
	fused
	plain
	se   // it has a squeeze and excitation
	relu // in place of the family's activation
)

// A family is a network before it is scaled.
type family struct {
	stem, head int
	activation string
	stages     [][]row
	mobile     bool // it has MobileNetV3's head and gates
	wideHead   bool // scaling does not narrow the head
	fixedEnds  bool // scaling leaves the stem, the head and the depths of the first and last stages alone
	nearest    bool // a scaled width is rounded to the nearest, even if that loses over a tenth
}

var (
	mobileNetV2 = family{stem: 32, head: 1280, activation: "relu6", wideHead: true, stages: [][]row{
		{{separable, 1, 3, 1, 1, 16}}, {{inverted, 2, 3, 2, 6, 24}}, {{inverted, 3, 3, 2, 6, 32}}, {{inverted, 4, 3, 2, 6, 64}},
		{{inverted, 3, 3, 1, 6, 96}}, {{inverted, 3, 3, 2, 6, 160}}, {{inverted, 1, 3, 1, 6, 320}},
	}}
	mobileNetV3Small = family{stem: 16, head: 1024, activation: "hardswish", mobile: true, stages: [][]row{
		{{separable | se | relu, 1, 3, 2, 1, 16}},
		{{relu, 1, 3, 2, 4.5, 24}, {relu, 1, 3, 1, 3.67, 24}},
		{{se, 1, 5, 2, 4, 40}, {se, 2, 5, 1, 6, 40}},
		{{se, 2, 5, 1, 3, 48}},
		{{se, 3, 5, 2, 6, 96}},
		{{plain, 1, 1, 1, 1, 576}},
	}}
	mobileNetV3Large = family{stem: 16, head: 1280, activation: "hardswish", mobile: true, stages: [][]row{
		{{separable | relu, 1, 3, 1, 1, 16}},
		{{relu, 1, 3, 2, 4, 24}, {relu, 1, 3, 1, 3, 24}},
		{{se | relu, 3, 5, 2, 3, 40}},
		{{inverted, 1, 3, 2, 6, 80}, {inverted, 1, 3, 1, 2.5, 80}, {inverted, 2, 3, 1, 2.3, 80}},
		{{se, 2, 3, 1, 6, 112}},
		{{se, 3, 5, 2, 6, 160}},
		{{plain, 1, 1, 1, 1, 960}},
	}}
	efficientNet     = family{stem: 32, head: 1280, activation: "silu", stages: baseline(se)}
	efficientNetLite = family{stem: 32, head: 1280, activation: "relu6", fixedEnds: true, stages: baseline(inverted)}
	efficientNetV2B  = family{stem: 32, head: 1280, activation: "silu", nearest: true, stages: [][]row{
		{{plain, 1, 3, 1, 1, 16}}, {{fused, 2, 3, 2, 4, 32}}, {{fused, 2, 3, 2, 4, 48}},
		{{se, 3, 3, 2, 4, 96}}, {{se, 5, 3, 1, 6, 112}}, {{se, 8, 3, 2, 6, 192}},
	}}
	efficientNetV2S = family{stem: 24, head: 1280, activation: "silu", stages: [][]row{
		{{plain, 2, 3, 1, 1, 24}}, {{fused, 4, 3, 2, 4, 48}}, {{fused, 4, 3, 2, 4, 64}},
		{{se, 6, 3, 2, 4, 128}}, {{se, 9, 3, 1, 6, 160}}, {{se, 15, 3, 2, 6, 256}},
	}}
	efficientNetV2M = family{stem: 24, head: 1280, activation: "silu", stages: [][]row{
		{{plain, 3, 3, 1, 1, 24}}, {{fused, 5, 3, 2, 4, 48}}, {{fused, 5, 3, 2, 4, 80}},
		{{se, 7, 3, 2, 4, 160}}, {{se, 14, 3, 1, 6, 176}}, {{se, 18, 3, 2, 6, 304}}, {{se, 5, 3, 1, 6, 512}},
	}}
)

func baseline(k kind) [][]row {
	return [][]row{
		{{separable | k, 1, 3, 1, 1, 16}}, {{k, 2, 3, 2, 6, 24}}, {{k, 2, 5, 2, 6, 40}}, {{k, 3, 3, 2, 6, 80}},
		{{k, 3, 5, 1, 6, 112}}, {{k, 4, 5, 2, 6, 192}}, {{k, 1, 3, 1, 6, 320}},
	}
}

// A scaled family has factors on its widths and its depths.
type scaled struct {
	family
	width, depth float64
	tensorFlow   bool // its padding and its norms are that library's
}

var standards = func() map[string]scaled {
	all := map[string]scaled{}
	add := func(name string, f family, width, depth float64, prefixes ...string) {
		for _, prefix := range prefixes {
			all[prefix+name] = scaled{f, width, depth, prefix == "tf_"}
		}
	}
	for i, s := range [][2]float64{{1, 1}, {1, 1.1}, {1.1, 1.2}, {1.2, 1.4}, {1.4, 1.8}, {1.6, 2.2}, {1.8, 2.6}, {2, 3.1}, {2.2, 3.6}} {
		if add("efficientnet_b"+strconv.Itoa(i), efficientNet, s[0], s[1], "", "tf_"); i <= 4 {
			add("efficientnet_lite"+strconv.Itoa(i), efficientNetLite, s[0], s[1], "", "tf_")
		}
		if i <= 3 {
			add("efficientnetv2_b"+strconv.Itoa(i), efficientNetV2B, s[0], s[1], "tf_")
		}
	}
	add("efficientnetv2_s", efficientNetV2S, 1, 1, "", "tf_")
	add("efficientnetv2_m", efficientNetV2M, 1, 1, "", "tf_")
	for name, width := range map[string]float64{"050": 0.5, "075": 0.75, "100": 1, "140": 1.4} {
		add("mobilenetv2_"+name, mobileNetV2, width, 1, "")
	}
	add("mobilenetv3_small_050", mobileNetV3Small, 0.5, 1, "")
	for name, width := range map[string]float64{"075": 0.75, "100": 1} {
		add("mobilenetv3_small_"+name, mobileNetV3Small, width, 1, "", "tf_")
		add("mobilenetv3_large_"+name, mobileNetV3Large, width, 1, "", "tf_")
	}
	return all
}()

// Standard returns the network for ImageNet that timm knows by a name such as "mobilenetv3_small_100" or "efficientnet_b0".
// It panics for a name that it lacks.
func Standard(name string) Config {
	s, ok := standards[name]
	loading.Require(ok, "the network %q is none of %s", name, strings.Join(slices.Sorted(maps.Keys(standards)), ", "))
	return s.config()
}

func (s scaled) config() Config {
	c, padding := Config{Channels: 3, Classes: 1000, PoolFirst: s.mobile}, Centred
	if s.tensorFlow {
		c.Eps, padding = 1e-3, Same
	}
	in, head := s.widened(s.stem), s.widened(s.head)
	if s.fixedEnds || s.mobile && s.width < 0.75 {
		in = s.stem
	}
	if s.fixedEnds || s.mobile || s.wideHead && head < s.head {
		head = s.head
	}
	c.Stem = BlockConfig{Hidden: in, Expand: 3, Stride: 2, Padding: padding, Activation: s.activation}
	c.Head = BlockConfig{Hidden: head, Expand: 1, Activation: s.activation, NoNorm: s.mobile}
	for i, rows := range s.stages {
		var stage []BlockConfig
		for _, r := range rows {
			if !s.fixedEnds || 0 < i && i < len(s.stages)-1 {
				r.repeats = int(math.Ceil(float64(r.repeats) * s.depth))
			}
			for range r.repeats {
				b := s.block(r, in)
				b.Padding = padding
				stage, in, r.stride = append(stage, b), b.width(in), 1
			}
		}
		c.Stages = append(c.Stages, stage)
	}
	return c
}

func (s scaled) block(r row, in int) BlockConfig {
	out, hidden := s.widened(r.out), multiple(float64(in)*r.expansion, 8, 8)
	b := BlockConfig{Stride: r.stride, Activation: s.activation, HardGate: s.mobile, Residual: r.stride == 1 && in == out}
	switch r.kind &^ (se | relu) {
	case separable:
		b.Depthwise, b.Out = r.kernel, out
	case fused:
		b.Hidden, b.Expand, b.Out = hidden, r.kernel, out
	case plain:
		b.Hidden, b.Expand, b.Residual = out, r.kernel, b.Residual && !s.mobile
	default:
		b.Hidden, b.Expand, b.Depthwise, b.Out = hidden, 1, r.kernel, out
	}
	if r.kind&relu != 0 {
		b.Activation = "relu"
	}
	if r.kind&se != 0 {
		if b.Squeezed = in / 4; s.mobile {
			b.Squeezed = multiple(float64(hidden)/4, 8, 8)
		}
	}
	return b
}

func (s scaled) widened(channels int) int {
	if s.nearest {
		return max(8, int(float64(channels)*s.width+4)/8*8)
	}
	return multiple(float64(channels)*s.width, 8, 8)
}

// multiple rounds channels to a multiple of step: the nearest, unless that loses over a tenth of them.
func multiple(channels float64, step, least int) int {
	n := max(least, int(channels+float64(step)/2)/step*step)
	if float64(n) < 0.9*channels {
		return n + step
	}
	return n
}

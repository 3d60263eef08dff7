package vision_test

import (
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/models/efficientnet"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func wave(shape ...int) *tensor.Tensor { return expect.Wave(0, shape...).Cast(tensor.Float32) }

// asSaved returns a network's parameters under the names of its checkpoint.
func asSaved(network any, name func(string) string) map[string]*tensor.Tensor {
	nn.Unfreeze(network)
	parameters := map[string]*tensor.Tensor{}
	for ours, p := range nn.NamedParameters(network) {
		parameters[name(ours)] = p
	}
	return parameters
}

func TestNetworksAgreeWithTheirLibraries(t *testing.T) {
	square, oblong := [2]int{16, 16}, [2]int{37, 42}
	for name, size := range map[string][2]int{
		"bottleneck": oblong, "convnext": oblong, "convnextv2": oblong, "efficientnet": oblong, "mobilenet_v2": oblong,
		"timm_convnext": oblong, "timm_efficientnet": oblong, "timm_mobilenet": oblong,
		"vit": {24, 24}, "vit_pooler": square, "dinov2": oblong, "dinov2_registers": oblong, "clip": square, "siglip": square,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := filepath.Join("testdata", name)
			m, x := load(t, folder), wave(2, 3, size[0], size[1])
			network, want := m.Network.(vision.Backbone), oracle.Recorded(t, folder, "output")
			oracle.Agrees(t, folder, asSaved(network, m.SavedName()), 1e-4, func(inputs state.Dict) state.Dict {
				outputs := state.Dict{}
				for i, s := range network.HiddenStates(x) {
					if key := fmt.Sprint("state", i); i > 0 || want[key] != nil { // transformers' MobileNet leaves its stem out
						outputs[key] = s.Flatten(2).Mean(2)
					}
				}
				towers, hasTexts := network.(*clip.Model)
				embedder, embeds := network.(interface {
					EmbedImages(*tensor.Tensor) *tensor.Tensor
				})
				switch {
				case hasTexts:
					outputs["logits"] = towers.Logits(towers.EmbedImages(x), towers.EmbedTexts(inputs["ids"], nil))
				case m.Labels != nil:
					outputs["logits"] = network.Forward(x)
				case embeds:
					outputs["vectors"] = embedder.EmbedImages(x)
				default:
					outputs["vectors"] = network.Features(x)
				}
				return outputs
			})
		})
	}
}

func TestDETRAgreesWithTransformers(t *testing.T) {
	t.Parallel()
	network := loadDetector(t, "testdata/detr").Network
	nn.Train(network.Backbone) // whose norms stay as they are
	oracle.Agrees(t, "testdata/detr", asSaved(network, network.CheckpointName), 1e-4, func(state.Dict) state.Dict {
		mask := tensor.Stack(0, tensor.Ones(70, 100), tensor.Ones(40, 60).Pad([]int{0, 40, 0, 30}))
		logits, boxes := network.Predict(wave(2, 3, 70, 100), mask)
		return state.Dict{"logits": logits, "boxes": boxes}
	})
}

func TestStandardNetworksHaveTheShapesOfTimms(t *testing.T) {
	t.Parallel()
	recorded := expect.Recorded[uint32](t, "standard.json")
	for _, name := range efficientnet.Architectures()[2:] {
		if _, twin := recorded[strings.TrimPrefix(name, "tf_")]; twin && strings.HasPrefix(name, "tf_") && recorded[name] == recorded[name[3:]] {
			continue
		}
		weights, sum := state.Of(efficientnet.New(efficientnet.Standard(name))), crc32.NewIEEE()
		for _, key := range weights.Names() {
			fmt.Fprint(sum, key, fmt.Sprint(weights[key].Shape()))
		}
		if sum.Sum32() != recorded[name] {
			t.Errorf("%s has other names or shapes than in timm", name)
		}
	}
	expect.Error(t, "none of efficientnet_b0", func() { efficientnet.Standard("b0") })
}

func TestEveryLayerTakesHooks(t *testing.T) {
	for _, name := range strings.Fields("convnextv2 timm_convnext efficientnet timm_mobilenet dinov2_registers") {
		m := load(t, filepath.Join("testdata", name))
		nn.Outputs(m, func() { m.Network.Forward(wave(1, 3, 37, 42)) }, nn.LayerNames(m)...) // which panics if one does not run
	}
	d, towers := loadDetector(t, "testdata/detr"), load(t, "testdata/siglip")
	outputs := nn.Outputs(d, func() { must(d.Detect(t.Context(), 0.5, images()[1])) }, nn.LayerNames(d)...)
	if got := outputs["model.decoder.layers.1"][0].Shape(); !slices.Equal(got, []int{1, 5, 8}) {
		t.Errorf("the decoder gives %v", got)
	}
	nn.Outputs(towers, func() { must(towers.ClassifyAmong(t.Context(), classes, images()[1])) }, nn.LayerNames(towers)...)
}

func TestANewHeadLearnsUnderTheJIT(t *testing.T) {
	tensor.Seed(1)
	m, two := load(t, "testdata/convnext"), images()
	m.NewHead("wide", "narrow")
	nn.Unfreeze(m)
	nn.Train(m)
	opt := optim.NewAdamW(nn.Parameters(m), 0.02)
	step := jit.New(func(x, y *tensor.Tensor) {
		opt.ZeroGrad()
		m.Network.Forward(x).CrossEntropy(y).Backward()
		opt.Step()
	})
	x := tensor.Stack(0, m.Preprocessor.Forward(two[0]), m.Preprocessor.Forward(two[1])).Realize()
	for range 40 {
		step(x, tensor.New([]int{0, 1}))
	}
	nn.Eval(m)
	if best := must(m.ClassifyImages(t.Context(), 1, two...)); best[0][0].Label != "wide" || best[1][0].Label != "narrow" || best[1][0].Score < 0.9 {
		t.Errorf("got %v", best)
	}
}

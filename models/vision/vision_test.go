package vision_test

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An answer is the logits of each image of testdata.
type answer map[string][]float64

func load(t *testing.T, name string) *vision.Model {
	t.Helper()
	c, err := vision.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (want answer) check(t *testing.T, c *vision.Model, tolerance float64) {
	for file, logits := range want {
		image, err := datasets.ImageFile(filepath.Join("testdata", file))
		if err != nil {
			t.Fatal(err)
		}
		expect.Close(t, file, c.Forward(image.Unsqueeze(0)).Float64s(), logits, tolerance)
	}
}

func TestTinyModelsMatchTheirLibraries(t *testing.T) {
	for name, want := range expect.Recorded[answer](t, "answers.json") {
		t.Run(name, func(t *testing.T) { want.check(t, load(t, filepath.Join("testdata", name)), 1e-5) })
	}
}

func TestRealModelsMatchTheirLibraries(t *testing.T) {
	for name, want := range oracle.Answers[answer](t, "testdata/record_logits.py", "timm/resnet18.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224") {
		c := load(t, name)
		if want.check(t, c, 5e-5); c.Labels[285] != "Egyptian cat" || c.Labels[999] != "toilet tissue, toilet paper, bathroom tissue" {
			t.Errorf("%s has the labels %q and %q", name, c.Labels[285], c.Labels[999])
		}
	}
}

func TestClassify(t *testing.T) {
	c := load(t, "testdata/vit")
	want := tensor.New(expect.Recorded[answer](t, "answers.json")["vit"]["wide.png"]).Softmax(0).Float64s()
	best, err := c.Classify("testdata/wide.png", 10)
	if err != nil || len(best) != 6 {
		t.Fatalf("got %v, %v", best, err)
	}
	for i, p := range best {
		expect.Close(t, p.Label, []float64{p.Probability}, want[p.Class:][:1], 1e-5)
		if p.Label != "abcdef"[p.Class:][:1] || i > 0 && p.Probability > best[i-1].Probability {
			t.Errorf("prediction %d of %v is out of place", i, best)
		}
	}
	if _, err := c.Classify("testdata/record_logits.py", 1); err == nil || !strings.Contains(err.Error(), "record_logits.py is not a JPEG") {
		t.Errorf("got the error %v", err)
	}
}

func TestOtherKeysMatchTheLibraries(t *testing.T) {
	oracle.Variants(t, "scores", 1e-5, func(folder string) (scores []float64) {
		best, err := load(t, folder).Classify("testdata/wide.png", 5)
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range best {
			scores = append(scores, p.Probability)
		}
		return scores
	})
}

func TestWhereverTimmHasItsSettings(t *testing.T) {
	const settings = `"input_size": [3, 20, 20], "labels": ["a", "b", "c", "d", "e", "f"]`
	for edits, want := range map[string]string{
		`"pretrained_cfg": null, ` + settings:                                                                               "b",
		`"pretrained_cfg": {` + settings + `, "label_descriptions": {"b": "bee"}}`:                                          "bee",
		`"pretrained_cfg": {` + settings + `}, "label_names": {"0": "u", "1": "v", "2": "w", "3": "x", "4": "y", "5": "z"}`: "v",
	} {
		if c := load(t, oracle.With(t, "testdata/timm", `{"config.json": {`+edits+`}}`)); c.Preprocessor.Crop != 20 || c.Labels[1] != want {
			t.Errorf("%s: got %+v and the labels %q", edits, c.Preprocessor, c.Labels)
		}
	}
}

func TestCheckpointWithNotesIsAModel(t *testing.T) {
	saved, path := load(t, "testdata/early"), filepath.Join(t.TempDir(), "run.safetensors")
	saved.Problem = "regression"
	if err := (&state.Checkpoint{Model: saved.Network, Notes: saved.Notes()}).Save(path); err != nil {
		t.Fatal(err)
	}
	c := load(t, path)
	if expect.Recorded[answer](t, "answers.json")["early"].check(t, c, 1e-5); !slices.Equal(c.Labels, saved.Labels) || c.Problem != saved.Problem {
		t.Errorf("the labels are %q, for %q", c.Labels, c.Problem)
	}
}

func TestFileUnderTorchvisionNames(t *testing.T) {
	weights, err := state.Load("testdata/timm", state.Rename(func(name string) string { return "state_dict.module." + name }))
	path := filepath.Join(t.TempDir(), "resnet.pth")
	if err == nil {
		err = state.Save(path, weights)
	}
	if err != nil {
		t.Fatal(err)
	}
	c := load(t, path)
	if p := c.Preprocessor; p.Shortest != 256 || p.Crop != 224 || c.Labels[5] != "5" {
		t.Errorf("got %+v and the labels %q", p, c.Labels)
	}
	c.Preprocessor = load(t, "testdata/timm").Preprocessor
	expect.Recorded[answer](t, "answers.json")["timm"].check(t, c, 1e-5)
}

func TestOlderProcessorFiles(t *testing.T) {
	half := []float64{0.5}
	for text, want := range map[string]vision.Preprocessor{
		`{"size": 24, "image_mean": 0.25}`: {Height: 24, Width: 24, Filter: "bilinear", Scale: 1.0 / 255, Mean: []float64{0.25}, Std: half},
		`{"size": 224, "feature_extractor_type": "ConvNextFeatureExtractor"}`: {
			Shortest: 256, Crop: 224, Filter: "bicubic", Scale: 1.0 / 255, Mean: half, Std: half,
		},
		`{"size": {"shortest_edge": 30}, "do_center_crop": true, "crop_size": 24, "do_rescale": false}`: {
			Shortest: 30, Crop: 24, Filter: "bilinear", Scale: 1, Mean: half, Std: half,
		},
	} {
		folder := oracle.Edited(t, "testdata/vit", "config.json", "", "")
		if err := os.WriteFile(filepath.Join(folder, "preprocessor_config.json"), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		if got := load(t, folder).Preprocessor; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func TestFaultyModels(t *testing.T) {
	const config, processor = "config.json", "preprocessor_config.json"
	for _, c := range []struct{ model, file, old, new, want string }{
		{"vit", config, `"vit"`, `"swin"`, `"swin" is not supported here; these are: resnet, resnet18`},
		{"vit", config, `"gelu"`, `"mish"`, `"mish" is none of`},
		{"vit", config, `"num_attention_heads": 3`, `"num_attention_heads": 5`, "5 heads"},
		{"vit", config, `"0": "a",`, "", "6 classes, but 5 labels"},
		{"vit", processor, `"resample": 2`, `"resample": 1`, "resample is 1"},
		{"vit", processor, "ViTImageProcessor", "DonutImageProcessor", "DonutImageProcessor"},
		{"basic", config, `"relu"`, `"silu"`, `only "relu"`},
		{"basic", config, `"basic"`, `"bottleneck"`, "missing"},
		{"basic", processor, "shortest_edge", "height", "gives no size"},
		{"timm", config, `"resnet50"`, `"resnet50d"`, `"resnet50d" is not supported`},
		{"timm", config, `"layers"`, `"output_stride"`, "model_args: output_stride is"},
		{"timm", config, `"crop_pct"`, `"crop_mode": "border", "crop_pct"`, "border"},
		{"timm", config, `"layers"`, `"act_layer"`, "act_layer is not supported"},
		{"timm", config, `"crop_pct"`, `"label_offset": 1, "crop_pct"`, "label_offset"},
		{"vit", config, "{", `{"is_causal": true,`, "is_causal"},
		{"vit", processor, `"height"`, `"max_width": 30, "max_height"`, "gives no size"},
		{"vit", processor, "{", `{"do_pad": true, "pad_size": 30,`, "pad_size"},
		{"basic", processor, "{", `{"do_center_crop": true, "crop_size": 42,`, "crop_size of 42"},
	} {
		folder := oracle.Edited(t, filepath.Join("testdata", c.model), c.file, c.old, c.new)
		if _, err := vision.Load(folder); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got the error %v, want one with %q", c.new, err, c.want)
		}
	}
	if _, err := vision.Load("testdata/vit/model.safetensors"); err == nil || !strings.Contains(err.Error(), "by its folder") {
		t.Errorf("got the error %v", err)
	}
}

func TestImagesThatDoNotFit(t *testing.T) {
	c := load(t, "testdata/vit")
	expect.Error(t, "needs Uint8", func() { c.Forward(tensor.Zeros(1, 3, 24, 24)) })
	expect.Error(t, "24×24 pixels", func() { c.Network.Forward(tensor.Zeros(1, 3, 25, 24)) })
	thread := tensor.Zeros(1, 3, 1, 100_000).Cast(tensor.Uint8)
	expect.Error(t, "cannot resize", func() { load(t, "testdata/basic").Forward(thread) })
	expect.Error(t, "cannot resize", func() { c.Forward(tensor.New(make([]uint8, 6_000_000), 1, 1, 6_000_000, 1)) })
}

func TestAModelThatWasEditedBadly(t *testing.T) {
	c := load(t, "testdata/vit")
	c.Labels = append(c.Labels, "g")
	if _, err := c.Classify("testdata/wide.png", 1); err == nil || !strings.Contains(err.Error(), "6 logits, but there are 7 labels") {
		t.Errorf("got the error %v", err)
	}
	image := tensor.Arange(9).Reshape(1, 3, 3).Cast(tensor.Uint8)
	p := vision.Preprocessor{Crop: 1, Mean: []float64{1}, Std: []float64{2}}
	expect.Error(t, "the scale 0", func() { p.Forward(image) })
	p.Scale = 2
	expect.Values(t, "a crop, which needs no filter", p.Forward(image), 3.5)
}

func TestPhotographsOfAnySizeShareAPlan(t *testing.T) {
	c := load(t, "testdata/basic")
	plansAfter := func(height, width int) int64 {
		if _, err := c.ClassifyImage(tensor.New(make([]uint8, 3*height*width), 3, height, width), 1); err != nil {
			t.Fatal(err)
		}
		return stats.Read().Plans
	}
	if first, last := plansAfter(50, 70), plansAfter(90, c.Preprocessor.Shortest); last != first {
		t.Errorf("another size took %d more plans", last-first)
	}
}

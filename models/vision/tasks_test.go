package vision_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// results are those of each task that suits a model, as record_tasks.py has them.
type results struct {
	Classes, Among [][]vision.Class
	Images, Texts  [][]float32
	Objects        [][]vision.Object
}

var classes = []string{"waves", "a Cat", "the red noise"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func images() []*tensor.Tensor {
	return []*tensor.Tensor{must(datasets.ImageFile("testdata/wide.png")), must(datasets.ImageFile("testdata/narrow.png"))}
}

func loadDetector(t *testing.T, name string) *vision.Detector {
	t.Helper()
	d, err := vision.LoadDetector(name)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func (want results) check(t *testing.T, name string, tolerance float64) {
	ctx := t.Context()
	if want.Objects != nil {
		sameObjects(t, must(loadDetector(t, name).Detect(ctx, 0, images()...)), want.Objects, tolerance)
		return
	}
	m := load(t, name)
	if want.Classes != nil {
		sameClasses(t, must(m.ClassifyImages(ctx, 5, images()...)), want.Classes, tolerance)
	}
	if want.Images != nil {
		sameVectors(t, must(m.EmbedImages(ctx, images()...)), want.Images, tolerance)
	}
	if want.Among != nil {
		sameClasses(t, must(m.ClassifyAmong(ctx, classes, images()...)), want.Among, tolerance)
		sameVectors(t, must(m.EmbedTexts(ctx, classes...)), want.Texts, tolerance)
	}
}

func sameClasses(t *testing.T, got, want [][]vision.Class, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(slices.Concat(got...), slices.Concat(want...), func(a, b vision.Class) bool {
		return a.Label == strings.TrimPrefix(b.Label, "LABEL_") && max(a.Score-b.Score, b.Score-a.Score) <= tolerance
	}) || len(got) != len(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func sameVectors(t *testing.T, got, want [][]float32, tolerance float64) {
	t.Helper()
	expect.Close(t, "the vectors", tensor.New(slices.Concat(got...)).Float64s(), tensor.New(slices.Concat(want...)).Float64s(), tolerance)
}

func sameObjects(t *testing.T, got, want [][]vision.Object, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(slices.Concat(got...), slices.Concat(want...), func(a, b vision.Object) bool {
		return a.Label == b.Label && a.Box == b.Box && max(a.Score-b.Score, b.Score-a.Score) <= tolerance
	}) || len(got) != len(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTasksMatchThePipelines(t *testing.T) {
	for name, want := range expect.Recorded[results](t, "tasks.json") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want.check(t, filepath.Join("testdata", name), 1e-5)
		})
	}
}

func TestTasksOfRealModelsMatchThePipelines(t *testing.T) {
	names := []string{"facebook/dinov2-small", "timm/mobilenetv3_small_100.lamb_in1k"}
	if os.Getenv("TINY_TEST_MODELS") == "all" {
		names = append(names, "facebook/detr-resnet-50", "google/siglip-base-patch16-224", "timm/efficientnet_b0.ra_in1k", "timm/convnext_atto.d2_in1k")
	}
	for name, want := range oracle.Answers[results](t, "testdata/record_tasks.py", names...) {
		t.Run(name, func(t *testing.T) { want.check(t, name, 1e-4) })
	}
}

// retrained saves a tiny model with a new head and other preprocessing.
func retrained(t *testing.T, name string) (m *vision.Model, folder string) {
	m, folder = load(t, filepath.Join("testdata", name)), t.TempDir()
	head := m.NewHead("yes", "no")
	if trainable := nn.Parameters(m); len(trainable) != 2 || trainable[0] != head.Weight {
		t.Errorf("%s has %d trainable parameters", name, len(trainable))
	}
	if p := &m.Preprocessor; p.Crop > 0 {
		p.Shortest, p.Filter, p.Mean = p.Crop*8/7, "bilinear", []float64{0.1}
	}
	if err := m.Save(folder); err != nil {
		t.Fatal(err)
	}
	return m, folder
}

var retrainable = strings.Fields("bottleneck timm convnextv2 timm_convnext efficientnet mobilenet_v2 vit_pooler dinov2 clip siglip")

func TestASavedModelIsTheSame(t *testing.T) {
	for _, name := range retrainable {
		m, folder := retrained(t, name)
		back := load(t, folder)
		if back.Preprocessor.Mean, m.Preprocessor.Mean = back.Preprocessor.Mean[:1], m.Preprocessor.Mean[:1]; !reflect.DeepEqual(back.Preprocessor, m.Preprocessor) || !slices.Equal(back.Labels, m.Labels) {
			t.Errorf("%s came back with %+v and %q", name, back.Preprocessor, back.Labels)
		}
		sameWeights(t, back, m)
	}
	for _, name := range []string{"basic", "vit_pooler", "siglip"} {
		source, folder := filepath.Join("testdata", name), t.TempDir()
		if err := load(t, source).Save(folder); err != nil {
			t.Fatal(err)
		}
		sameWeights(t, must(state.Load(folder)), must(state.Load(source)))
	}
	folder := t.TempDir()
	if err := loadDetector(t, "testdata/detr").Save(folder); err != nil {
		t.Fatal(err)
	}
	sameWeights(t, must(state.Load(folder)), must(state.Load("testdata/detr")))
}

func sameWeights(t *testing.T, a, b any) {
	t.Helper()
	got, want := state.Of(a), state.Of(b)
	if !slices.Equal(got.Names(), want.Names()) {
		t.Fatalf("got %q, want %q", got.Names(), want.Names())
	}
	for name := range want {
		expect.Close(t, name, got[name].Float64s(), want[name].Float64s(), 0)
	}
}

// fromFile saves a tiny ResNet that has been through a file of weights.
func fromFile(t *testing.T, name string) (folder string) {
	m, path, folder := load(t, filepath.Join("testdata", name)), filepath.Join(t.TempDir(), "run.safetensors"), t.TempDir()
	if err := errors.Join((&state.Checkpoint{Model: m.Network, Notes: m.Notes()}).Save(path), load(t, path).Save(folder)); err != nil {
		t.Fatal(err)
	}
	return folder
}

func TestAFileOfWeightsIsSavedAsAFolder(t *testing.T) {
	for _, name := range []string{"timm", "early"} {
		expect.Recorded[answer](t, "answers.json")[name].check(t, load(t, fromFile(t, name)), 1e-5)
	}
}

func TestTransformersLoadsWhatIsSaved(t *testing.T) {
	folders := []string{fromFile(t, "timm"), fromFile(t, "early")}
	for _, name := range retrainable {
		_, folder := retrained(t, name)
		folders = append(folders, folder)
	}
	for folder, want := range oracle.Answers[results](t, "testdata/record_tasks.py", folders...) {
		want.check(t, folder, 1e-5)
	}
}

func TestImagesInBatchesAndGoroutinesGetTheirOwnAnswers(t *testing.T) {
	d, two := loadDetector(t, "testdata/detr"), images()
	want := expect.Recorded[results](t, "tasks.json")["detr"].Objects
	var wait sync.WaitGroup
	for range 3 {
		wait.Go(func() {
			sameObjects(t, must(d.Detect(t.Context(), 0, two[1], two[0], two[0])), [][]vision.Object{want[1], want[0], want[0]}, 1e-5)
		})
	}
	wait.Wait()
	if found := must(d.Detect(t.Context(), 1, two[1])); found[0] == nil || len(found[0]) > 0 {
		t.Errorf("above a threshold of 1 there are %#v", found)
	}
}

func TestALongTextIsCut(t *testing.T) {
	vectors := must(load(t, "testdata/clip").EmbedTexts(t.Context(), strings.Repeat("a ", 38), strings.Repeat("a ", 38)+"and more"))
	sameVectors(t, vectors[1:], vectors[:1], 1e-6)
}

func TestABlockOfTheUsersIsRunEachTime(t *testing.T) {
	m, divisor := load(t, "testdata/basic"), 1.0
	m.Problem = "regression"
	stage := m.Network.(*resnet.Model).Layer4
	inner := stage[0]
	stage[0] = nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return inner.Forward(x).Div(divisor) })
	for _, divisor = range []float64{1, 2, 3} {
		got := must(m.ClassifyImages(t.Context(), 1, images()[0]))[0][0].Score
		expect.Close(t, "the best logit", []float64{got}, m.Forward(images()[0].Unsqueeze(0)).Max().Float64s(), 1e-5)
	}
}

func second[T any](_ T, err error) error { return err }

func TestTasksThatCannotBeDone(t *testing.T) {
	ctx, image := t.Context(), images()[1]
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	backbone, towers, d := load(t, "testdata/dinov2"), load(t, "testdata/clip"), loadDetector(t, "testdata/detr")
	wordless := load(t, oracle.With(t, "testdata/clip", `{"tokenizer.json": null}`))
	mislabelled := load(t, "testdata/vit")
	mislabelled.Labels = nil
	for want, err := range map[string]error{
		"has no classifier":        second(backbone.ClassifyImages(ctx, 1, image)),
		"no classes of its own":    second(towers.Classify("testdata/wide.png", 1)),
		"no tower for texts":       second(backbone.ClassifyAmong(ctx, classes, image)),
		"no classes to choose":     second(towers.ClassifyAmong(ctx, nil, image)),
		"has no {}":                second(towers.ZeroShot(ctx, "a photo", "cat")),
		"tokenizer.json":           second(wordless.EmbedTexts(ctx, "cat")),
		"image 1: Preprocessor":    second(backbone.EmbedImages(ctx, image, nil)),
		"an image is C×H×W":        second(backbone.EmbedImages(ctx, image.Unsqueeze(0))),
		"needs Uint8":              second(d.Detect(ctx, 0.5, image.Cast(tensor.Float32))),
		"not between 0 and 1":      second(d.Detect(ctx, 50, image)),
		"needs LoadDetector":       second(vision.Load("testdata/detr")),
		`"vit" is not supported`:   second(vision.LoadDetector("testdata/vit")),
		"6 classes, but there are": mislabelled.Save(t.TempDir()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	for _, err := range []error{
		second(backbone.EmbedImages(cancelled, image)), second(towers.EmbedTexts(cancelled, "cat")),
		second(d.Detect(cancelled, 0.5, image)), second(mislabelled.ClassifyContext(cancelled, "testdata/wide.png", 1)),
	} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled task gave %v", err)
		}
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	for _, c := range []struct{ model, key, value string }{
		{"convnext", "num_stages", "3"},
		{"efficientnet", "pooling_type", `"max"`},
		{"mobilenet_v2", "output_stride", "16"},
		{"timm_convnext", "model_args", `{"stem_type": "overlap"}`},
		{"timm_mobilenet", "model_args", `{"depth_multiplier": 2}`},
		{"siglip", "vision_config", `{"vision_use_head": false}`},
		{"detr", "position_embedding_type", `"learned"`},
		{"detr", "backbone_config", `{"model_type": "swin"}`},
	} {
		folder := oracle.With(t, filepath.Join("testdata", c.model), `{"config.json": {"`+c.key+`": `+c.value+`}}`)
		err := second(vision.Load(folder))
		if c.model == "detr" {
			err = second(vision.LoadDetector(folder))
		}
		if err == nil || !strings.Contains(err.Error(), c.key) {
			t.Errorf("%s with %s: got the error %v", c.model, c.key, err)
		}
	}
}

func TestWhereverDETRDescribesItsBackbone(t *testing.T) {
	for edits, dilated := range map[string]bool{
		`"backbone_config": null, "backbone": "resnet18", "dilation": true`:                                                           true,
		`"backbone_config": {"model_type": "timm_backbone", "backbone": "resnet18", "out_features": ["layer4"], "output_stride": 16}`: true,
		`"dilation": true`: false, // which a backbone_config overrides
	} {
		backbone := loadDetector(t, oracle.With(t, "testdata/detr", `{"config.json": {`+edits+`}}`)).Network.Backbone
		if side := backbone.HiddenStates(wave(1, 3, 64, 64))[4].Dim(2); (side == 4) != dilated {
			t.Errorf("%s: the last maps have a side of %d", edits, side)
		}
	}
}

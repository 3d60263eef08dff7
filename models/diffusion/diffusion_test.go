package diffusion

import (
	"context"
	"encoding/json"
	"errors"
	"image/color"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/unet"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const tiny = "testdata/tiny"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type recorded struct {
	Config            json.RawMessage
	Eta               float64
	Timesteps         []int
	Output, Gradients []float64
}

// waved returns a model of a config of diffusers, with the weights that record.py gives it.
func waved(t *testing.T, text json.RawMessage) *Model {
	c, values := unet.Default(), map[string]any{}
	check(t, json.Unmarshal(text, &values))
	values["sample_size"] = []int{4, 4}
	for key, zero := range map[string]any{"mid_block_type": "", "attention_head_dim": 0} {
		if value, given := values[key]; given && value == nil {
			values[key] = zero
		}
	}
	check(t, json.Unmarshal(must(json.Marshal(values)), &c))
	m, weights := New(c, DDPM()), state.Dict{}
	params := nn.NamedParameters(m)
	for i, name := range slices.Sorted(maps.Keys(params)) {
		p, scale, shift := params[name], 0.3, 0.0
		if p.Rank() > 1 {
			scale = math.Sqrt(float64(p.Dim(0)) / float64(p.Size()))
		} else if strings.HasSuffix(name, "weight") {
			shift = 1
		}
		data := expect.Wave(i, p.Size()).Float64s()
		for j := range data {
			data[j] = data[j]*scale + shift
		}
		weights[name] = tensor.New(data, p.Shape()...)
	}
	check(t, state.Apply(m, weights))
	return m
}

func TestNetworksAgreeWithDiffusersAlsoAfterSaving(t *testing.T) {
	for name, want := range expect.Recorded[recorded](t, "networks.json") {
		made, folder := waved(t, want.Config), t.TempDir()
		check(t, made.Save(folder))
		m := must(Load(folder))
		if !reflect.DeepEqual(m.UNet.Config, made.UNet.Config) || !reflect.DeepEqual(m.Scheduler, made.Scheduler) {
			t.Errorf("%s: saved and loaded, the settings are %+v and %+v", name, m.UNet.Config, m.Scheduler)
		}
		nn.Unfreeze(m)
		var labels *tensor.Tensor
		if m.UNet.ClassEmbedding != nil {
			labels = tensor.New([]int{2, 0})
		}
		y := m.UNet.Forward(expect.Wave(1, 2, 3, 4, 6), tensor.New([]int{3, 41}), labels)
		y.Mul(expect.Wave(2, y.Shape()...)).Mean().Backward()
		params, all := nn.NamedParameters(m), []*tensor.Tensor{y}
		for _, name := range slices.Sorted(maps.Keys(params)) {
			all = append(all, params[name].Grad())
		}
		tensor.Realize(all...)
		var slopes []float64
		for _, grad := range all[1:] {
			slope, wave := 0.0, expect.Wave(3, grad.Size()).Float64s()
			for i, g := range grad.Float64s() {
				slope += g * wave[i]
			}
			slopes = append(slopes, slope)
		}
		expect.Close(t, name, y.Float64s(), want.Output, 2e-5)
		expect.Close(t, name+": gradients", slopes, want.Gradients, 1e-5)
	}
}

func TestSchedulersAgreeWithDiffusers(t *testing.T) {
	wave := func(phase int) *tensor.Tensor { return expect.Wave(phase, 2, 1, 3) }
	for _, want := range expect.Recorded[recorded](t, "schedulers.json") {
		s, x := DDPM(), wave(0)
		check(t, json.Unmarshal(want.Config, &s))
		s.Eta = want.Eta
		var got []float64
		for i := range 7 {
			predicted := x.Mul(0.9).Add(wave(10 + i).Mul(0.1))
			if strings.HasPrefix(s.Variance, "learned") {
				predicted = tensor.Cat(1, predicted, wave(20+i).Abs())
			}
			x = s.Step(predicted, x, wave(30+i), i, 7)
			got = append(got, x.Float64s()...)
		}
		at := tensor.New([]int{s.TrainSteps / 4, s.TrainSteps - 1})
		got = append(append(got, s.AddNoise(wave(1), wave(2), at).Float64s()...), s.Loss(wave(3), wave(1), wave(2), at).Item())
		expect.Close(t, string(want.Config), got, want.Output, 1e-4)
		if got := s.Timesteps(len(want.Timesteps)); !slices.Equal(got, want.Timesteps) {
			t.Errorf("%s: the timesteps are %v, want %v", want.Config, got, want.Timesteps)
		}
	}
}

type images struct{ Own, DDIM []float64 }

func compare(t *testing.T, answers map[string]images, tolerance float64) {
	for name, want := range answers {
		m, phase := must(Load(name)), -1
		waves := Noise(func(shape ...int) *tensor.Tensor {
			phase++
			return expect.Wave(phase, shape...).Mul(1.4)
		})
		expect.Close(t, name, must(m.Sample(t.Context(), 1, Steps(4), waves)).Float64s(), want.Own, tolerance)
		m.Scheduler.Method, m.Scheduler.Eta = ddim, 0.5
		expect.Close(t, name+" by DDIM", must(m.Sample(t.Context(), 1, Steps(4), waves)).Float64s(), want.DDIM, tolerance)
	}
}

func TestSamplesAgreeWithDiffusers(t *testing.T) {
	compare(t, expect.Recorded[images](t, "answers.json"), 2e-5)
}

func TestRealAndSavedModelsAgreeWithDiffusers(t *testing.T) {
	names := []string{"google/ddpm-cifar10-32", t.TempDir(), t.TempDir()}
	check(t, must(Load(tiny)).Save(names[1]))
	c, s := unet.Small(1, 8), DDIM()
	s.Schedule, s.Prediction = "sigmoid", "v_prediction"
	check(t, New(c, s).Save(names[2]))
	compare(t, oracle.Answers[images](t, "testdata/record.py", names...), 2e-4)
}

func TestNoKeyIsPassedOver(t *testing.T) {
	read := expect.Recorded[[]string](t, "keys.json")
	for kind, known := range map[string][]string{"unet": keys.Known(&unet.Config{}), "scheduler": keys.Known(&Scheduler{})} {
		if left := slices.DeleteFunc(slices.Clone(read[kind]), func(key string) bool { return slices.Contains(known, key) }); len(left) > 0 || read[kind] == nil {
			t.Errorf("%s: these keys are not obeyed: %s", kind, left)
		}
	}
}

func TestWhatIsNotSupportedIsRefusedByName(t *testing.T) {
	const network, scheduler = "unet/config.json", "scheduler/scheduler_config.json"
	for _, c := range []struct{ file, edit, cause string }{
		{"model_index.json", `"_class_name": "StableDiffusionPipeline"`, `only "DDPMPipeline" or "DDIMPipeline"`},
		{"model_index.json", `"scheduler": ["diffusers", "PNDMScheduler"]`, "PNDMScheduler"},
		{network, `"down_block_types": ["SkipDownBlock2D", "DownBlock2D"]`, `"SkipDownBlock2D" is not supported; these are`},
		{network, `"time_embedding_type": "fourier"`, "fourier"},
		{network, `"layers_per_block": 2000000000`, "layers_per_block"},
		{network, `"block_out_channels": [4]`, "of one length"},
		{network, `"add_attention": false`, "mid_block.attentions.0"},
		{scheduler, `"variance_type": "fixed_large_log"`, "fixed_large_log"},
		{scheduler, `"trained_betas": [0.1]`, "1 trained_betas for 1000"},
		{scheduler, `"num_train_timesteps": "many"`, "num_train_timesteps cannot be"},
	} {
		if _, err := Load(oracle.With(t, tiny, `{"`+c.file+`": {`+c.edit+`}}`)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("with %s the error is %v", c.edit, err)
		}
	}
}

func TestAnotherKindOfModelIsRefused(t *testing.T) {
	if _, err := Load("../speech/testdata/base"); err == nil || !strings.Contains(err.Error(), "no DDPMPipeline") {
		t.Errorf("the error is %v", err)
	}
}

func TestTheEarliestPipelinesHaveNoFolders(t *testing.T) {
	folder := t.TempDir()
	for _, file := range append(must(filepath.Glob(tiny+"/*/*")), tiny+"/model_index.json") {
		check(t, os.WriteFile(filepath.Join(folder, filepath.Base(file)), must(os.ReadFile(file)), 0o666))
	}
	if s := must(readScheduler(must(hub.OpenPipeline(folder)))); s.Variance != "fixed_large" || must(Load(folder)).UNet.Config.HeadDim != 0 {
		t.Errorf("the scheduler is %+v", s)
	}
}

func TestSampleFailsWithoutPanicking(t *testing.T) {
	m := must(Load(tiny))
	for cause, opts := range map[string]Option{"from 1 to 1000 steps, not 1001": Steps(1001), "has no classes": Labels(tensor.New([]int{1}))} {
		if _, err := m.Sample(t.Context(), 1, opts); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("the error is %v, not of %q", err, cause)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	last := 0
	_, err := m.Sample(ctx, 1, Progress(func(done, _ int) { last = done; cancel() }))
	if !errors.Is(err, context.Canceled) || last != 1 {
		t.Errorf("cancelled, it gives %v after %d steps", err, last)
	}
}

func TestGoroutinesShareAModel(t *testing.T) {
	m := must(Load(tiny))
	draw := func(phase int) []float64 {
		return must(m.Sample(t.Context(), 1, Steps(3), Noise(func(shape ...int) *tensor.Tensor { return expect.Wave(phase, shape...) }))).Float64s()
	}
	var got [4][]float64
	var all sync.WaitGroup
	for i := range got {
		all.Go(func() { got[i] = draw(i) })
	}
	all.Wait()
	for i := range got {
		expect.Close(t, "an image", got[i], draw(i), 0)
	}
}

func TestTrainingLearnsAnImage(t *testing.T) {
	tensor.Seed(1)
	c, s := unet.Small(1, 2), DDIM()
	c.Widths, c.Down, c.Mid, c.Up, c.Groups = []int{16}, []string{"DownBlock2D"}, "", []string{"UpBlock2D"}, 2
	s.Prediction = "v_prediction"
	m, image := New(c, s), tensor.New([]uint8{0, 255, 204, 51}, 1, 1, 2, 2)
	opt := optim.NewAdam(nn.Parameters(m), 1e-2)
	step := jit.New(func() {
		opt.ZeroGrad()
		m.Loss(image.Expand(16, 1, 2, 2), nil).Backward()
		opt.Step()
	})
	for range 200 {
		step()
	}
	expect.Close(t, "a sample", must(m.Sample(t.Context(), 1, Steps(10))).Float64s(), []float64{0, 1, 0.8, 0.2}, 0.1)
	expect.Error(t, "from 0 to 1", func() { m.Loss(image.Cast(tensor.Float32), nil).Item() })
}

func TestPictureIsAGrid(t *testing.T) {
	p := Picture(tensor.Arange(18).Reshape(3, 3, 1, 2).Div(255))
	if p.Bounds().Dx() != 4 || p.Bounds().Dy() != 2 || p.At(3, 0) != (color.NRGBA{7, 9, 11, 255}) || p.At(0, 1) != (color.NRGBA{12, 14, 16, 255}) || p.At(2, 1) != (color.NRGBA{}) {
		t.Errorf("the picture is %v", p)
	}
}

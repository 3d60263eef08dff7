package onnx

import (
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// sample returns a model of testdata, with the inputs and the outputs of its first run.
func sample(t *testing.T, name string) (m *Model, in, out state.Dict) {
	t.Helper()
	m, err := Load(filepath.Join("testdata", name+".onnx"))
	check(t, err)
	runs, err := state.Load(filepath.Join("testdata", name+".safetensors"))
	check(t, err)
	return m, under(runs, "0/in/"), under(runs, "0/out/")
}

func agrees(m *Model, in, want state.Dict) error {
	got, err := m.Run(in)
	if err != nil {
		return err
	}
	return compare(got, want, 1e-5)
}

func countStages(m *Model) (count int) {
	m.program().latest.Load().stages.Range(func(_, _ any) bool { count++; return true })
	return count
}

func TestPatternsAreFound(t *testing.T) {
	m, _, _ := sample(t, "handmade/block")
	ops := mapped(m.program().graph.nodes, func(n *node) string { return n.op })
	for _, op := range []string{"LayerNorm", "Attention", "GELU", "GELUTanh", "SiLU", "RMSNorm"} {
		if !slices.Contains(ops, op) {
			t.Errorf("%s is not among %v", op, ops)
		}
	}
}

func TestThePhaseOfASpectrumIsPyTorchs(t *testing.T) {
	var stored []*format.Tensor
	for name, x := range map[string]any{"zero": 0.0, "pi": math.Pi, "first": 0, "second": 1} {
		stored = append(stored, format.TensorOf(name, tensor.New(x)))
	}
	m, err := Load(written(t, modelWith([]string{"signal"}, "phase", stored, "both DFT signal", "parts Transpose both", "x Gather parts first", "y Gather parts second",
		"q Div y x", "a Atan q", "up Greater y zero", "more Add a pi", "fewer Sub a pi", "turned Where up more fewer", "left Less x zero", "phase Where left turned a")))
	check(t, err)
	in := state.Dict{"signal": tensor.New([]float32{-1, -1, 0, 0}, 1, 4, 1)} // whose spectrum is -2, -1+i, 0 and -1-i
	check(t, agrees(m, in, state.Dict{"phase": tensor.New([]float32{math.Pi, 3 * math.Pi / 4, 0, -3 * math.Pi / 4}, 4, 1)}))
}

func TestAGraphIsCutOnlyWhereItReadsData(t *testing.T) {
	for name, want := range map[string]int{"block": 1, "shape_arithmetic": 1, "channels_last": 1, "recurrent": 1, "sizes_from_data": 4} {
		m, in, out := sample(t, "handmade/"+name)
		if check(t, agrees(m, in, out)); countStages(m) != want {
			t.Errorf("%s has %d stages, not %d", name, countStages(m), want)
		}
	}
}

func TestManyGoroutinesOnAnotherDevice(t *testing.T) {
	for _, name := range []string{"handmade/block", "handmade/loops", "handmade/sizes_from_data", "pipelines/sklearn_words"} {
		m, in, out := sample(t, name)
		if len(m.Weights) > 0 {
			nn.To(m, "cpu:1")
		} else {
			for key, x := range in {
				in[key] = x.To("cpu:1")
			}
		}
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				got, err := m.Run(in)
				if err = errors.Join(err, compare(got, out, 1e-5)); err != nil || got[m.Outputs[0].Name].Device() != "cpu:1" {
					t.Errorf("%s is wrong, or not on cpu:1: %v", name, err)
				}
			})
		}
		group.Wait()
	}
}

func TestWhichInitializersAreWeights(t *testing.T) {
	for name, want := range map[string][]string{"block": {"bias", "gain", "w"}, "channels_last": {"gain", "w"}, "quantised": nil} {
		m, _, _ := sample(t, "handmade/"+name)
		if got := m.Weights.Names(); !slices.Equal(got, want) || len(nn.Parameters(m)) != len(want) || len(state.Of(m)) != len(want) {
			t.Errorf("%s has the weights %v, not %v", name, got, want)
		}
	}
}

func TestGradientsFollowTheSlope(t *testing.T) {
	for _, name := range []string{"block", "recurrent", "channels_last"} {
		m, in, _ := sample(t, "handmade/"+name)
		w, y := m.Weights["w"], m.Forward(in)["y"]
		tensor.Seed(1)
		weighting, direction, start := tensor.RandnLike(y), tensor.RandnLike(w).Mul(1e-3), w.Detach()
		want := tensor.Gradient(y.Mul(weighting).Sum(), w)[0].Mul(direction).Sum().Item()
		at := func(step float64) float64 {
			w.Assign(start.Add(direction.Mul(step)))
			out, err := m.Run(in)
			check(t, err)
			return out["y"].Mul(weighting).Sum().Item()
		}
		if got := (at(1) - at(-1)) / 2; want == 0 || math.Abs(got-want) > 0.02*math.Abs(want) {
			t.Errorf("%s: the loss changes by %v, and its gradient says %v", name, got, want)
		}
	}
}

func TestFineTuneAndSave(t *testing.T) {
	path := filepath.Join(t.TempDir(), "tuned.onnx")
	m, in, out := sample(t, "handmade/block")
	check(t, m.Save(path))
	m, err := Load(path)
	check(t, err)
	check(t, agrees(m, in, out))
	m.Weights["gain"].Assign(m.Weights["gain"].Mul(0.5))
	optimizer := optim.NewAdam(nn.Parameters(m), 0.02)
	step := jit.New(func() *tensor.Tensor {
		loss := m.Forward(in)["y"].MSELoss(out["y"])
		optimizer.ZeroGrad()
		loss.Backward()
		optimizer.Step()
		return loss
	})
	first := step().Item()
	for range 2 {
		for range 20 {
			step()
		}
		check(t, m.Save(path))
	}
	saved, err := Load(path)
	check(t, err)
	tuned, err := m.Run(in)
	check(t, err)
	if check(t, agrees(saved, in, tuned)); tuned["y"].MSELoss(out["y"]).Item() > first/4 {
		t.Errorf("the loss has not fallen from %v", first)
	}
	check(t, os.Truncate(path, 10))
	wantError(t, m.Save(path), "has changed")
}

func TestAWeightMayBeReplaced(t *testing.T) {
	m, in, out := sample(t, "handmade/block")
	check(t, agrees(m, in, out))
	own := m.Weights["w"]
	m.Weights["w"] = own.Neg()
	wantError(t, agrees(m, in, out), "element")
	delete(m.Weights, "w")
	wantError(t, agrees(m, in, out), `the weight "w" is missing`)
	m.Weights["w"] = own
	check(t, agrees(m, in, out))
}

func TestWrongInputs(t *testing.T) {
	m, in, _ := sample(t, "handmade/block")
	for want, change := range map[string]state.Dict{
		"the input x float32 (?, ?, ?) is missing":                    {"x": nil},
		"the input x is int64 (1, 3, 8), but the model takes x float": {"x": in["x"].Cast(tensor.Int64)},
		"the input x is float32 (3, 8)":                               {"x": in["x"].Index(0)},
		`no input "z"; it takes x float32`:                            {"z": in["x"]},
		`the Mul that makes "h": Mul: shapes (1, 3, 5) and (8,)`:      {"x": tensor.Zeros(1, 3, 5)},
	} {
		given := maps.Clone(in)
		maps.Copy(given, change)
		_, err := m.Run(given)
		wantError(t, err, want)
		wantError(t, tensor.Try(func() { m.Forward(given) }), want)
	}
}

// countdown is done once it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestAnEndlessLoopIsCancelled(t *testing.T) {
	file := modelWith([]string{"x"}, "y", nil, "y Loop _ _ x")
	body := modelWith([]string{"i", "on", "h"}, "on", nil, "next Neg h").Graph
	body.Outputs = append(body.Outputs, &format.Port{Name: "next"})
	file.Graph.Nodes[0].Attributes = []*format.Attribute{{Name: "body", Kind: format.GraphKind, Graph: body}}
	m, err := Load(written(t, file))
	check(t, err)
	if _, err := m.RunContext(&countdown{t.Context(), 50}, state.Dict{"x": tensor.Ones(2)}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestRandomNumbersAreDrawnInEachRun(t *testing.T) {
	m, err := Load(written(t, modelWith(nil, "y", []*format.Tensor{format.TensorOf("like", tensor.Zeros(4000))}, "y RandomNormalLike like")))
	check(t, err)
	draws := mapped([]uint64{1, 2, 1}, func(seed uint64) ten {
		tensor.Seed(seed)
		out, err := m.Run(nil)
		check(t, err)
		return out["y"]
	})
	if !draws[0].AllClose(draws[2], 0, 0) || draws[0].AllClose(draws[1], 0, 0) || math.Abs(draws[0].Std().Item()-1) > 0.05 {
		t.Error("the draws do not follow the seed, or are not normal:", draws)
	}
}

func TestStringsAndLabels(t *testing.T) {
	m, in, _ := sample(t, "pipelines/sklearn_words")
	words := []string{"blue", "s", "mauve", "l", "red", "m"}
	if got := StringsOf(in["X"]); !slices.Equal(got, words) || m.Inputs[0].String() != "X string (?, 2)" {
		t.Errorf("the input %v holds %q", m.Inputs[0], got)
	}
	out, err := m.Run(state.Dict{"X": Strings(words, 3, 2)})
	check(t, err)
	best := mapped(out["output_probability"].ArgMax(1).Ints(), func(i int) string { return m.Outputs[1].Labels[i] })
	if got := StringsOf(out["output_label"]); !slices.Equal(got, best) {
		t.Errorf("the labels are %q, and the likeliest columns %q", got, best)
	}
}

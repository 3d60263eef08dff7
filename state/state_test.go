package state_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func sample(name string) string {
	return filepath.Join("..", "internal", "weights", "testdata", "files", name)
}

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

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// bits returns each tensor's dtype, shape and bytes as text.
func bits(d state.Dict) map[string]string {
	all := map[string]string{}
	for name, x := range d {
		must(0, handle.Read("bits", (*handle.Var)(x).Load(), func(data []byte) error {
			all[name] = fmt.Sprintf("%v %v %x", x.DType(), x.Shape(), data)
			return nil
		}))
	}
	return all
}

func wantSame(t *testing.T, got, want state.Dict) {
	t.Helper()
	if got, want := bits(got), bits(want); !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%v, want\n%v", got, want)
	}
}

func wantNames(t *testing.T, d state.Dict, want ...string) {
	t.Helper()
	if !slices.Equal(d.Names(), want) {
		t.Errorf("the names are %q, want %q", d.Names(), want)
	}
}

func floats(values ...float32) *tensor.Tensor { return tensor.New(values) }

// smallNet is the model of that name in make_checkpoints.py.
func smallNet() nn.Sequential {
	return nn.Sequential{nn.NewConv2d(2, 3, 3), nn.NewBatchNorm(3), nn.Flatten(), nn.NewLinear(3, 4)}
}

func TestPyTorchModuleFits(t *testing.T) {
	type net struct {
		Body        nn.Sequential
		rnn         *nn.LSTM
		Embed       *nn.Embedding
		Head, Again nn.Layer
		Gains       []*tensor.Tensor
		Mask        *tensor.Tensor
		Cache       *tensor.Tensor `state:"-"`
	}
	body, embed := smallNet(), nn.NewEmbedding(4, 3)
	model := net{body, nn.NewLSTM(2, 3), embed, &nn.Linear{Weight: embed.Weight}, body[3], []*tensor.Tensor{tensor.Zeros(2)}, tensor.Zeros(2, 2), tensor.Zeros(3)}
	parameters := nn.Parameters(model)
	saved := must(state.Load(sample("module.pt")))
	check(t, state.Apply(model, saved))
	wantSame(t, state.Of(model), saved)
	if !slices.Equal(nn.Parameters(model), parameters) {
		t.Error("Apply changed which tensors are parameters")
	}
}

func TestOfIsASnapshot(t *testing.T) {
	w := floats(1, 2).SetRequiresGrad(true)
	double := jit.New(func() { w.Assign(w.Mul(2)) })
	for range 5 {
		double()
	}
	d := state.Of(w)
	double()
	double()
	wantSame(t, d, state.Dict{"tensor": floats(32, 64)})

	check(t, state.Apply(w, d))
	double()
	wantSame(t, state.Dict{"w": w, "saved": d["tensor"]}, state.Dict{"w": floats(64, 128), "saved": floats(32, 64)})
}

func TestMisusePanics(t *testing.T) {
	clash := map[string]any{"a.b": floats(1), "a": map[string]any{"b": floats(2)}}
	wantError(t, tensor.Try(func() { state.Of(clash) }), `two tensors are named "a.b"`)
	wantError(t, tensor.Try(func() { _, _ = state.Load("x", state.Partial()) }), "Partial does not apply")
	wantError(t, tensor.Try(func() { state.ShardSize(0) }), "must be positive")
}

func TestApplyListsEveryFault(t *testing.T) {
	model := smallNet()
	before := state.Of(model)
	d := must(state.Load(sample("state_dict.pth")))
	delete(d, "0.bias")
	delete(d, "1.running_var")
	d["extra"], d["3.weight"], d["3.bias"] = floats(1), tensor.Zeros(3, 4), floats(1)
	wantError(t, state.Apply(model, d), `the tensors do not fit the model:
  missing (2): 0.bias, 1.running_var
  unexpected (1): extra
  of another shape (2): 3.weight is (3, 4), and the model's is (4, 3); 3.bias is (1,), and the model's is (4,)`)
	wantError(t, state.Apply(model, d, state.Partial()), "model:\n  of another shape (2)")
	wantError(t, state.Apply(model, state.Dict{"other": floats(1)}, state.Partial()), "unexpected (1): other")
	wantError(t, state.Apply(model, state.Dict{"0.bias": nil}, state.Partial()), `tensor "0.bias"`)
	wantError(t, state.Apply(nn.ReLU(), d), "holds no tensors")
	wantSame(t, state.Of(model), before)

	check(t, state.Apply(model, d, state.Partial(), state.Skip("3")))
	for _, name := range []string{"0.bias", "1.running_var", "3.weight", "3.bias"} {
		d[name] = before[name]
	}
	delete(d, "extra")
	wantSame(t, state.Of(model), d)
}

func TestChoosingNames(t *testing.T) {
	training := must(state.Load(sample("training.pth.tar")))
	model := smallNet()
	wantError(t, state.Apply(model, training), `Prefix("model") would find`)
	wantError(t, state.Apply(model, training, state.Prefix("mod")), `no tensor's name starts with "mod."`)
	check(t, state.Apply(model, training, state.Prefix("model")))
	wantSame(t, state.Of(model), must(state.Load(sample("training.pth.tar"), state.Prefix("model."))))

	toHead := state.Rename(func(name string) string { return strings.Replace(name, "3.", "head.", 1) })
	d := must(state.Load(sample("lightning.ckpt"), state.Prefix("state_dict"), state.Prefix("net"), toHead, state.Skip("1", "0.bias", "hea")))
	wantNames(t, d, "0.weight", "head.bias", "head.weight")

	_, err := state.Load(sample("tied.bin"), state.Rename(func(string) string { return "x" }))
	wantError(t, err, `are renamed to "x"`)
	_, err = state.Load(sample("bad_8.pt"))
	wantError(t, err, `"freqs" is complex64`)
	wantNames(t, must(state.Load(sample("bad_8.pt"), state.Skip("freqs"))), "w")
}

func TestWhatMayBeMissing(t *testing.T) {
	check(t, state.Apply(smallNet(), must(state.Load(sample("legacy.pth"), state.Skip("1.num_batches_tracked")))))

	w := floats(0)
	tied := struct{ Embed, Head *tensor.Tensor }{w, w}
	check(t, state.Apply(tied, state.Dict{"head": floats(1)}))
	check(t, state.Apply(tied, state.Dict{"embed": floats(2), "head": floats(2)}))
	wantError(t, state.Apply(tied, state.Dict{"embed": floats(3), "head": floats(4)}), "embed and head are one tensor")
	wantError(t, state.Apply(tied, nil), "missing (2): embed, head")
	wantSame(t, state.Of(tied), state.Dict{"embed": floats(2), "head": floats(2)})
}

func TestApplyCastsAndMoves(t *testing.T) {
	half := must(state.Load(sample("cuda.pt")))
	model := smallNet()
	nn.To(model, "cpu:1")
	check(t, state.Apply(model, half))
	if w := state.Of(model)["3.weight"]; w.DType() != tensor.Float32 || w.Device() != "cpu:1" || !slices.Equal(w.Float32s(), half["3.weight"].Float32s()) {
		t.Errorf("the weight is %v on %s: %v", w.DType(), w.Device(), w.Float32s())
	}
	check(t, state.Apply(model, half, state.KeepDType()))
	wantSame(t, state.Of(model), half)
}

func TestSaveAndLoad(t *testing.T) {
	d := must(state.Load(sample("dtypes.safetensors")))
	x := tensor.Arange(6).Reshape(2, 3)
	d["pending"], d["tracked"] = x.Transpose(0, 1), floats(1, 2).SetRequiresGrad(true).Mul(3)
	for _, name := range []string{"m.safetensors", "m.pt", "m"} {
		for _, opts := range [][]state.Option{nil, {state.ShardSize(100)}} {
			path := filepath.Join(t.TempDir(), "new", name)
			check(t, state.Save(path, d, append(opts, state.Metadata(map[string]string{"epoch": "3"}))...))
			f := must(state.Open(path))
			wantSame(t, f.Tensors, d)
			if f.Metadata["epoch"] != "3" {
				t.Errorf("%s: the metadata is %v", name, f.Metadata)
			}
		}
	}
	if _, err := state.Load("absent.pt"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got the error %v", err)
	}
}

func TestSaveReturnsAFailureToCompute(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	wantError(t, state.Save(path, state.Dict{"x": floats(1, 2).Index(tensor.New([]int{5}))}), "out of range")
	if _, err := os.Stat(path); err == nil {
		t.Error("a file was written")
	}
}

func TestPackedBlocks(t *testing.T) {
	f := must(state.Open(sample("quants.gguf"), state.Packed()))
	blocks := f.Tensors["q8_0"]
	if f.Quantization["q8_0"] != "Q8_0" || blocks.DType() != tensor.Uint8 || !slices.Equal(blocks.Shape(), []int{3, 2, 34}) {
		t.Fatalf("q8_0 is %s, %v %v", f.Quantization["q8_0"], blocks.DType(), blocks.Shape())
	}
	scales := blocks.Narrow(2, 0, 1).Cast(tensor.Uint16).Add(blocks.Narrow(2, 1, 1).Cast(tensor.Uint16).Mul(256)).Bitcast(tensor.Float16)
	values := blocks.Narrow(2, 2, 32).Bitcast(tensor.Int8).Cast(tensor.Float32).Mul(scales).Reshape(3, 64)
	wantSame(t, state.Dict{"x": values}, state.Dict{"x": must(state.Load(sample("quants.gguf")))["q8_0"]})
}

func TestOnlyWhatIsUsedIsRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	check(t, state.Save(path, state.Dict{"a": floats(1), "b": floats(2)}))
	d := must(state.Load(path))
	d["a"].Realize()
	check(t, os.Truncate(path, 0))
	if a := d["a"].Item(); a != 1 {
		t.Errorf("a is %v", a)
	}
	wantError(t, tensor.Try(func() { d["b"].Realize() }), "changed since it was loaded")
}

func TestChangeInPlaceIsAnError(t *testing.T) {
	for what, c := range map[string]struct {
		fromEnd int
		later   time.Duration
	}{"a later time": {1 << 12, time.Second}, "the time restored": {1, 0}} {
		t.Run(what, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "m.safetensors")
			model := state.Dict{"a": floats(5), "b": tensor.Ones(1 << 14)}
			check(t, state.Save(path, state.Dict{"a": floats(1), "b": tensor.Zeros(1 << 14)}))
			d, written := must(state.Load(path)), must(os.Stat(path)).ModTime()
			d["a"].Realize()

			data := must(os.ReadFile(path))
			data[len(data)-c.fromEnd]++
			check(t, errors.Join(os.WriteFile(path, data, 0o666), os.Chtimes(path, written, written.Add(c.later))))

			wantError(t, state.Apply(model, d), `tensor "b": the file has changed`)
			wantError(t, state.Save(path+".copy", d), "the file has changed")
			if a := model["a"].Item(); a != 5 {
				t.Errorf("the failed Apply made a %v", a)
			}
		})
	}
}

func TestSavingOverTheSource(t *testing.T) {
	for _, opts := range [][]state.Option{nil, {state.ShardSize(4)}} {
		path := filepath.Join(t.TempDir(), "m.safetensors")
		check(t, state.Save(path, state.Dict{"a": floats(1), "b": floats(2)}, opts...))
		d, untouched := must(state.Load(path)), must(state.Load(path))
		for range 2 {
			check(t, state.Save(path, state.Dict{"a": d["b"], "b": d["a"].Add(2)}, opts...))
		}
		wantSame(t, must(state.Load(path)), state.Dict{"a": floats(2), "b": floats(3)})
		wantSame(t, untouched, state.Dict{"a": floats(1), "b": floats(2)})
	}
}

func TestGoroutinesShareAFile(t *testing.T) {
	want, d := must(state.Load(sample("rezipped.pt"))), must(state.Load(sample("rezipped.pt")))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			model := smallNet()
			if err := state.Apply(model, d); err != nil {
				t.Error(err)
			}
			wantSame(t, state.Of(model), want)
		})
	}
	group.Wait()
}

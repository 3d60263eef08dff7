package weights

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// The samples and their answers come from the reference libraries; see testdata/make_checkpoints.py.

func sample(name string) string { return filepath.Join("testdata", "files", name) }

type digest struct {
	DType  string
	Shape  []int
	SHA256 string
}

type answer struct {
	Tensors map[string]digest
	Error   []string // the message must hold one
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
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

func answers(t testing.TB) map[string]answer {
	var all map[string]answer
	check(t, json.Unmarshal(must(os.ReadFile(sample("expected.json"))), &all))
	return all
}

func open(t *testing.T, path string) *File {
	t.Helper()
	f, err := Open(path)
	check(t, err)
	t.Cleanup(f.Close)
	return f
}

func elements(t *testing.T, a *Array) []byte {
	t.Helper()
	data := make([]byte, a.Bytes())
	check(t, a.Fill(data))
	return data
}

func digests(t *testing.T, entries []Entry) map[string]digest {
	t.Helper()
	all := map[string]digest{}
	for _, e := range entries {
		all[e.Name] = digest{safetensorsName(e.DType), append([]int{}, e.Shape...), fmt.Sprintf("%x", sha256.Sum256(elements(t, e.Array)))}
	}
	return all
}

func wantTensors(t *testing.T, path string, want map[string]digest) {
	t.Helper()
	if got := digests(t, open(t, path).Entries); !reflect.DeepEqual(got, want) {
		t.Errorf("%s holds\n%v, want\n%v", path, got, want)
	}
}

func put(t *testing.T, path string, data []byte) string {
	t.Helper()
	check(t, os.WriteFile(path, data, 0o666))
	return path
}

func TestSamples(t *testing.T) {
	for name, want := range answers(t) {
		t.Run(name, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "out.safetensors")
			err := Convert(io.Discard, sample(name), out)
			if want.Error == nil {
				check(t, err)
				wantTensors(t, sample(name), want.Tensors)
				wantTensors(t, out, want.Tensors)
				return
			}
			if !slices.ContainsFunc(want.Error, func(word string) bool { return strings.Contains(strings.ToLower(fmt.Sprint(err)), word) }) {
				t.Errorf("got the error %v, want one with any of %q", err, want.Error)
			}
			if left := must(os.ReadDir(filepath.Dir(out))); len(left) > 0 {
				t.Errorf("the refusal left %v", left)
			}
		})
	}
}

func TestEveryCutIsTruncated(t *testing.T) {
	for _, name := range []string{"dtypes.safetensors", "tied.bin", "legacy.pth", "fortran.npy", "compressed.npz", "plain.gguf", "quants.gguf"} {
		data := must(os.ReadFile(sample(name)))
		if strings.HasSuffix(name, ".gguf") {
			data = bytes.TrimRight(data, "\x00") // the padding is not needed
		}
		for size := 1; size < len(data); size++ {
			if _, err := inFull.parse(bytes.NewReader(data[:size]), int64(size)); !strings.Contains(fmt.Sprint(err), "truncated") {
				t.Fatalf("%d of the %d bytes of %s: got the error %v", size, len(data), name, err)
			}
		}
	}
}

func TestMetadata(t *testing.T) {
	huge := new(big.Int).Lsh(big.NewInt(-1), 70)
	plain := map[string]any{
		"extra.texts.0": "", "extra.texts.2": []byte{0, 255}, "extra.texts.4": []byte("ab"), "extra.sets.0": []any{1, 2},
		"extra.tuples.3": []any{1, 2, 3}, "extra.torch.0": []any{2, 3}, "extra.torch.1": "torch.float16",
		"extra.torch.2": "torch.device('cpu')", "extra.numpy.0": 0.5, "extra.numpy.1": []any{0, 1, 2, 3}, "extra.config.depth": 2,
	}
	for name, want := range map[string]map[string]any{
		"training.pth.tar": {
			"epoch": 3, "args.lr": 0.1, "args.layers": []any{2, 3}, "best_acc": 0.75, "step": 1200,
			"optimizer.param_groups.0.betas": []any{0.9, 0.999}, "optimizer.param_groups.0.amsgrad": false,
		},
		"lightning.ckpt":        {"hyper_parameters.lr": 0.1, "hyper_parameters.stage": "mylab.config.Stage(1)", "lr_schedulers.0.milestones.30": 1},
		"protocol1.pt":          {"on": true, "n": 1 << 40},
		"protocol2_many.pt":     plain,
		"protocol3.pt":          plain,
		"protocol5.pt":          plain,
		"unaligned.safetensors": {"config": `{"n": 1}`},
		"sharded":               {"format": "pt"},
		"text.npz":              {"title": "größe", "classes": []string{"a", "bcd"}},
		"plain.gguf": {
			"general.architecture": "llama", "test.int8": 1, "test.uint64": 1, "test.float32": 1.0, "test.bool": true,
			"tokenizer.ggml.tokens": []string{"<s>", "▁the", "é", "\n"}, "tokenizer.ggml.scores": []float64{0, -1, -2, -3},
			"test.nested": []any{[]int{1, 2}, []int{3}},
		},
	} {
		got := open(t, sample(name)).Metadata
		for key, value := range want {
			if !reflect.DeepEqual(got[key], value) {
				t.Errorf("%s: %s is %#v, want %#v", name, key, got[key], value)
			}
		}
	}
	numbers := open(t, sample("protocol4.pt")).Metadata["extra.numbers"]
	if got, want := fmt.Sprint(numbers), fmt.Sprint("[0 255 256 65536 -1 2147483648 ", huge, " 0.001 +Inf true <nil>]"); got != want {
		t.Errorf("the numbers are %s, want %s", got, want)
	}
}

func TestConvertKeepsMetadata(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.safetensors")
	check(t, Convert(io.Discard, sample("training.pth.tar"), out))
	if got := open(t, out).Metadata; got["epoch"] != "3" || got["args.layers"] != "[2,3]" || got["format"] != "pt" {
		t.Errorf("the metadata is %v", got)
	}
}

func TestConvertKeepsTheOnlyCopyOfMetadata(t *testing.T) {
	var warnings strings.Builder
	folder := t.TempDir()
	path := put(t, filepath.Join(folder, "run.pt"), must(os.ReadFile(sample("training.pth.tar"))))
	wantError(t, Convert(&warnings, path, path), "in place")
	check(t, Convert(&warnings, path, filepath.Join(folder, "other.pt")))
	if epoch := open(t, path).Metadata["epoch"]; epoch != 3 || warnings.Len() > 0 {
		t.Errorf("the epoch is %v, and the warnings are %q", epoch, &warnings)
	}

	plain := filepath.Join(folder, "plain.safetensors")
	check(t, Save(plain, filled(1, 1, 0), nil))
	if check(t, Convert(&warnings, plain, path)); warnings.Len() > 0 {
		t.Errorf("with nothing to lose, the warnings are %q", &warnings)
	}
}

func TestConvertWarnsOfNoTensors(t *testing.T) {
	var warnings strings.Builder
	path := put(t, filepath.Join(t.TempDir(), "m"), torchWith(pickled(dict("epoch", 3))))
	check(t, Convert(&warnings, path, path))
	if f := open(t, path); f.Metadata["epoch"] != "3" || !strings.Contains(warnings.String(), "no tensors") {
		t.Errorf("the metadata is %v, and the warnings are %q", f.Metadata, &warnings)
	}
}

func TestInspect(t *testing.T) {
	var out strings.Builder
	check(t, Inspect(&out, sample("unaligned.safetensors")))
	want := sample("unaligned.safetensors") + `: safetensors
tensors: 4, with 14 elements
  z   uint8    (3,)
  权重  float32  (2, 3)
  m   float16  (3,)
  a   float64  (2,)
metadata: 1
  config = "{\"n\": 1}"
`
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
	out.Reset()
	check(t, Inspect(&out, put(t, filepath.Join(t.TempDir(), "m"), gguf([][]byte{
		fields(text("ids\n"), uint32(ggufArray), uint32(0), uint64(8), []byte{1, 2, 3, 4, 5, 6, 7, 8}),
		fields(text("long"), uint32(ggufString), text(strings.Repeat("é", 101))),
	}))))
	if want := `"ids\n" = [1, 2, 3, 4, 5, 6, … (8 items)]` + "\n  long = \"" + strings.Repeat("é", 100) + "\"… (202 bytes)\n"; !strings.HasSuffix(out.String(), want) {
		t.Errorf("got\n%swant it to end in\n%s", &out, want)
	}
	out.Reset()
	wantError(t, Inspect(&out, sample("bad_8.pt")), "complex64")
	if !strings.Contains(out.String(), "freqs  complex64  (3,)") {
		t.Errorf("the listing lacks the tensor that cannot be read:\n%s", &out)
	}
}

// With tiles of a few elements, small samples take the path of arrays too large to hold.
func TestTiledViews(t *testing.T) {
	defer func(old int64) { tileBytes = old }(tileBytes)
	for _, tileBytes = range []int64{8, 24, 100} {
		for _, name := range []string{"views.pt", "big_endian.pt", "legacy_views.pt", "rezipped_views.pt", "fortran.npy", "version3.npy"} {
			wantTensors(t, sample(name), answers(t)[name].Tensors)
		}
	}

	tileBytes = 10_000
	data := make([]byte, 4*60*70*50)
	for i := range len(data) / 4 {
		graph.Uint32.Put(data, i, uint64(i))
	}
	v := view{dtype: graph.Uint32, shape: []int{25, 59, 2, 70}, strides: []int{2, 3500, 0, 50}, offset: 4 * 3501}
	got := elements(t, must(v.inMemory(data)))
	for i := range graph.Count(v.shape) {
		want := 3501
		for axis, step := range rowMajor(v.shape) {
			want += i / step % v.shape[axis] * v.strides[axis]
		}
		if graph.Uint32.Get(got, i) != uint64(want) {
			t.Fatalf("element %d is %d, want %d", i, graph.Uint32.Get(got, i), want)
		}
	}
}

func TestDamagedDataFailsItsChecksum(t *testing.T) {
	for _, name := range []string{"bare_tensor.pt", "text.npz"} {
		data := must(os.ReadFile(sample(name)))
		data[bytes.Index(data, elements(t, open(t, sample(name)).Entries[0].Array))] ^= 1
		path := put(t, filepath.Join(t.TempDir(), name), data)
		wantError(t, Convert(io.Discard, path, path+".safetensors"), "checksum")
	}
}

func TestFolders(t *testing.T) {
	all := answers(t)
	wantTensors(t, sample("sharded"), all["sharded/model.safetensors.index.json"].Tensors)
	wantTensors(t, sample("sharded_bin"), all["sharded_bin/pytorch_model.bin.index.json"].Tensors)

	folder := t.TempDir()
	refused := func(text string) {
		t.Helper()
		_, err := Open(folder)
		wantError(t, err, text)
	}
	add := func(name, from string) string {
		return put(t, filepath.Join(folder, name), must(os.ReadFile(sample(from))))
	}
	put(t, filepath.Join(folder, "config.json"), []byte("{}"))
	refused("no checkpoint")
	add("a.pt", "views.pt")
	wantTensors(t, folder, all["views.pt"].Tensors)
	add("b.gguf", "plain.gguf")
	refused("a.pt, b.gguf")
	add("model-00001-of-00002.safetensors", "sharded/model-00001-of-00002.safetensors")
	refused("not their index")
	add("model.safetensors", "dtypes.safetensors")
	wantTensors(t, folder, all["dtypes.safetensors"].Tensors)
}

func TestIndexes(t *testing.T) {
	folder := t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(sample("sharded"))))
	path := filepath.Join(folder, "model.safetensors.index.json")
	text := must(os.ReadFile(path))
	wide := []byte("\xff\xfe")
	for _, c := range text {
		wide = append(wide, c, 0)
	}
	for _, saved := range [][]byte{append([]byte("\xef\xbb\xbf"), text...), wide, bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))} {
		wantTensors(t, put(t, path, saved), answers(t)["sharded/model.safetensors.index.json"].Tensors)
	}
	for bad, want := range map[string]string{
		`{"weight_map": {"x": "model-00001-of-00002.safetensors"}}`: `"x" in model-00001-of-00002.safetensors, which does not hold it`,
		`{"weight_map": {"x": "../elsewhere.safetensors"}}`:         "not a file inside its folder",
		`{"weight_map": {"x": "model.safetensors.index.json"}}`:     "not a file of tensors",
		`{"error": "Entry not found"}`:                              "Entry not found",
		"{\n\"weight_map\": {,}}":                                   "line 2",
		"{\"weight_map\": {},}":                                     "line 1",
		string(text[:50]):                                           "truncated",
	} {
		_, err := Open(put(t, path, []byte(bad)))
		wantError(t, err, want)
	}
}

func TestSplitGGUF(t *testing.T) {
	folder := t.TempDir()
	part := func(number int, name string) string {
		data := gguf([][]byte{fields(text("split.count"), uint32(2), uint16(2))}, fields(text(name), uint32(1), uint64(1), uint32(0), uint64(0)))
		return put(t, filepath.Join(folder, fmt.Sprintf("m-%05d-of-00002.gguf", number)), data)
	}
	_, err := Open(part(1, "a"))
	wantError(t, err, "m-00002-of-00002.gguf")
	for _, path := range []string{part(2, "b"), folder} {
		if got := sortedKeys(digests(t, open(t, path).Entries)); !slices.Equal(got, []string{"a", "b"}) {
			t.Errorf("%s holds %v", path, got)
		}
	}
}

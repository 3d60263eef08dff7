package saving_test

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type network struct {
	Head  *nn.Linear
	Embed *nn.Embedding
	Proj  *nn.Linear
}

func newNetwork() *network {
	embed := nn.NewEmbedding(5, 32)
	return &network{&nn.Linear{Weight: embed.Weight}, embed, nn.NewLinear(32, 3)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func folderOf(t *testing.T, files map[string]string) string {
	folder := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func filesOf(folder string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(folder, name))))
		}
		return nil
	})
	return files
}

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	var a, b any
	if json.Unmarshal([]byte(got), &a) != nil || json.Unmarshal([]byte(want), &b) != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func near(t *testing.T, name string, got, want *tensor.Tensor) {
	t.Helper()
	if got == nil || !slices.Equal(got.Shape(), want.Shape()) || !(got.Sub(want).Abs().Max().Item() < 1e-5) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

func TestAFolderHasTheLibrarysNamesAndTheSourcesFiles(t *testing.T) {
	source := folderOf(t, map[string]string{
		"config.json": `{"model_type": "x", "torch_dtype": "float32", "num_labels": 7, "theta": 1.0, "text": {"a": 1, "b": 2}}`,
		"vocab.txt":   "a\n", "modules.json": "[]", "README.md": "theirs",
	})
	n, folder := newNetwork(), filepath.Join(t.TempDir(), "deep", "out")
	nn.Cast(n, tensor.BFloat16)
	err := saving.Model{
		Source: must(hub.Open(source)), Network: n,
		Name:       func(name string) string { return "x." + name },
		Transposed: func(name string) bool { return strings.HasPrefix(name, "proj.") },
		Config:     saving.Edits{"text": saving.Edits{"a": 3}}.Labels([]string{"no", "yes"}),
		JSON:       map[string]saving.Edits{"pool/config.json": {"mean": true}},
		Copy:       []string{"modules.json", "absent.json"},
		Parts:      map[string]any{"dense/model.safetensors": n.Proj},
	}.Save(folder + "/")
	if err != nil {
		t.Fatal(err)
	}
	files := filesOf(folder)
	want := []string{"config.json", "dense/model.safetensors", "model.safetensors", "modules.json", "pool/config.json", "vocab.txt"}
	if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) || len(must(os.ReadDir(filepath.Dir(folder)))) != 1 {
		t.Fatalf("the files are %q", got)
	}
	sameJSON(t, files["config.json"], `{"model_type": "x", "dtype": "bfloat16", "torch_dtype": "bfloat16", "theta": 1, "text": {"a": 3, "b": 2},
		"id2label": {"0": "no", "1": "yes"}, "label2id": {"no": 0, "yes": 1}}`)
	if !strings.Contains(files["config.json"], `"theta": 1.0`) {
		t.Error("a float has become an integer")
	}
	saved := must(state.Load(folder))
	if got := saved.Names(); !slices.Equal(got, []string{"x.embed.weight", "x.proj.bias", "x.proj.weight"}) {
		t.Fatalf("the tensors are %q", got)
	}
	near(t, "proj", saved["x.proj.weight"], n.Proj.Weight.T())
}

func TestAdaptersAreMergedAndPackedWeightsWidened(t *testing.T) {
	n, folder := newNetwork(), t.TempDir()
	nn.Quantize(n, 8)
	nn.AddLoRA(n, 2, 6)
	for _, p := range nn.Parameters(n) {
		p.Assign(tensor.Randn(p.Shape()...))
	}
	before := state.Of(n).Names()
	if err := (saving.Model{Network: n}).Save(folder); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(state.Of(n).Names(), before) || !quant.IsPacked(n.Proj.Weight) {
		t.Error("saving changed the model")
	}
	nn.MergeLoRA(n)
	saved, want := must(state.Load(folder)), state.Of(n)
	if !slices.Equal(saved.Names(), want.Names()) {
		t.Fatalf("the tensors are %q", saved.Names())
	}
	for name := range want {
		near(t, name, saved[name], quant.Unpack(want[name]))
	}
}

func TestSavingOverTheSourceKeepsOtherFiles(t *testing.T) {
	folder := folderOf(t, map[string]string{"notes.txt": "mine", "vocab.txt": "a\n", "modules.json": "[]", "modules.json.previous": "older"})
	n := newNetwork()
	if err := (saving.Model{Network: n, Copy: []string{"modules.json"}, Source: must(hub.Open(folderOf(t, map[string]string{"config.json": "{}", "vocab.txt": "b\n"})))}).Save(folder); err != nil {
		t.Fatal(err)
	}
	unread := must(state.Load(folder))
	if err := (saving.Model{Source: must(hub.Open(folder)), Network: unread, Config: saving.Edits{"a": 1}}).Save(folder); err != nil {
		t.Fatal(err)
	}
	near(t, "the saved weight", must(state.Load(folder))["proj.weight"], n.Proj.Weight)
	near(t, "the loaded weight", unread["proj.weight"], n.Proj.Weight)
	files := filesOf(folder)
	delete(files, "model.safetensors")
	want := map[string]string{"notes.txt": "mine", "vocab.txt": "b\n", "modules.json.previous": "older", "modules.json.previous-1": "[]", "config.json": "{\n  \"a\": 1\n}\n"}
	if !maps.Equal(files, want) {
		t.Errorf("the files are %q", files)
	}
}

func TestAFailedSaveChangesNothing(t *testing.T) {
	old := map[string]string{"config.json": "{}", "model.safetensors": "old", "adapter_config.json": "{}", "m.gguf": ""}
	folder, n := folderOf(t, old), newNetwork()
	for cause, m := range map[string]saving.Model{
		"GGUF":              {Network: n, Source: must(hub.Open(filepath.Join(folder, "m.gguf")))},
		"config.json":       {Network: n, Source: must(hub.Open(t.TempDir()))},
		"would be saved as": {Network: n, Name: func(string) string { return "w" }},
		"holds no tensors":  {},
		"unsupported type":  {Network: n, JSON: map[string]saving.Edits{"z.json": {"f": t.Name}}},
		"inside the folder": {Network: n, JSON: map[string]saving.Edits{"../z.json": {}}},
	} {
		for _, to := range []string{folder, filepath.Join(folder, "new")} {
			if err := m.Save(to); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("the error is %v, not of %q", err, cause)
			}
			if !maps.Equal(filesOf(folder), old) || len(must(os.ReadDir(folder))) != len(old) {
				t.Fatalf("after %q the files are %q", cause, filesOf(folder))
			}
		}
	}
	if err := (saving.Model{Network: n}).Save(filepath.Join(folder, "m.gguf")); err == nil || !strings.Contains(err.Error(), "it is a file") {
		t.Errorf("the error is %v", err)
	}
}

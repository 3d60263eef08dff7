package lm

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// wantAdapted compares a model's last logits with those that record_adapters.py has written to a folder.
func wantAdapted(t *testing.T, what string, m *Model, folder string) {
	t.Helper()
	var want []float64
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "logits.json"))), &want); err != nil {
		t.Fatal(err)
	}
	var logits *tensor.Tensor
	if ids := tensor.New([]int{5, 9, 3, 17}, 1, 4); slices.Contains(encoderDecoders, m.architecture) {
		s := m.Network.(*Seq2Seq)
		logits = s.Head(s.Decode(ids, blocks.Pass{Remembered: s.Remember(s.Encode(ids, nil))}))
	} else {
		logits = m.Forward(ids)
	}
	expect.Close(t, filepath.Base(folder)+" "+what, logits.Index(0, -1).Float64s(), want, 1e-4)
}

func TestAdaptersOfPeft(t *testing.T) {
	for name, base := range map[string]string{"transposed": "gpt2", "patterns": "llama", "head": "qwen2", "embedding": "gpt2"} {
		folder, m, saved := "testdata/adapters/"+name, bare("testdata/"+base), t.TempDir()
		wantAdapted(t, "as a model", bare(folder), folder)
		if err := m.LoadLoRA(folder); name == "embedding" {
			wantError(t, err, "wte.weight, which is quantised or tied")
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		wantAdapted(t, "on its base", m, folder)
		wantError(t, m.LoadLoRA(folder), "an adapter already")
		if err := m.SaveLoRA(saved); err != nil {
			t.Fatal(err)
		}
		wantAdapted(t, "saved again", bare(saved), folder)
		if got, want := must(state.Load(saved)).Names(), must(state.Load(folder)).Names(); name != "head" && !slices.Equal(got, want) {
			t.Errorf("%s is saved as %q, want %q", name, got, want)
		}
		if err := bare(saved).Save(saved); err != nil {
			t.Fatal(err)
		}
		wantAdapted(t, "merged into its own folder", bare(saved), folder)
	}
}

func TestAnAdapterOnTheHub(t *testing.T) {
	adapter := oracle.Edited(t, "testdata/adapters/patterns", "adapter_config.json", "testdata/llama", "owner/base")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := filepath.Join(map[string]string{"base": "testdata/llama", "adapter": adapter}[strings.Split(r.URL.Path, "/")[2]], filepath.Base(r.URL.Path))
		if _, err := os.Stat(path); err == nil {
			w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		}
		http.ServeFile(w, r, path)
	}))
	defer server.Close()
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": t.TempDir(), "TINY_CACHE": t.TempDir(), "HF_HUB_OFFLINE": "", "TINY_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	wantAdapted(t, "from the hub", bare("owner/adapter"), adapter)
	t.Setenv("HF_HUB_OFFLINE", "1")
	wantAdapted(t, "from the cache", bare("owner/adapter"), adapter)
}

func TestWhatAnAdapterIsRefusedFor(t *testing.T) {
	for edit, cause := range map[string]string{
		`"peft_type": "IA3"`:                                  "peft_type is IA3",
		`"use_dora": true`:                                    "use_dora is not supported",
		`"init_lora_weights": "pissa"`:                        "init_lora_weights is pissa",
		`"target_parameters": ["experts"]`:                    "target_parameters is not supported",
		`"r": 4`:                                              "have rank 2, and the config says 4",
		`"target_modules": ["o_proj"]`:                        "no LoRA weights for its target_modules",
		`"target_modules": "("`:                               "is not understood",
		`"base_model_name_or_path": null`:                     "names no base",
		`"base_model_name_or_path": "./nowhere"`:              "cannot open the base",
		`"base_model_name_or_path": "testdata/adapters/head"`: "itself an adapter",
		`"base_model_name_or_path": "testdata/gpt2"`:          "its base has no weight of that name",
	} {
		_, _, err := readNetwork(must(hub.Open(oracle.With(t, "testdata/adapters/patterns", `{"adapter_config.json": {`+edit+`}}`))))
		wantError(t, err, cause)
	}
	m := bare("testdata/gpt2")
	before := state.Of(m).Names()
	if wantError(t, m.LoadLoRA("testdata/adapters/patterns"), "no such linear layer"); !slices.Equal(state.Of(m).Names(), before) {
		t.Error("the model has changed")
	}
	wantError(t, m.SaveLoRA(t.TempDir()), "no LoRA adapter")
	m.AddLoRA(1)
	wantError(t, m.SaveLoRA(oracle.With(t, "testdata/gpt2", "{}")), "holds a whole model")
	wantError(t, tiny("llama.gguf").LoadLoRA("testdata/adapters/patterns"), "GGUF")
}

func TestPeftLoadsOurAdapters(t *testing.T) {
	python := os.Getenv("TINY_PYTHON")
	if os.Getenv("TINY_TEST_MODELS") == "" {
		testenv.Missing(t, "TINY_TEST_MODELS is not set; the test needs peft in the Python that TINY_PYTHON names")
	}
	folder, models := t.TempDir(), map[string]*Model{}
	for _, name := range slices.Concat(decoders, []string{"t5", "flan", "bart", "marian"}) {
		m := bare("testdata/" + name)
		m.AddLoRA(2)
		for i, w := range nn.Parameters(m) {
			w.Assign(expect.Wave(i, w.Shape()...).Mul(0.1))
		}
		if models[name] = m; m.SaveLoRA(filepath.Join(folder, name)) != nil {
			t.Fatal(m.SaveLoRA(filepath.Join(folder, name)))
		}
	}
	if output, err := exec.Command(cmp.Or(python, "python3"), "testdata/record_adapters.py", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for name, m := range models {
		t.Run(name, func(t *testing.T) {
			wantAdapted(t, "in peft", m, filepath.Join(folder, name))
			again := &Model{}
			var err error
			if again.Network, again.architecture, err = readNetwork(must(hub.Open(filepath.Join(folder, name, "again")))); err != nil {
				t.Fatal(err)
			}
			wantAdapted(t, "back from peft", again, filepath.Join(folder, name))
		})
	}
}

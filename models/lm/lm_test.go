package lm

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type answer struct {
	Prompt, Chat string
	IDs, Greedy  []int
	Stride       int
	Logits       []float64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// tiny returns a checkpoint of testdata. Only those in GGUF have a tokenizer.
func tiny(name string) *Model {
	switch path := "testdata/" + name; {
	case name == "gpt2":
		return &Model{Network: must(gpt2.Load(path))}
	case filepath.Ext(name) == "":
		return &Model{Network: must(llama.Load(path))}
	default:
		return must(Load(path))
	}
}

func compare(t *testing.T, m *Model, want answer, tolerance float64) {
	if want.Prompt != "" && !slices.Equal(m.Tokenizer.Encode(want.Prompt), want.IDs) {
		t.Errorf("the prompt is %v, want %v", m.Tokenizer.Encode(want.Prompt), want.IDs)
	}
	if want.Chat != "" {
		if got := must(m.Tokenizer.Chat([]tokenizer.Message{{Role: "user", Content: want.Prompt}})); got != want.Chat {
			t.Errorf("the chat is %q, want %q", got, want.Chat)
		}
	}
	session := NewSession(m)
	whole := m.Forward(tensor.New([][]int{want.IDs})).Index(0, -1).Float32s()
	for what, logits := range map[string][]float32{"at once": whole, "through the cache": must(session.Logits(want.IDs))} {
		worst := 0.0
		for i, x := range want.Logits {
			worst = max(worst, x-float64(logits[i*want.Stride]), float64(logits[i*want.Stride])-x)
		}
		if t.Logf("the logits %s differ by %.2g", what, worst); !(worst <= tolerance) {
			t.Fail()
		}
	}
	if got := must(session.Sample(want.IDs, Tokens(32))); !slices.Equal(got, want.Greedy) {
		t.Errorf("the greedy tokens are %v, want %v", got, want.Greedy)
	}
}

func TestRecorded(t *testing.T) {
	for name, want := range expect.Recorded[answer](t, "answers.json") {
		t.Run(name, func(t *testing.T) { compare(t, tiny(name), want, 1e-4) })
	}
}

func TestRealModels(t *testing.T) {
	tolerances := map[string]float64{
		"openai-community/gpt2": 1e-3, "HuggingFaceTB/SmolLM2-135M-Instruct": 1e-3,
		"EleutherAI/pythia-70m": 0.03, // whose logits are about 1,000
	}
	for name, want := range oracle.Answers[answer](t, "testdata/record_lm.py", slices.Sorted(maps.Keys(tolerances))...) {
		t.Run(name, func(t *testing.T) { compare(t, must(Load(name)), want, tolerances[name]) })
	}
}

func TestWeightsKeepTheirSize(t *testing.T) {
	for name, want := range map[string]int{"llama": 2048, "mistral": 2048, "llama.gguf": 32 * 18} {
		if w := state.Of(tiny(name))["model.layers.1.mlp.up_proj.weight"]; w.Size()*w.DType().Size() != want {
			t.Errorf("%s: the weight is %v %v, want %d bytes", name, w.DType(), w.Shape(), want)
		}
	}
}

func TestDecodingCompilesAndCopiesNoMore(t *testing.T) {
	session, ids := NewSession(tiny("llama")), slices.Repeat([]int{3, 1, 4, 1, 5}, 52)
	must(session.Sample(ids[:140], Tokens(3)))
	work := expect.Work(func() {
		for _, length := range []int{1, 7, 100, 250} {
			must(session.Sample(append([]int{length % 48}, ids[:length]...), Tokens(5)))
		}
	})
	if cache := int64(2 * 256 * 8 * 4); work.Plans != 0 || work.Kernels != 0 || work.Copied >= work.Runs*cache {
		t.Errorf("other prompts took %+v", work)
	}
}

func TestASessionReusesItsPrefix(t *testing.T) {
	m, ids := tiny("llama"), slices.Repeat([]int{3, 1, 4, 1, 5}, 52)
	session := NewSession(m)
	must(session.Logits(ids[:256]))
	edited := append(ids[:250:250], 9)
	var got []float32
	if work := expect.Work(func() { got = must(session.Logits(edited)) }); work.Runs != 1 {
		t.Errorf("one new token took %d runs", work.Runs)
	}
	expect.Close(t, "the logits", tensor.New(got).Float64s(), tensor.New(must(NewSession(m).Logits(edited))).Float64s(), 1e-4)

	sampled, err := session.Sample(edited)
	if wantError(t, err, "context of 256"); len(sampled) != 6 {
		t.Errorf("got %d tokens before the context was full, want 6", len(sampled))
	}
	_, err = session.Logits([]int{48})
	wantError(t, err, "out of range")
	_, err = session.Logits(nil)
	wantError(t, err, "empty")
}

func TestASessionFollowsTheWeights(t *testing.T) {
	m, ids := tiny("llama"), []int{3, 1, 4, 1, 5}
	session, table := NewSession(m), m.Network.(*llama.Model).Embedding.Weight
	step := jit.New(func() { table.Assign(table.Flip(1)) })
	for i := range 5 {
		if !slices.Equal(must(session.Logits(ids)), must(NewSession(m).Logits(ids))) {
			t.Errorf("after %d steps the logits are of stale keys and values", i)
		}
		step()
	}
}

func TestASessionFollowsTheDevice(t *testing.T) {
	for _, name := range []string{"gpt2", "llama"} {
		m, ids := tiny(name), []int{3, 1, 4, 1, 5}
		session := NewSession(m)
		want := must(session.Logits(ids))
		nn.To(m, "cpu:1")
		if got, err := session.Logits(ids); !slices.Equal(got, want) {
			t.Errorf("%s gives other logits after it has moved: %v", name, err)
		}
	}
}

func TestASessionFollowsTheMode(t *testing.T) {
	m, ids := gpt2.New(gpt2.Config{Vocabulary: 20, Context: 32, Width: 8, Layers: 2, Heads: 2, Dropout: 0.5}), []int{3, 1, 4, 1, 5}
	session := NewSession(m)
	must(session.Logits(ids))
	nn.Eval(m)
	if !slices.Equal(must(session.Logits(ids)), must(NewSession(m).Logits(ids))) {
		t.Error("the logits are of keys and values that were computed with dropout")
	}
}

func TestASessionFollowsALayersSettings(t *testing.T) {
	m, ids := llama.New(llama.Config{Vocabulary: 20, Context: 32, Width: 8, Inner: 8, Layers: 1, Heads: 2}), []int{3, 1, 4, 1, 5}
	session, norm := NewSession(m), nn.NewRMSNorm(8, nn.Eps(0.5))
	must(session.Logits(ids))
	must(session.Logits(ids[:4]))
	if session.forgetIfStale(); len(session.seen) != 4 {
		t.Errorf("a session whose network has not changed has seen %v", session.seen)
	}
	norm.Weight, m.Norm = m.Norm.Weight, norm
	if !slices.Equal(must(session.Logits(ids)), must(NewSession(m).Logits(ids))) {
		t.Error("the logits are those of the old layer")
	}
}

func TestTheCacheGrows(t *testing.T) {
	network := must(llama.Load(oracle.Edited(t, "testdata/llama", "config.json", `"max_position_embeddings": 256`, `"max_position_embeddings": 300`)))
	session, ids := NewSession(network), slices.Repeat([]int{3, 1, 4, 1, 5}, 54)
	must(session.Logits(ids[:256]))
	if !slices.Equal(must(session.Logits(ids)), must(NewSession(network).Logits(ids))) {
		t.Error("a cache that has grown gives other logits")
	}
}

// A cramped network has no memory for caches.
type cramped struct{ Network }

func (cramped) NewCaches(int) []*nn.KVCache { panic(graph.Errorf("Alloc", "out of memory")) }

func TestNoRoomForTheCacheIsAnError(t *testing.T) {
	session := NewSession(cramped{tiny("llama")})
	_, err := session.Sample(make([]int, 257))
	wantError(t, err, "context of 256")
	_, err = session.Sample([]int{1})
	wantError(t, err, "out of memory")
}

func TestGenerate(t *testing.T) {
	m, want := tiny("qwen2.gguf"), expect.Recorded[answer](t, "answers.json")["qwen2.gguf"]
	if !slices.Contains(m.Ends, 1) {
		t.Errorf("the ends are %v, want </s>", m.Ends)
	}
	turns := must(Load(oracle.WithMetadata(t, "testdata/qwen2.gguf", map[string]any{"tokenizer.ggml.eot_token_id": uint32(want.Greedy[0])})))
	if got := must(turns.Generate(want.Prompt)); got != "" {
		t.Errorf("after the end of a turn came %q", got)
	}
	m.Ends = []int{want.Greedy[9]}
	streamed, text := "", m.Tokenizer.Decode(want.Greedy[:slices.Index(want.Greedy, m.Ends[0])])
	if got := must(m.Generate(want.Prompt, Stream(func(part string) { streamed += part }))); got != text || streamed != text || text == "" {
		t.Errorf("got %q, streamed as %q, want %q", got, streamed, text)
	}
	draw := func(seed uint64) string {
		tensor.Seed(seed)
		return must(m.Generate("", Tokens(20), Temperature(2)))
	}
	if first := draw(1); first != draw(1) || first == draw(2) {
		t.Error("the seed does not decide the text")
	}
}

func TestChat(t *testing.T) {
	m := tiny("qwen2.gguf")
	chat := m.NewChat("Be brief.")
	must(chat.Say("Hello", Tokens(5)))
	again := m.NewChat("")
	again.Messages = slices.Clone(chat.Messages)
	if got, want := must(chat.Say("Why?", Tokens(9))), must(again.Say("Why?", Tokens(9))); got != want {
		t.Errorf("the second answer is %q, but %q from an empty cache", got, want)
	}
	_, err := chat.Say(strings.Repeat("1 ", 300))
	if wantError(t, err, "context"); len(chat.Messages) != 5 {
		t.Errorf("the messages are %q", chat.Messages)
	}
}

func TestLoRAIsSavedAndLoaded(t *testing.T) {
	path, m, loaded := filepath.Join(t.TempDir(), "lora.safetensors"), tiny("gpt2"), tiny("gpt2")
	adapters := m.AddLoRA(2)
	for _, w := range adapters {
		w.Assign(expect.Wave(0, w.Shape()...))
	}
	if err := (&state.Checkpoint{Model: adapters}).Save(path); err != nil || len(adapters) != 16 {
		t.Fatalf("saving %d weights: %v", len(adapters), err)
	}
	if err := loaded.LoadLoRA(path); err != nil {
		t.Fatal(err)
	}
	if got := must(NewSession(loaded).Logits([]int{1})); !slices.Equal(got, must(NewSession(m).Logits([]int{1}))) {
		t.Error("the loaded adapters give other logits")
	}
	wantError(t, tiny("llama").LoadLoRA(path), "do not fit")
	wantError(t, tiny("llama").LoadLoRA("testdata/llama"), "no LoRA weights")
}

func TestLoRAIsRefusedByAnotherModelOfTheSameShape(t *testing.T) {
	path, m := filepath.Join(t.TempDir(), "lora.safetensors"), tiny("llama")
	if err := (&state.Checkpoint{Model: m.AddLoRA(2), Notes: m.LoRANotes()}).Save(path); err != nil {
		t.Fatal(err)
	}
	quantised, tuned, reordered := tiny("llama"), tiny("llama"), tiny("llama")
	if nn.Quantize(quantised, 4); quantised.LoadLoRA(path) != nil {
		t.Error("the same model, quantised, refuses the adapters")
	}
	norm := tuned.Network.(*llama.Model).Norm.Weight
	norm.Assign(norm.Mul(1.1))
	reordered.interleaved = true
	for _, other := range []*Model{tuned, reordered} {
		before := len(state.Of(other))
		if wantError(t, other.LoadLoRA(path), "adapts another model"); len(state.Of(other)) != before {
			t.Error("the model has changed")
		}
	}
}

func TestOtherSpellingsOfAConfig(t *testing.T) {
	read := func(name, from, to string) llama.Config {
		return must(llama.Load(oracle.Edited(t, "testdata/"+name, "config.json", from, to))).Config
	}
	for to, want := range map[string][]int{``: {4096, 4096}, `"sliding_window": null,`: {0, 0}} {
		if got := read("mistral", `"sliding_window": 7,`, to).Windows; !slices.Equal(got, want) {
			t.Errorf("with %q the windows are %v, want %v", to, got, want)
		}
	}
	if got := read("qwen2", `"rope_type"`, `"type"`).RoPE.Type; got != "yarn" {
		t.Errorf("the scaling is %q, want yarn", got)
	}
	if got := read("qwen2", `{`, `{"original_max_position_embeddings": 32,`).RoPE.OriginalContext; got != 32 {
		t.Errorf("the original context is %d, want 32", got)
	}
	got := read("qwen2", `"yarn"`, `"yarn", "mscale": 2, "mscale_all_dim": 1`).RoPE.AttentionFactor
	expect.Close(t, "the attention factor", []float64{got}, []float64{1.121751}, 1e-6) // (1 + 0.2 ln 4) / (1 + 0.1 ln 4)
}

func TestIDsThatDoNotFit(t *testing.T) {
	for _, m := range []*Model{tiny("gpt2"), tiny("llama")} {
		for _, shape := range [][]int{{3}, {1, m.Context() + 1}} {
			expect.Error(t, "needs a batch of sequences", func() { m.Forward(tensor.Zeros(shape...).Cast(tensor.Int64)) })
		}
	}
}

func TestBadModels(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"llama3"`, `"longrope"`, `scaling "longrope"`},
		{`"num_key_value_heads": 2`, `"num_key_value_heads": 3`, "4 heads share 3"},
		{`"num_hidden_layers": 2`, `"num_hidden_layers": 3`, "missing"},
		{`"hidden_size": 32`, `"hidden_size": 0`, "size"},
		{`"vocab_size": 48`, `"vocab_size": "many"`, "vocab_size"},
		{`{`, `{"partial_rotary_factor": 0.5,`, "partial_rotary_factor"},
		{`{`, `{"is_causal": false,`, "is_causal is false, and only true is supported"},
		{`{`, `{"transformers_weights": "other.safetensors",`, "transformers_weights"},
		{`"llama3"`, `"default", "full_attention": {"factor": 2}`, "rope_parameters: full_attention is not supported"},
		{`{`, `{"quantization_config": {"quant_method": "awq"},`, "awq"},
	} {
		_, err := llama.Load(oracle.Edited(t, "testdata/llama", "config.json", c.from, c.to))
		wantError(t, err, c.want)
	}
	_, err := Load(oracle.Edited(t, "testdata/llama", "config.json", `"llama"`, `"mamba"`))
	wantError(t, err, `"mamba" is not supported here; these are: gemma2, gemma3, gemma3_text, gpt2, gpt_neox, llama`)
	_, err = Load("testdata/llama")
	wantError(t, err, "tokenizer.json")
}

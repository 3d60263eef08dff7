package lm

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var recordedPrompt = []int{5, 9, 2, 30, 5, 9, 17, 41, 8, 5, 9, 2}

func network(folder string) Network { return bare(folder).Network }

// advised returns a model with a tokenizer, and the keys of a generation_config.json.
func advised(t *testing.T, keys string) *Model {
	m := tiny("qwen2.gguf")
	m.advice = must(readAdvice(must(hub.Open(oracle.With(t, "testdata/llama", `{"generation_config.json": {`+keys+`}}`)))))
	return m
}

func TestConfigsMatchTransformers(t *testing.T) {
	oracle.Variants(t, "logits", 1e-4, func(folder string) []float64 {
		return network(folder).Forward(tensor.New([][]int{recordedPrompt})).Index(0, -1).Float64s()[:8]
	})
}

func TestAnEpsilonOfZeroIsNotTheDefault(t *testing.T) {
	for name, key := range map[string]string{"gpt2": "layer_norm_epsilon", "llama": "rms_norm_eps"} {
		logits := func(eps string) []float64 {
			return network(oracle.With(t, "testdata/"+name, `{"config.json": {"`+key+`": `+eps+`}}`)).Forward(tensor.New([][]int{recordedPrompt})).Float64s()
		}
		expect.Close(t, name, logits("0"), logits("1e-30"), 0)
	}
}

func TestGenerationConfigsMatchTransformers(t *testing.T) {
	oracle.Covers(t, "generation", &advice{}, generation.Common, samplingKeys)
	session := NewSession(tiny("llama"))
	oracle.Variants(t, "tokens", 0, func(folder string) []float64 {
		a := must(readAdvice(must(hub.Open(folder))))
		ids, err := followed(session, recordedPrompt, a)
		if err != nil || a.refusal != nil {
			t.Error(err, a.refusal)
		}
		return tensor.New(ids).Float64s()
	})
}

// followed returns the ids that follow a prompt as a model's files would have them, with the end.
func followed(session *Session, prompt []int, a advice) (ids []int, err error) {
	how := configure(a, nil)
	how.ends = a.Ends
	err = session.complete(context.Background(), must(newSequence(prompt, how, func(t Token) Finish {
		if ids = append(ids, t.ID); slices.Contains(a.Ends, t.ID) {
			return Ended
		}
		return 0
	})))
	return ids, err
}

func TestOptionsWinOverTheFileAndThatOverFallbacks(t *testing.T) {
	const sampled = `"do_sample": true, "temperature": 0.6, "max_new_tokens": 7, "repetition_penalty": 1.5`
	script := []Option{Fallback(Temperature(0.8)), Fallback(TopP(0.9)), Fallback(Tokens(512)), Fallback(RepetitionPenalty(2))}
	for _, c := range []struct {
		keys string
		opts []Option
		want []float64 // tokens, temperature, top k, top p, penalty
	}{
		{``, nil, []float64{128, 0, 0, 1, 0}},
		{``, script, []float64{512, 0.8, 0, 0.9, 2}},
		{`"temperature": 0.6, "top_k": 5`, nil, []float64{128, 0, 5, 1, 0}},
		{`"do_sample": false`, script, []float64{512, 0, 0, 0.9, 2}},
		{sampled, script, []float64{7, 0.6, 50, 1, 1.5}},
		{sampled, append([]Option{Temperature(0), Tokens(3), TopK(0), RepetitionPenalty(1)}, script...), []float64{3, 0, 0, 1, 1}},
	} {
		s := configure(advised(t, c.keys).advice, c.opts)
		expect.Close(t, c.keys, []float64{float64(s.tokens), s.temperature, float64(s.topK), s.topP, s.rules.Penalty}, c.want, 0)
	}
}

func TestWhereAFileEndsAText(t *testing.T) {
	var parts []string
	must(advised(t, "").Generate("foxes", Tokens(8), Stream(func(part string) { parts = append(parts, part) })))
	stop := parts[1] + string([]rune(parts[2])[:1])
	for keys, want := range map[string][]string{`"stop_strings": ` + string(must(json.Marshal(stop))): parts[:3], `"max_time": 1e-9`: parts[:1]} {
		if got := must(advised(t, keys).Generate("foxes", Tokens(8))); got != strings.Join(want, "") {
			t.Errorf("with %s: got %q, want %q", keys, got, want)
		}
	}
	plain := advised(t, "")
	first := must(NewSession(plain.Network).Sample(plain.Tokenizer.Encode("foxes"), Tokens(1)))[0]
	plain.Ends, plain.advice.Ends = []int{first}, []int{first}
	if got := must(plain.Generate("foxes")); got != plain.Tokenizer.Decode(plain.Ends) || got == "" {
		t.Errorf("with an ordinary token as the end: got %q", got)
	}
	m := advised(t, `"max_length": 1`)
	_, err := m.Generate("foxes")
	wantError(t, err, "max_length of 1")
	must(m.Generate("foxes", Tokens(1)))
}

func TestWaysOfGeneratingThatAreRefused(t *testing.T) {
	for key, value := range map[string]string{
		"early_stopping": "2", "typical_p": "0.5", "guidance_scale": "2", "top_k": `"many"`, "min_p": "2", "repetition_penalty": "-1", "max_length": "0",
	} {
		_, err := advised(t, `"`+key+`": `+value).Generate("foxes")
		wantError(t, err, "generation_config.json: "+key)
	}
}

func TestSamplingThatAGGUFAsksFor(t *testing.T) {
	with := func(metadata map[string]any) *Model {
		return must(Load(oracle.WithMetadata(t, "testdata/qwen2.gguf", metadata)))
	}
	s := configure(with(map[string]any{
		"general.sampling.temp": float32(0.5), "general.sampling.top_p": float32(0.75), "general.sampling.penalty_repeat": float32(1.5),
	}).advice, nil)
	var weights []float64
	for _, c := range s.candidates(nil, tensor.New([]float32{1, 0.4, 0.3}).Log().Float32s(), 0) {
		weights = append(weights, c.weight)
	}
	expect.Close(t, "the weights, cut before they are cooled", weights, []float64{1, 0.16}, 1e-6)
	logits := []float32{3, 3, -3}
	s.rules.Apply(logits, generation.Sequence{IDs: append([]int{0, 1}, slices.Repeat([]int{2}, 63)...)})
	expect.Values(t, "the logits, penalised for the last 64 tokens", tensor.New(logits), 3, 2, -4.5)

	_, err := with(map[string]any{"general.sampling.mirostat": uint32(2)}).Generate("foxes")
	wantError(t, err, "mirostat is 2")
}

func TestKeysOfTraining(t *testing.T) {
	ids := tensor.New([][]int{recordedPrompt})
	for _, c := range []struct {
		model, keys string
		drops       bool
	}{
		{"llama", `"attention_dropout": 0.5`, true},
		{"gpt2", `"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0`, false},
		{"gpt2", `"attn_pdrop": 0.5, "embd_pdrop": 0, "resid_pdrop": 0`, true},
		{"gpt2", `"attn_pdrop": 0, "embd_pdrop": 0.5, "resid_pdrop": 0`, true},
	} {
		m := network(oracle.With(t, "testdata/"+c.model, `{"config.json": {`+c.keys+`}}`))
		evaluated := m.Forward(ids)
		if nn.Train(m); (m.Forward(ids).Sub(evaluated).Abs().Max().Item() > 1e-3) != c.drops {
			t.Errorf("with %s, whether training drops anything is not %v", c.keys, c.drops)
		}
	}
	table := must(llama.Load(oracle.With(t, "testdata/mistral", `{"config.json": {"pad_token_id": 5}}`))).Embedding
	nn.Unfreeze(table)
	table.Forward(ids).Sum().Backward()
	expect.Values(t, "the gradients of the padding and of another token", tensor.Stack(0, table.Weight.Grad().Index(5, 0), table.Weight.Grad().Index(9, 0)), 0, 3)
}

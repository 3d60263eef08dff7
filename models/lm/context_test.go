package lm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// impatient is a context that is done once it has been asked so often.
type impatient struct {
	context.Context
	patience int
}

func (c *impatient) Err() error {
	if c.patience--; c.patience < 0 {
		return context.Canceled
	}
	return nil
}

func TestCancellingStopsWithinAStep(t *testing.T) {
	m := tiny("qwen2.gguf")
	chat := m.NewChat("")
	for _, generate := range []func(context.Context, string, ...Option) (string, error){m.GenerateContext, chat.SayContext} {
		ctx, cancel := context.WithCancel(t.Context())
		var parts []string
		text, err := generate(ctx, "foxes", Stream(func(part string) { parts = append(parts, part); cancel() }))
		if !errors.Is(err, context.Canceled) || len(parts) != 1 || text != parts[0] || len(chat.Messages) != 0 {
			t.Errorf("got %q in the parts %q, and %v", text, parts, err)
		}
	}

	if _, err := m.GenerateContext(&impatient{t.Context(), 6}, "foxes", Beams(2)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled search gave %v", err)
	}

	session, ids := NewSession(m), slices.Repeat([]int{3, 1, 4, 1, 5}, 40)
	session.forgetIfStale()
	if _, err := session.logits(&impatient{t.Context(), 2}, ids, 0); !errors.Is(err, context.Canceled) || len(session.seen) != 128 {
		t.Errorf("a cancelled prompt gave %v after %d tokens", err, len(session.seen))
	}
	if !slices.Equal(must(session.Logits(ids)), must(NewSession(m).Logits(ids))) {
		t.Error("the session does not go on where it was cancelled")
	}
}

func TestGoroutinesShareAModelAndAChat(t *testing.T) {
	m, prompts := tiny("qwen2.gguf"), []string{"foxes", "a", "The quick brown", strings.Repeat("1 ", 12)}
	chat, texts := m.NewChat(""), make([]string, len(prompts))
	var all sync.WaitGroup
	for i, prompt := range prompts {
		all.Go(func() { texts[i] = must(m.Generate(prompt, Tokens(6))) })
		all.Go(func() { must(chat.Say(prompt, Tokens(2))) })
	}
	all.Wait()
	for i, prompt := range prompts {
		if alone := must(m.Generate(prompt, Tokens(6))); texts[i] != alone {
			t.Errorf("%q went on with %q among others, and %q alone", prompt, texts[i], alone)
		}
	}
	if len(chat.Messages) != 2*len(prompts) {
		t.Errorf("the messages are %q", chat.Messages)
	}
}

func TestAUsersBlockRunsAtEachStep(t *testing.T) {
	m, strength := tiny("llama").Network.(*llama.Model), 1
	m.Layers[1].MLP = nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(strength) })
	session := NewSession(m)
	for ; strength < 5; strength++ {
		expect.Values(t, "the logits", m.Forward(tensor.New([][]int{{3}})), tensor.New(must(session.Logits([]int{3}))).Float64s()...)
	}
}

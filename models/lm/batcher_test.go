package lm

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var anyTokenizer = sync.OnceValue(func() *tokenizer.Tokenizer { return tiny("qwen2.gguf").Tokenizer })

func batcherOf(t *testing.T, network Network, limits Limits) *Batcher {
	b := must((&Model{Network: network, Tokenizer: anyTokenizer()}).NewBatcher(limits))
	t.Cleanup(b.Close)
	return b
}

// A watcher is a constraint that allows all, and is called before each token with how many there have been.
type watcher struct {
	call   func(tokens int)
	tokens int
}

func (w *watcher) Mask([]float32) { w.call(w.tokens) }
func (w *watcher) Accept(int)     { w.tokens++ }
func (w *watcher) Complete() bool { return true }

func constrained(c Constraint) Option {
	return Constrain(func(*tokenizer.Tokenizer) (Constraint, error) { return c, nil })
}

func watched(call func(tokens int)) Option { return constrained(&watcher{call: call}) }

// paused runs submit while the batcher is inside the only step of another request, so that what it submits arrives together.
func paused(t *testing.T, b *Batcher, submit func()) {
	inside, resume := make(chan bool), make(chan bool)
	defer close(resume)
	must(b.Submit(t.Context(), Prompt{IDs: []int{0}}, Tokens(1), watched(func(int) { inside <- true; <-resume })))
	<-inside
	submit()
}

func idsOf(r *Reply) (ids []int) {
	for _, token := range must(r.Wait()).Tokens {
		ids = append(ids, token.ID)
	}
	return ids
}

func counting(from, length int) (ids []int) {
	for i := range length {
		ids = append(ids, 1+(from+i*i)%19)
	}
	return ids
}

// wantAlone submits prompts together, the odd ones sampled, and compares each text with that of a session.
func wantAlone(t *testing.T, b *Batcher, tokens int, prompts ...[]int) (results []Result) {
	t.Helper()
	options := func(i int) []Option { return []Option{Tokens(tokens), Temperature(float64(i % 2)), Seed(uint64(i))} }
	var replies []*Reply
	paused(t, b, func() {
		for i, prompt := range prompts {
			replies = append(replies, must(b.Submit(t.Context(), Prompt{IDs: prompt}, append(options(i), LogProbs(0))...)))
		}
	})
	for _, r := range replies {
		results = append(results, must(r.Wait()))
	}
	session := NewSession(b.model.Network)
	for i, prompt := range prompts {
		got, want := idsOf(replies[i]), must(session.Sample(prompt, options(i)...))
		if !slices.Equal(got, want) {
			t.Fatalf("prompt %d went on with %v among others, and %v alone", i, got, want)
		}
		last := scored(want[tokens-1], must(session.Logits(slices.Concat(prompt, want[:tokens-1]))), 0)
		expect.Close(t, "the last log probability", []float64{results[i].Tokens[tokens-1].LogProb}, []float64{last.LogProb}, 1e-4)
	}
	return results
}

func TestABatchGivesWhatEachGetsAlone(t *testing.T) {
	for _, name := range []string{"gpt2", "mistral", "mixtral.gguf", "phi3", "gemma2", "gpt_neox"} {
		t.Run(name, func(t *testing.T) {
			wantAlone(t, batcherOf(t, bare("testdata/"+name).Network, Limits{Batch: 2}), 6, counting(0, 3), counting(1, 9), counting(2, 1))
		})
	}
	t.Run("sharded", func(t *testing.T) {
		network := tiny("llama").Network.(*llama.Model)
		network.Shard(pair)
		wantAlone(t, batcherOf(t, network, Limits{}), 3, counting(0, 1), counting(1, 1))
	})
	t.Run("a user's block", func(t *testing.T) {
		network := tiny("llama").Network.(*llama.Model)
		network.Layers[1].MLP = nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Sub(x.MeanKeep(0)) }) // which would mix rows
		wantAlone(t, batcherOf(t, network, Limits{}), 3, counting(0, 1), counting(1, 1))
	})
}

// long has a context of 1,024.
func long(t *testing.T) *llama.Model {
	return must(llama.Load(oracle.Edited(t, "testdata/llama", "config.json", `"max_position_embeddings": 256`, `"max_position_embeddings": 1024`)))
}

func TestABatchTakesOneRunForATokenOfEach(t *testing.T) {
	b := batcherOf(t, long(t), Limits{})
	work := expect.Work(func() {
		paused(t, b, func() {
			for i := range 3 {
				must(b.Submit(t.Context(), Prompt{IDs: []int{i}}, Tokens(100)))
			}
		})
		b.busy.Wait()
	})
	if b.Stats().NewTokens != 301 || work.Runs > 130 || work.Copied > 100*256*b.bytes/4 {
		t.Errorf("three texts of 100 tokens took %+v", work)
	}
}

func TestASharedPrefixIsComputedOnce(t *testing.T) {
	b, prefix := batcherOf(t, long(t), Limits{}), counting(0, 150)
	results := wantAlone(t, b, 3, slices.Concat(prefix, []int{30, 1}), slices.Concat(prefix, []int{31, 2, 3}))
	if cached := results[0].CachedTokens + results[1].CachedTokens; cached < 150 || results[1].PromptTokens != 153 || results[1].NewTokens != 3 {
		t.Errorf("two at once gave %+v", results)
	}
	for _, shared := range []int{150, 40, 0} {
		if got := wantAlone(t, b, 3, slices.Concat(prefix[:shared], []int{32, 4}))[0].CachedTokens; got != shared {
			t.Errorf("%d tokens were cached, want %d", got, shared)
		}
	}
	table := b.model.Network.(*llama.Model).Embedding.Weight
	table.Assign(table.Flip(1))
	if got := wantAlone(t, b, 3, prefix)[0].CachedTokens; got != 0 {
		t.Errorf("%d tokens were cached with other weights", got)
	}
}

func TestARepeatedPromptGivesTheSameBits(t *testing.T) {
	b := batcherOf(t, long(t), Limits{})
	ask := func() Result {
		return must(must(b.Submit(t.Context(), Prompt{IDs: counting(0, 33)}, Tokens(3), LogProbs(4))).Wait())
	}
	if first, again := ask(), ask(); again.CachedTokens != 32 || !reflect.DeepEqual(first.Tokens, again.Tokens) {
		t.Errorf("got %+v, and then %+v", first, again)
	}
}

func TestALongPromptIsReadBetweenSteps(t *testing.T) {
	b, steps, before := batcherOf(t, long(t), Limits{}), 0, 0
	var reading, writing *Reply
	paused(t, b, func() {
		reading = must(b.Submit(t.Context(), Prompt{IDs: counting(0, 500)}, Tokens(1), watched(func(int) { before = steps })))
		writing = must(b.Submit(t.Context(), Prompt{IDs: []int{5}}, Tokens(8), watched(func(int) { steps++ })))
	})
	must(reading.Wait())
	if must(writing.Wait()); before != 3 {
		t.Errorf("another request got %d tokens between four pieces", before)
	}
}

func TestCachesGrowWithinTheirLimit(t *testing.T) {
	network := long(t)
	bytes := batcherOf(t, network, Limits{}).bytes
	b := batcherOf(t, network, Limits{Memory: 800 * bytes})
	if b.Limits().Context != 800 || b.Stats().Memory != 0 {
		t.Errorf("a new batcher has %+v and %+v", b.Limits(), b.Stats())
	}
	var most int64
	watch := func(int) { most = max(most, b.Stats().Memory) }
	var other *Reply
	paused(t, b, func() { other = must(b.Submit(t.Context(), Prompt{IDs: []int{7}}, Tokens(20), watched(watch))) })
	if must(other.Wait()); most > 512*bytes {
		t.Errorf("two short texts took %d bytes", most)
	}
	wantAlone(t, b, 22, counting(0, 240), counting(1, 240), counting(2, 240)) // all start, and then only one fits at a time
	b.busy.Wait()
	if stats := b.Stats(); stats.Memory > 800*bytes || stats.NewTokens != 88 {
		t.Errorf("the stats are %+v", stats)
	}
	_, err := b.model.NewBatcher(Limits{Context: 900, Memory: 800 * bytes})
	wantError(t, err, "a context of 900 tokens needs")
}

func TestNaNsOfOneRequestReachNoOther(t *testing.T) {
	for _, name := range []string{"mixtral", "gemma2"} {
		network := bare("testdata/" + name).Network
		const poison = 25
		b := batcherOf(t, network, Limits{Batch: 2})
		must(must(b.Submit(t.Context(), Prompt{IDs: []int{poison}}, Tokens(2))).Wait())
		b.busy.Wait()
		for _, c := range b.scheduler.idle[0].caches {
			c.Keys.Assign(c.Keys.Add(math.NaN()))
			c.Values.Assign(c.Values.Add(math.NaN()))
		}
		var bad, good *Reply
		paused(t, b, func() {
			bad = must(b.Submit(t.Context(), Prompt{IDs: []int{poison, 1}}))
			good = must(b.Submit(t.Context(), Prompt{IDs: []int{3}}, Tokens(4)))
		})
		_, err := bad.Wait()
		if wantError(t, err, "not finite"); !slices.Equal(idsOf(good), must(NewSession(network).Sample([]int{3}, Tokens(4)))) {
			t.Errorf("%s: a neighbour of NaNs got %v", name, idsOf(good))
		}
		wantAlone(t, b, 4, counting(0, 3), counting(1, 1), counting(2, 2)) // one of which gets those caches
	}
}

func TestRequestsAreCancelledRefusedAndClosed(t *testing.T) {
	b, one := batcherOf(t, long(t), Limits{Batch: 2, Queue: 2, Context: 40}), Prompt{IDs: []int{1}}
	ctx, cancel := context.WithCancel(t.Context())
	var cancelled, panicking, queued *Reply
	paused(t, b, func() {
		cancelled = must(b.Submit(ctx, one, watched(func(tokens int) {
			if tokens == 2 {
				cancel()
			}
		})))
		panicking = must(b.Submit(t.Context(), one, watched(func(int) { panic("a bug") })))
		queued = must(b.Submit(t.Context(), one, Tokens(math.MaxInt)))
		if _, err := b.Submit(t.Context(), one); !errors.Is(err, ErrBusy) {
			t.Errorf("past the queue came %v", err)
		}
	})
	if result, err := cancelled.Wait(); !errors.Is(err, context.Canceled) || result.NewTokens != 3 || result.Finish != 0 {
		t.Errorf("a cancelled request gave %+v and %v", result, err)
	}
	_, err := panicking.Wait()
	wantError(t, err, "panic: a bug")
	if result := must(queued.Wait()); result.Finish != Cut || result.NewTokens != 40 {
		t.Errorf("a text that fills the context gave %+v", result)
	}
	if _, err := b.Submit(t.Context(), Prompt{IDs: counting(0, 41)}); !errors.Is(err, ErrTooLong) {
		t.Errorf("past the context came %v", err)
	}
	_, err = b.Submit(t.Context(), Prompt{IDs: []int{48}})
	wantError(t, err, "no token 48")
	_, err = b.Submit(t.Context(), one, LogitBias(map[int]float64{99: 1}))
	wantError(t, err, "no token 99")

	var closing sync.WaitGroup
	paused(t, b, func() {
		queued = must(b.Submit(t.Context(), one))
		closing.Go(b.Close)
		for _, err = b.Submit(t.Context(), one); !errors.Is(err, ErrClosed); {
			_, err = b.Submit(t.Context(), one)
		}
	})
	closing.Wait()
	if _, err := queued.Wait(); !errors.Is(err, ErrClosed) || b.Stats().Memory != 0 {
		t.Errorf("closing gave %v and %+v", err, b.Stats())
	}
}

func TestEncodersAndBeamsTakeTurns(t *testing.T) {
	s := seq2seq("testdata/flan")
	b := batcherOf(t, s, Limits{})
	greedy := must(b.Submit(t.Context(), Prompt{IDs: recordedSource}, Tokens(4)))
	searched := must(b.Submit(t.Context(), Prompt{IDs: recordedSource}, Tokens(4), Beams(3)))
	for beams, r := range map[int]*Reply{1: greedy, 3: searched} {
		want := must(NewSession(must(s.Given(recordedSource))).Sample([]int{s.Start()}, Tokens(4), Beams(beams)))
		if got := idsOf(r); !slices.Equal(got, want) || must(r.Wait()).PromptTokens != len(recordedSource) {
			t.Errorf("%d beams gave %v, want %v", beams, got, want)
		}
	}
}

// A script is a constraint that allows only its ids in order.
type script struct{ ids []int }

func (s *script) Accept(int)     { s.ids = s.ids[1:] }
func (s *script) Complete() bool { return len(s.ids) == 0 }
func (s *script) Mask(logits []float32) {
	for id := range logits {
		if len(s.ids) == 0 || id != s.ids[0] {
			logits[id] = float32(math.Inf(-1))
		}
	}
}

func TestPiecesAreWholeAndStopBeforeAStopString(t *testing.T) {
	m := tiny("qwen2.gguf")
	b := must(m.NewBatcher(Limits{}))
	const text = "fox 狐狸 fob, foxes"
	for _, c := range []struct {
		stops  []string
		want   string
		finish Finish
	}{
		{nil, text, Ended},
		{[]string{"foxes!"}, text, Ended},
		{[]string{"foxes", "狸 x"}, "fox 狐狸 fob, ", Stopped},
		{[]string{"b", "fob"}, "fox 狐狸 ", Stopped},
		{[]string{"f"}, "", Stopped},
	} {
		form := func() Option { return constrained(&script{m.Tokenizer.EncodeBare(text)}) }
		reply := must(b.Submit(t.Context(), Prompt{Text: "a"}, form(), Stop(c.stops...)))
		result, pieces := must(reply.Wait()), "" // nothing has waited for a reader
		for p := range reply.Pieces() {
			pieces += strings.ToValidUTF8(p.Text, "?")
		}
		if alone := must(m.Generate("a", form(), Stop(c.stops...))); result.Text != c.want || pieces != c.want || alone != c.want || result.Finish != c.finish {
			t.Errorf("with %q got %+v, in pieces %q, and alone %q", c.stops, result, pieces, alone)
		}
	}
	_, err := m.Generate("a", constrained(&script{[]int{-1}}))
	wantError(t, err, "allows no token")
}

package lm

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/cpu"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/models/gemma"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/neox"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	bitsModel = flag.String("bits.model", "", "a quantised model, for TestARealModelGivesTheSameBits")
	bitsEvery = flag.Bool("bits.every", false, "compare the bits of every family of quantised models, and also without AVX-512")
)

func needIntegerProducts(t *testing.T) {
	if target := device.TargetOf(tensor.Zeros().Device()); target.Threads > 0 || target.Dots == ir.NoDots {
		t.Skip("it takes a CPU that multiplies quantised weights in integers")
	}
}

func quantised(network Network, bits int) Network {
	nn.Quantize(network, bits)
	return network
}

// inEveryFormat has a matrix of random blocks in each format.
func inEveryFormat() Network {
	m := llama.New(llama.Config{Vocabulary: 32, Context: 1024, Width: 256, Inner: 256, Layers: 2, Heads: 4, KeyHeads: 1, Fused: true})
	r := rand.New(rand.NewPCG(1, 2))
	m.Embedding.Weight = expect.Blocks(r, graph.Quantizations-1, 32, 1, -11)
	for i, l := range walk.All[nn.Linear](m) {
		q := graph.Quantization(i)
		l.Weight = expect.Blocks(r, q, l.Weight.Dim(0), 256/q.Values(), -11)
	}
	return m
}

var quantisedDecoders = []struct {
	name string
	make func() Network
}{
	{"every format", inEveryFormat},
	{"GPT-2", func() Network {
		return quantised(gpt2.New(gpt2.Config{Vocabulary: 32, Context: 1024, Width: 64, Layers: 1, Heads: 2}), 8)
	}},
	{"GPT-NeoX, with odd numbers of blocks and an adapter", func() Network {
		m := quantised(neox.New(neox.Config{Vocabulary: 70, Context: 1024, Width: 96, Inner: 64, Layers: 1, Heads: 4, Parallel: true}), 4)
		walk.All[nn.Linear](m)[1].SetLoRA(tensor.Randn(4, 96), tensor.Randn(96, 4), 0.01)
		return m
	}},
	{"Gemma, with a window, soft caps and a head of floats", func() Network {
		m := gemma.New(gemma.Config{
			Vocabulary: 80, Context: 1024, Width: 128, Inner: 64, Layers: 1, Heads: 2, KeyHeads: 1, Windows: []int{260}, ScoreCap: 2, LogitCap: 3, QKNorm: true,
		})
		nn.Quantize(m.Layers, 8)
		return m
	}},
	{"Qwen3, with many experts", func() Network {
		return quantised(llama.New(llama.Config{
			Vocabulary: 32, Context: 1024, Width: 64, Inner: 64, Layers: 1, Heads: 4, KeyHeads: 2, QKNorm: true, QKVBias: true,
			Experts: llama.Experts{Count: 72, Chosen: 3, Normalized: true},
		}), 8)
	}},
}

// wantSameBits computes the logits after some ids in several ways. Each capacity is a new size, so from the third on the plans have open ones.
func wantSameBits(t *testing.T, network Network, ids []int, capacities ...int) {
	r := NewSession(network).current()
	with := func(capacity int) *Session {
		s := &Session{runner: r}
		s.resize(capacity)
		return s
	}
	alone, want := with(capacities[0]), make([][]float32, len(ids)+1)
	for i := range ids {
		want[i+1] = alone.feed(ids[i:i+1], false).Float32s()
	}
	same := func(how string, length int, got []float32) {
		t.Helper()
		if !slices.Equal(got, want[length]) || slices.Min(got) == slices.Max(got) {
			t.Fatalf("after %d ids, %s: the logits begin with %v, and a token at a time with %v", length, how, got[:3], want[length][:3])
		}
	}
	var rows []int
	var caches []*nn.KVCache
	for i, capacity := range capacities {
		s, shared := with(capacity), 45*i
		s.copyFrom(alone, shared, capacity)
		for length := shared + 100; length <= len(ids); length += 1 + length%5 {
			same(fmt.Sprintf("in chunks, in a cache of %d", capacity), length, must(s.Logits(ids[:length])))
		}
		s.copyFrom(alone, len(ids), capacities[0])
		rows, caches = append(rows, len(ids)-1-shared), append(caches, s.caches...)
	}
	var next []int
	for _, start := range rows {
		next = append(next, ids[start])
	}
	for i, got := range alone.run(next, rows, 0, caches).Unbind(0) {
		same("in a batch", rows[i]+1, got.Float32s())
	}
}

func TestQuantisedLogitsHaveTheSameBitsHoweverTheyAreComputed(t *testing.T) {
	needIntegerProducts(t)
	t.Parallel()
	for i, decoder := range quantisedDecoders {
		t.Run(decoder.name, func(t *testing.T) {
			if i > 0 && !*bitsEvery {
				t.Skip("it needs -bits.every")
			}
			tensor.Seed(1)
			network := decoder.make()
			nn.Eval(network)
			if i == 0 {
				wantSameBits(t, network, counting(0, 290), 512, 1024, 300, 777)
			} else {
				wantSameBits(t, network, counting(0, 290), 512, 300)
			}
		})
	}
}

func TestQuantisedLogitsHaveTheSameBitsWithoutAVX512(t *testing.T) {
	if !cpu.X86.HasAVX512F {
		t.Skip("the other test has run without it")
	}
	if !*bitsEvery {
		t.Skip("it needs -bits.every")
	}
	t.Parallel()
	child := exec.Command(os.Args[0], "-test.run=^TestQuantisedLogitsHaveTheSameBits", "-bits.every")
	child.Env = append(os.Environ(), "GODEBUG="+os.Getenv("GODEBUG")+",cpu.avx512f=off")
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// wantSameTexts compares the texts of prompts that are submitted together, and their probabilities, with those of a plain session.
func wantSameTexts(t *testing.T, network Network, tokens int, prompts ...[]int) {
	b, session := batcherOf(t, network, Limits{}), NewSession(network)
	var replies []*Reply
	paused(t, b, func() {
		for _, prompt := range prompts {
			replies = append(replies, must(b.Submit(t.Context(), Prompt{IDs: prompt}, Tokens(tokens), LogProbs(2))))
		}
	})
	for i, ids := range prompts {
		for at, got := range must(replies[i].Wait()).Tokens {
			logits := must(session.Logits(ids))
			best, _ := greatest(logits)
			if want := scored(best, logits, 2); !reflect.DeepEqual(got, want) {
				t.Errorf("token %d after prompt %d is %v among others, and %v alone", at, i, got, want)
				break
			}
			ids = append(slices.Clip(ids), best)
		}
	}
}

func TestAQuantisedBatchGivesExactlyWhatEachGetsAlone(t *testing.T) {
	needIntegerProducts(t)
	wantSameTexts(t, inEveryFormat(), 4, counting(0, 40), append(counting(0, 35), 30, 31))
}

func TestARealModelGivesTheSameBits(t *testing.T) {
	if *bitsModel == "" {
		t.Skip("it needs -bits.model FILE")
	}
	needIntegerProducts(t)
	network, r := must(Load(*bitsModel)).Network, rand.New(rand.NewPCG(3, 4))
	text := func(length int) (ids []int) {
		for range length {
			ids = append(ids, 100+r.IntN(5000))
		}
		return ids
	}
	wantSameBits(t, network, text(290), 512, 2048, 300, 777)
	prefix, prompts := text(40), make([][]int, 12)
	for i := range prompts {
		prompts[i] = slices.Concat(prefix[:i%2*len(prefix)], text(1+7*i))
	}
	wantSameTexts(t, network, 20, prompts...)
}

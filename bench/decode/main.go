// Decode times greedy decoding here and in a peer, in turns, and prints the medians. The peer is llama.cpp
// for a GGUF file, which bench/peers/to_gguf.py can make, and otherwise transformers.
// Run it from the root of the repository, on an idle machine:
//
//	go run ./bench/decode [-model NAME] [-python PATH] [-llama-server PATH] [-prompt N] [-tokens N] [-rounds N] [-bits 8]
//
// A turn is one whole call, prompt included, after one that warms up. Both sides have the same number of threads.
// It fails unless most of the peer's tokens are those that we would choose after the same text.
// Not all need be, since llama.cpp rounds activations to 8 bits.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	python = flag.String("python", cmp.Or(os.Getenv("TINY_PYTHON"), "python3"), "a Python with transformers")
	server = flag.String("llama-server", "llama-server", "that program of llama.cpp, best built for this processor")
	name   = flag.String("model", "openai-community/gpt2", "the model: a name, a folder or a GGUF file")
	length = flag.Int("prompt", 7, "tokens in the prompt")
	tokens = flag.Int("tokens", 128, "to generate in a turn")
	rounds = flag.Int("rounds", 3, "turns that each side gets")
	bits   = flag.Int("bits", 0, "quantise our weights to 8 or 4 bits")
)

// A turn is what one call generated, and how long it took.
type turn struct {
	IDs     []int
	Seconds float64
}

// A peer is another program that has loaded the model.
type peer struct {
	name string
	take func(prompt []int) (turn, error)
	stop func()
}

func main() {
	log.SetFlags(0)
	if flag.Parse(); min(*length, *tokens, *rounds) < 1 {
		log.Fatal("-prompt, -tokens and -rounds must be 1 or more")
	}
	if err := compare(); err != nil {
		log.Fatal(err)
	}
}

func compare() error {
	if err := tensor.SetDefaultDevice("cpu"); err != nil { // where the peers are
		return err
	}
	model, err := lm.Load(*name)
	if err != nil {
		return err
	}
	if *bits != 0 {
		nn.Quantize(model, *bits)
	}
	threads, err := cpu.Share(runtime.GOMAXPROCS(0))
	if err != nil {
		return err
	}
	start := startTransformers
	if strings.HasSuffix(*name, ".gguf") {
		start = startLlamaCpp
	}
	other, err := start(threads)
	if err != nil {
		return err
	}
	defer other.stop()

	text := strings.Repeat("The history of computing begins long before the first machine was built. ", *length)
	prompt := model.Tokenizer.Encode(text)[:*length]
	ours := func(prompt []int) (t turn, err error) {
		start := time.Now()
		t.IDs, err = lm.NewSession(model).Sample(prompt, lm.Tokens(*tokens))
		t.Seconds = time.Since(start).Seconds()
		return t, err
	}
	var last [2]turn
	var speeds [2][]float64
	for round := range *rounds + 1 {
		for side, take := range []func([]int) (turn, error){other.take, ours} {
			if last[side], err = take(prompt); err != nil {
				return err
			}
			if round > 0 {
				speeds[side] = append(speeds[side], float64(len(last[side].IDs))/last[side].Seconds)
			}
		}
	}
	agreed, err := agreement(model, prompt, last[0].IDs)
	if err != nil {
		return err
	}
	if agreed < *tokens*3/4 {
		return fmt.Errorf("we would choose only %d of the peer's %d tokens: it wrote %q, and we %q",
			agreed, len(last[0].IDs), model.Tokenizer.Decode(last[0].IDs), model.Tokenizer.Decode(last[1].IDs))
	}
	theirs, own := median(speeds[0]), median(speeds[1])
	fmt.Printf("%s, %d tokens after %d, %d threads, in tokens a second: %s %.1f, tinyrepl %.1f (%.2f×). We would choose %d of its tokens.\n",
		*name, *tokens, *length, threads, other.name, theirs, own, own/theirs, agreed)
	return nil
}

// agreement returns how many of the ids after a prompt are the model's greedy choice, given those before them.
func agreement(model *lm.Model, prompt, ids []int) (agreed int, err error) {
	session := lm.NewSession(model)
	for i, id := range ids {
		chosen, err := session.Sample(slices.Concat(prompt, ids[:i]), lm.Tokens(1))
		if err != nil {
			return 0, err
		}
		if chosen[0] == id {
			agreed++
		}
	}
	return agreed, nil
}

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

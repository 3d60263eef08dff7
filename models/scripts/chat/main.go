// Chat answers each line of its input with a pretrained language model.
//
// A flag that is given wins over the model's generation_config.json, and that over a flag's default.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"runtime/debug"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name        = flag.String("model", "HuggingFaceTB/SmolLM2-135M-Instruct", "a `name` on Hugging Face, a folder or a GGUF file")
	system      = flag.String("system", "", "the system `message`")
	tokens      = flag.Int("tokens", 512, "the most tokens in an answer")
	temperature = flag.Float64("temperature", 0.3, "how random the choice is; 0 is greedy")
	topK        = flag.Int("top-k", 0, "draw from so many of the likeliest tokens; 0 is all")
	topP        = flag.Float64("top-p", 0.9, "draw from the likeliest tokens whose probabilities add up to this")
	seed        = flag.Uint64("seed", 0, "the seed of the draws; with 0 each run has its own")
	bits        = flag.Int("bits", 0, "quantise the weights to 8 or 4 bits")
)

func main() {
	log.SetFlags(0)
	debug.SetGCPercent(30) // the heap holds no weights, only what compiling leaves behind
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatalf("unexpected %q; messages come from standard input", flag.Arg(0))
	}
	if err := tensor.Try(converse); err != nil {
		log.Fatal(err)
	}
}

func converse() {
	choices := map[string]lm.Option{"tokens": lm.Tokens(*tokens), "temperature": lm.Temperature(*temperature), "top-k": lm.TopK(*topK), "top-p": lm.TopP(*topP)}
	var opts []lm.Option
	for _, o := range choices {
		opts = append(opts, lm.Fallback(o))
	}
	flag.Visit(func(given *flag.Flag) {
		if o, ok := choices[given.Name]; ok {
			opts = append(opts, o)
		}
	})
	model, err := lm.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	if *bits != 0 {
		nn.Quantize(model, *bits)
	}
	if *seed != 0 {
		tensor.Seed(*seed)
	}
	opts = append(opts, lm.Stream(func(part string) { fmt.Print(part) }))
	chat, lines := model.NewChat(*system), bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, math.MaxInt32)
	for ask(); lines.Scan(); ask() {
		if message := strings.TrimSpace(lines.Text()); message != "" {
			_, err := chat.Say(message, opts...)
			fmt.Println()
			if err != nil {
				log.Fatal(err)
			}
		}
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}

// ask shows a prompt if someone is typing.
func ask() {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprint(os.Stderr, "> ")
	}
}

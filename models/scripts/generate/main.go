// Generate continues a prompt with a pretrained language model.
//
// A flag that is given wins over the model's generation_config.json, and that over a flag's default.
package main

import (
	"flag"
	"fmt"
	"log"
	"runtime/debug"

	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name        = flag.String("model", "openai-community/gpt2", "a `name` on Hugging Face, a folder or a GGUF file")
	prompt      = flag.String("prompt", "", "the `text` to continue")
	tokens      = flag.Int("tokens", 128, "the most tokens to add")
	temperature = flag.Float64("temperature", 0.8, "how random the choice is; 0 is greedy")
	topK        = flag.Int("top-k", 0, "draw from so many of the likeliest tokens; 0 is all")
	topP        = flag.Float64("top-p", 0.95, "draw from the likeliest tokens whose probabilities add up to this")
	beams       = flag.Int("beams", 1, "search so many of the likeliest texts at once, and print the best")
	seed        = flag.Uint64("seed", 0, "the seed of the draws; with 0 each run has its own")
	bits        = flag.Int("bits", 0, "quantise the weights to 8 or 4 bits")
	lora        = flag.String("lora", "", "a `checkpoint` of the script lora")
	shard       = flag.String("shard", "", "split a model of the Llama family over these `devices`, such as cuda:0,cuda:1")
)

func main() {
	log.SetFlags(0)
	debug.SetGCPercent(30) // the heap holds no weights, only what compiling leaves behind
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatalf("unexpected %q; the text goes after -prompt, in quotes", flag.Arg(0))
	}
	if err := tensor.Try(generate); err != nil {
		log.Fatal(err)
	}
}

func generate() {
	choices := map[string]lm.Option{"tokens": lm.Tokens(*tokens), "temperature": lm.Temperature(*temperature), "top-k": lm.TopK(*topK), "top-p": lm.TopP(*topP), "beams": lm.Beams(*beams)}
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
	if *lora != "" {
		if err := model.LoadLoRA(*lora); err != nil {
			log.Fatal(err)
		}
	}
	if *shard != "" {
		network, ok := model.Network.(*llama.Model)
		if !ok {
			log.Fatalf("-shard takes a model of the Llama family, which %s is not", *name)
		}
		network.Shard(*shard)
	}
	if *seed != 0 {
		tensor.Seed(*seed)
	}
	_, err = model.Generate(*prompt, append(opts, lm.Stream(func(part string) { fmt.Print(part) }))...)
	fmt.Println()
	if err != nil {
		log.Fatal(err)
	}
}

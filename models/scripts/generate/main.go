// Generate continues prompts with a pretrained language model: that of -prompt, or the arguments, or each line of its input.
//
// A flag that is given wins over the model's generation_config.json, and that over a flag's default.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/schema"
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
	lora        = flag.String("lora", "", "an `adapter` of peft, or a checkpoint of the script lora")
	shard       = flag.String("shard", "", "split a model of the Llama family over these `devices`, such as cuda:0,cuda:1")
	form        = flag.String("schema", "", "hold the text to a JSON `schema`, or to that in a file")
	asJSON      = flag.Bool("json", false, "print a line of JSON for each prompt, as transformers' pipeline gives")
)

// held is the schema of -schema, or nil.
var held *schema.Schema

func main() {
	debug.SetGCPercent(30) // the heap holds no weights, only what compiling leaves behind
	if cli.Parse("generate [flags] [PROMPT...]"); isGiven("prompt") && flag.NArg() > 0 {
		cli.Misuse(fmt.Sprintf("unexpected %q; put the whole prompt in quotes", flag.Arg(0)))
	}
	cli.Check(tensor.Try(generate))
}

func isGiven(name string) (given bool) {
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	return given
}

func generate() {
	var opts []lm.Option
	for name, o := range map[string]lm.Option{
		"tokens": lm.Tokens(*tokens), "temperature": lm.Temperature(*temperature), "top-k": lm.TopK(*topK), "top-p": lm.TopP(*topP), "beams": lm.Beams(*beams),
	} {
		if !isGiven(name) {
			o = lm.Fallback(o)
		}
		opts = append(opts, o)
	}
	if *form != "" {
		held = readSchema(*form)
		opts = append(opts, lm.Schema(held))
	}
	model, err := lm.Load(*name)
	cli.Check(err)
	if *bits != 0 {
		nn.Quantize(model, *bits)
	}
	if *lora != "" {
		cli.Check(model.LoadLoRA(*lora))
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
	if isGiven("prompt") {
		write(model, *prompt, opts)
		return
	}
	for prompts := range cli.Texts(1) {
		write(model, prompts[0], opts)
	}
}

func readSchema(textOrPath string) *schema.Schema {
	text := []byte(textOrPath)
	if !strings.HasPrefix(strings.TrimSpace(textOrPath), "{") {
		file, err := os.ReadFile(textOrPath)
		cli.Check(err)
		text = file
	}
	s, err := schema.Compile(text)
	cli.Check(err)
	return s
}

func write(model *lm.Model, prompt string, opts []lm.Option) {
	if *asJSON {
		text, err := model.Generate(prompt, opts...)
		cli.Check(err)
		checkWhole(text)
		if _, responds := model.Network.(*lm.Seq2Seq); !responds && held == nil {
			text = prompt + text
		}
		cli.PrintJSON([]map[string]string{{"generated_text": text}})
		return
	}
	text, err := model.Generate(prompt, append(opts, lm.Stream(func(part string) { fmt.Print(part) }))...)
	fmt.Println()
	cli.Check(err)
	checkWhole(text)
}

func checkWhole(text string) {
	if held == nil {
		return
	}
	if _, whole := held.Match(text); !whole {
		log.Fatal("the text ran out of tokens before it fitted the schema; raise -tokens, or bound its strings and arrays")
	}
}

// Chat answers each of its arguments, or else each line of its input, with a pretrained language model.
//
// A flag that is given wins over the model's generation_config.json, and that over a flag's default.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/cli"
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
	asJSON      = flag.Bool("json", false, "print the conversation after each answer as a line of JSON, as transformers' pipeline gives")
)

func main() {
	debug.SetGCPercent(30) // the heap holds no weights, only what compiling leaves behind
	cli.Parse("chat [flags] [MESSAGE...]")
	cli.Check(tensor.Try(converse))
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
	cli.Check(err)
	if *bits != 0 {
		nn.Quantize(model, *bits)
	}
	if *seed != 0 {
		tensor.Seed(*seed)
	}
	chat := model.NewChat(*system)
	ask()
	for lines := range cli.Texts(1) {
		if message := strings.TrimSpace(lines[0]); message != "" {
			answer(chat, message, opts)
		}
		ask()
	}
}

func answer(chat *lm.Chat, message string, opts []lm.Option) {
	if !*asJSON {
		_, err := chat.Say(message, append(opts, lm.Stream(func(part string) { fmt.Print(part) }))...)
		fmt.Println()
		cli.Check(err)
		return
	}
	_, err := chat.Say(message, opts...)
	cli.Check(err)
	var messages []map[string]string
	for _, m := range chat.Messages {
		messages = append(messages, map[string]string{"role": m.Role, "content": m.Content})
	}
	cli.PrintJSON([]map[string]any{{"generated_text": messages}})
}

// ask shows a prompt if someone is typing.
func ask() {
	if info, err := os.Stdin.Stat(); err == nil && flag.NArg() == 0 && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprint(os.Stderr, "> ")
	}
}

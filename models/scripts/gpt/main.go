// Gpt trains a small GPT on the characters of a text file, and then writes a sample.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	data    = flag.String("data", "", "a text `file`, or - for standard input; without it Tiny Shakespeare is downloaded")
	steps   = flag.Int("steps", 2000, "steps of the optimizer")
	batch   = flag.Int("batch", 16, "windows of text in a step")
	context = flag.Int("context", 64, "characters in a window")
	width   = flag.Int("width", 128, "features of each character")
	layers  = flag.Int("layers", 4, "layers of the model")
	heads   = flag.Int("heads", 4, "attention heads in each layer")
	dropout = flag.Float64("dropout", 0, "the rate of dropout")
	lr      = flag.Float64("lr", 2e-3, "the peak learning rate")
	seed    = flag.Uint64("seed", 1, "the seed of the weights, the shuffling, dropout and the sample")
	sample  = flag.Int("sample", 500, "characters to write at the end")
	asJSON  = flag.Bool("json", false, "print the held-out loss and the sample as a line of JSON")
	run     = train.NewRun("gpt")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *steps < 1 || *batch < 1 || *context < 1 || !(*lr > 0) {
		log.Fatal("gpt takes only flags, and -steps, -batch, -context and -lr must be positive; see -h")
	}
	cli.Check(tensor.Try(learn))
}

func read() (text *datasets.Text, err error) {
	if *data == "" {
		return datasets.TinyShakespeare()
	}
	err = cli.WithFile(*data, func(path string) (err error) {
		text, err = datasets.TextFile(path)
		return err
	})
	return text, err
}

func learn() {
	text, err := read()
	cli.Check(err)
	windows, held, err := lm.Windows(text.Tokens(), *context)
	cli.Check(err)

	tensor.Seed(*seed)
	model := gpt2.New(gpt2.Config{Vocabulary: len(text.Alphabet), Context: *context, Width: *width, Layers: *layers, Heads: *heads, Dropout: *dropout})
	opt := optim.NewAdamW(nn.Parameters(model), *lr, optim.Betas(0.9, 0.99), optim.WeightDecay(0.1), optim.MaxGradNorm(1))
	run.Model, run.Notes = model, map[string]string{"alphabet": string(text.Alphabet)}
	run.NoteData(text.Content)
	run.MayChange("sample", "json")
	cli.Check(run.Fit(opt, windows, *batch, *steps, func(ids, next *tensor.Tensor) *tensor.Tensor { return lm.Loss(model, ids, next) }))
	if !run.Leads() {
		return
	}

	loss := lm.MeanLoss(model, held.Batches(*batch))
	if !*asJSON {
		fmt.Printf("held-out loss: %.4f\n", loss)
	}
	cli.Check(run.Log("test/loss", loss))

	// The sample follows the first character of the text. When it fills the context, the older half goes.
	ids, session := text.Tokens().Narrow(0, 0, 1).Ints(), lm.NewSession(model)
	for len(ids) <= *sample {
		recent := ids[max(0, len(ids)-(*context+1)/2):]
		more, err := session.Sample(recent, lm.Tokens(min(*context-len(recent), *sample-len(ids))+1), lm.Temperature(0.8))
		cli.Check(err)
		if ids = append(ids, more...); !*asJSON {
			fmt.Print(text.Decode(tensor.New(more)))
		}
	}
	if *asJSON {
		cli.PrintJSON(map[string]any{"loss": loss, "sample": text.Decode(tensor.New(ids[1:]))})
	} else {
		fmt.Println()
	}
}

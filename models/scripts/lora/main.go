// Lora adapts a pretrained language model to a text file, by training updates of low rank.
// The result is a folder that peft loads, and the script generate as its -model. Of a GGUF file there is only the checkpoint,
// which generate takes after -lora.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name    = flag.String("model", "openai-community/gpt2", "a `name` on Hugging Face, a folder or a GGUF file")
	data    = flag.String("data", "", "the text `file` to learn from, or - for standard input")
	rank    = flag.Int("rank", 8, "the rank of the updates")
	steps   = flag.Int("steps", 200, "steps of the optimizer")
	batch   = flag.Int("batch", 4, "windows of text in a step")
	context = flag.Int("context", 64, "tokens in a window")
	lr      = flag.Float64("lr", 1e-3, "the peak learning rate")
	bits    = flag.Int("bits", 0, "quantise the frozen weights to 8 or 4 bits")
	seed    = flag.Uint64("seed", 1, "the seed of the updates and the shuffling")
	asJSON  = flag.Bool("json", false, "print the held-out loss as a line of JSON")
	run     = train.NewRun("lora")
)

func main() {
	run.AddOut("the adapter")
	run.MayChange("json")
	if cli.Parse("lora -data FILE [flags]"); flag.NArg() > 0 || *data == "" {
		cli.Misuse("name the text to learn from with -data")
	}
	if *rank < 1 || *steps < 1 || *batch < 1 || *context < 1 || !(*lr > 0) {
		log.Fatal("-rank, -steps, -batch, -context and -lr must be positive")
	}
	cli.Check(tensor.Try(adapt))
}

func adapt() {
	var text *datasets.Text
	cli.Check(cli.WithFile(*data, func(path string) (err error) {
		text, err = datasets.TextFile(path)
		return err
	}))
	source, err := hub.Open(*name)
	cli.Check(err)
	if source.IsAdapter() {
		log.Fatalf("%s is an adapter; name its base, with -resume to go on training", *name)
	}
	model, err := lm.Load(*name)
	cli.Check(err)
	if *context > model.Context() {
		log.Fatalf("-context %d is more than the model's %d", *context, model.Context())
	}
	windows, held, err := lm.Windows(tensor.NewAs(tensor.Int64, model.Tokenizer.Encode(text.Content)), *context)
	cli.Check(err)
	held = held.Slice(0, min(held.Len(), 64))
	if *bits != 0 {
		nn.Quantize(model, *bits)
	}
	if !run.Resume && run.Leads() && !*asJSON {
		fmt.Printf("held-out loss before: %.4f\n", lm.MeanLoss(model, held.Batches(*batch)))
	}

	tensor.Seed(*seed)
	run.Notes = model.LoRANotes()
	run.Notes["model"] = *name
	run.NoteWeights(model.Network)
	run.Model = model.AddLoRA(*rank)
	run.NoteData(text.Content)
	opt := optim.NewAdamW(nn.Parameters(model), *lr, optim.WeightDecay(0), optim.MaxGradNorm(1))
	cli.Check(run.Fit(opt, windows, *batch, *steps, func(ids, next *tensor.Tensor) *tensor.Tensor { return lm.Loss(model, ids, next) }))
	if !run.Leads() {
		return
	}
	loss := lm.MeanLoss(model, held.Batches(*batch))
	if *asJSON {
		cli.PrintJSON(map[string]float64{"loss": loss})
	} else {
		fmt.Printf("held-out loss: %.4f\n", loss)
	}
	cli.Check(run.Log("test/loss", loss))
	if !source.IsGGUF() || run.Out != "" {
		cli.Check(run.SaveResult(model.SaveLoRA))
	}
}

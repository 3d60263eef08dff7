// Lora adapts a pretrained language model to a text file, by training updates of low rank.
// The script generate takes its checkpoint after -lora.
package main

import (
	"flag"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name    = flag.String("model", "openai-community/gpt2", "a `name` on Hugging Face, a folder or a GGUF file")
	data    = flag.String("data", "", "the text `file` to learn from")
	rank    = flag.Int("rank", 8, "the rank of the updates")
	steps   = flag.Int("steps", 200, "steps of the optimizer")
	batch   = flag.Int("batch", 4, "windows of text in a step")
	context = flag.Int("context", 64, "tokens in a window")
	lr      = flag.Float64("lr", 1e-3, "the peak learning rate")
	bits    = flag.Int("bits", 0, "quantise the frozen weights to 8 or 4 bits")
	seed    = flag.Uint64("seed", 1, "the seed of the updates and the shuffling")
	run     = train.NewRun("lora")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() > 0 || *data == "" {
		log.Fatal("usage: lora -data FILE [flags]; see -h")
	}
	if *rank < 1 || *steps < 1 || *batch < 1 || *context < 1 || !(*lr > 0) {
		log.Fatal("-rank, -steps, -batch, -context and -lr must be positive")
	}
	check(tensor.Try(adapt))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func adapt() {
	text, err := datasets.TextFile(*data)
	check(err)
	model, err := lm.Load(*name)
	check(err)
	if *context > model.Context() {
		log.Fatalf("-context %d is more than the model's %d", *context, model.Context())
	}
	windows, held, err := lm.Windows(tensor.NewAs(tensor.Int64, model.Tokenizer.Encode(text.Content)), *context)
	check(err)
	held = held.Slice(0, min(held.Len(), 64))
	if *bits != 0 {
		nn.Quantize(model, *bits)
	}
	if !run.Resume && run.Leads() {
		fmt.Printf("held-out loss before: %.4f\n", lm.MeanLoss(model, held.Batches(*batch)))
	}

	tensor.Seed(*seed)
	run.Notes = model.LoRANotes()
	run.Notes["model"] = *name
	run.NoteWeights(model.Network)
	run.Model = model.AddLoRA(*rank)
	run.NoteData(text.Content)
	opt := optim.NewAdamW(nn.Parameters(model), *lr, optim.WeightDecay(0), optim.MaxGradNorm(1))
	check(run.Fit(opt, windows, *batch, *steps, func(ids, next *tensor.Tensor) *tensor.Tensor { return lm.Loss(model, ids, next) }))
	if run.Leads() {
		loss := lm.MeanLoss(model, held.Batches(*batch))
		fmt.Printf("held-out loss: %.4f\n", loss)
		check(run.Log("test/loss", loss))
	}
}

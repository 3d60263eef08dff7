// Jobs times what people run, from embedding a query to training a model, through the public API with its defaults:
//
//	go run ./bench/jobs -data FOLDER [-for DURATION] NAME...
//
// bench/peers/prepare_jobs.py writes the folder, and the scripts *_jobs.py beside it do the same work in other tools.
// It prints a line for each job: the name, the median milliseconds a call, and the seconds that loading it and three calls took.
// With -serve it takes the names from its input, as bench/compare has every side do.
package main

import (
	"log"

	"github.com/tinyrepl/tinyrepl/bench/internal/turns"
)

var jobs = []turns.Job{
	{Name: "queries", Load: queries},
	{Name: "corpus", Load: corpus},
	{Name: "vit", Load: classify("google/vit-base-patch16-224", 1)},
	{Name: "resnet50", Load: classify("timm/resnet50.a1_in1k", 8)},
	{Name: "speech", Load: speech},
	{Name: "prompt-q8", Load: generation{file: "smol-q8.gguf", prompt: 512, tokens: 1}.load},
	{Name: "decode-q8", Load: generation{file: "smol-q8.gguf", prompt: 1, tokens: 64}.load},
	{Name: "prompt-q4k", Load: generation{file: "wide-q4k.gguf", prompt: 256, tokens: 1}.load},
	{Name: "decode-q4k", Load: generation{file: "wide-q4k.gguf", prompt: 1, tokens: 32}.load},
	{Name: "train-resnet", Load: trainResNet},
	{Name: "train-mobile", Load: trainMobile},
	{Name: "train-lstm", Load: trainLSTM},
	{Name: "train-bert", Load: trainBERT},
	{Name: "train-gpt2", Load: trainGPT2},
}

func main() { turns.Main(jobs) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package main

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/bench/internal/turns"
	"github.com/tinyrepl/tinyrepl/models/onnx"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// These are the jobs of the same names in bench/jobs, from ONNX files instead of the zoo.
func init() {
	tasks["onnx-queries"] = func() func() {
		embed, queries := onnxEmbedder(), texts()[:64]
		return func() {
			for query := range slices.Chunk(queries, 1) {
				embed(query)
			}
		}
	}
	tasks["onnx-corpus"] = func() func() {
		embed, corpus := onnxEmbedder(), texts()
		slices.SortStableFunc(corpus, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
		return func() {
			for batch := range slices.Chunk(corpus, 16) {
				embed(batch)
			}
		}
	}
	tasks["onnx-resnet50"] = onnxClassifier("resnet50.onnx")
	tasks["onnx-vit"] = onnxClassifier("vit.onnx")
}

func onnxEmbedder() func(texts []string) {
	model, words := must(onnx.Load(files("minilm.onnx")[0])), must(tokenizer.Load("sentence-transformers/all-MiniLM-L6-v2"))
	return func(texts []string) {
		rows, longest := make([][]int, len(texts)), 0
		for i, text := range texts {
			rows[i] = words.EncodeAtMost(text, 256)
			longest = max(longest, len(rows[i]))
		}
		ids, present := make([]int, len(rows)*longest), make([]int, len(rows)*longest)
		for i, row := range rows {
			copy(ids[i*longest:], row)
			copy(present[i*longest:], slices.Repeat([]int{1}, len(row)))
		}
		mask := tensor.New(present, len(rows), longest)
		inputs := state.Dict{"input_ids": tensor.New(ids, len(rows), longest), "attention_mask": mask, "token_type_ids": tensor.New(make([]int, len(ids)), len(rows), longest)}
		must(model.Run(inputs))["last_hidden_state"].Mul(mask.Unsqueeze(2)).Sum(1).Normalize(2, 1).Realize()
	}
}

func onnxClassifier(file string) turns.Loader {
	return func() func() {
		model := must(onnx.Load(files(file)[0]))
		inputs := state.Dict{"x": tensor.Randn(model.Inputs[0].Shape...).Realize()}
		return func() { must(model.Run(inputs)) }
	}
}

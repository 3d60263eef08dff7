package main

import (
	"context"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/bench/internal/turns"
	"github.com/tinyrepl/tinyrepl/models/text"
)

func init() {
	const question = "What is this about?"
	ctx := context.Background()
	tasks["embed"] = onTexts("sentence-transformers/all-mpnet-base-v2", 32, func(m *text.Model, all []string) { must(m.Embed(ctx, all...)) })
	tasks["rerank"] = onTexts("cross-encoder/ms-marco-MiniLM-L6-v2", 128, func(m *text.Model, all []string) { must(m.Rerank(ctx, question, all...)) })
	tasks["label"] = onTexts("distilbert/distilbert-base-uncased-finetuned-sst-2-english", 64, func(m *text.Model, all []string) { must(m.Classify(ctx, all...)) })
	tasks["entities"] = onTexts("dslim/bert-base-NER", 32, func(m *text.Model, all []string) { must(m.Entities(ctx, all...)) })
	tasks["zero-shot"] = onTexts("cross-encoder/nli-deberta-v3-xsmall", 16, func(m *text.Model, all []string) {
		must(m.ZeroShot(ctx, text.Candidates{Labels: []string{"travel", "science", "law"}}, all...))
	})
	tasks["answer"] = onTexts("distilbert/distilbert-base-cased-distilled-squad", 64, func(m *text.Model, all []string) {
		for sentences := range slices.Chunk(all, 8) {
			must(m.Answer(ctx, question, strings.Join(sentences, " ")))
		}
	})
	tasks["fill"] = onTexts("answerdotai/ModernBERT-base", 16, func(m *text.Model, all []string) {
		for _, sentence := range all {
			must(m.Fill(ctx, sentence+" [MASK].", 5))
		}
	})
}

// onTexts returns a task that an encoder does on the first so many texts.
func onTexts(name string, count int, task func(*text.Model, []string)) turns.Loader {
	return func() func() {
		model, all := must(text.Load(name)), texts()[:count]
		return func() { task(model, all) }
	}
}

package main

import (
	"os"
	"strings"

	"github.com/tinyrepl/tinyrepl/bench/internal/turns"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/bert"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/models/whisper"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func miniLM() *bert.Model {
	model, err := bert.Load("sentence-transformers/all-MiniLM-L6-v2")
	check(err)
	return model
}

func sentences() []string {
	text, err := os.ReadFile(turns.Data("sentences.txt"))
	check(err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// queries embeds 64 sentences, each in a call of its own.
func queries() func() {
	model, all := miniLM(), sentences()
	return func() {
		for i := range 64 {
			model.Embed(all[i]).Realize()
		}
	}
}

// corpus embeds all the sentences in one call.
func corpus() func() {
	model, all := miniLM(), sentences()
	return func() { model.Embed(all...).Realize() }
}

// classify runs a pretrained network on a batch of images that are decoded and scaled already.
func classify(name string, batch int) turns.Loader {
	return func() func() {
		model, err := vision.Load(name)
		check(err)
		logits := jit.New(func(images *tensor.Tensor) (out *tensor.Tensor) {
			tensor.NoGrad(func() { out = model.Network.Forward(images) })
			return out
		})
		images := tensor.Randn(batch, 3, 224, 224).Realize()
		return func() { logits(images).Realize() }
	}
}

func speech() func() {
	model, err := whisper.Load("openai/whisper-tiny")
	check(err)
	recording := turns.Data("speech.wav")
	return func() {
		_, err := model.Transcribe(recording, whisper.Language("en"))
		check(err)
	}
}

// A generation reads a prompt of so many ids with the model in a GGUF file, and then chooses tokens greedily.
type generation struct {
	file           string
	prompt, tokens int
}

func (g generation) load() func() {
	model, err := lm.Load(turns.Data(g.file))
	check(err)
	session := lm.NewSession(model)
	var prompt []int
	for i := range g.prompt {
		prompt = append(prompt, 100+i)
	}
	return func() {
		prompt[0]++ // or the session would have it all in its cache
		_, err := session.Sample(prompt, lm.Tokens(g.tokens))
		check(err)
	}
}

package main

import (
	"context"

	"github.com/tinyrepl/tinyrepl/models/diffusion"
	"github.com/tinyrepl/tinyrepl/models/lm"
)

func init() {
	tasks["translate"] = translate(1)
	tasks["translate-beams"] = translate(4)
	tasks["diffuse"] = func() func() {
		model := must(diffusion.Load("google/ddpm-cifar10-32"))
		return func() {
			for _, count := range []int{1, 4} {
				must(model.Sample(context.Background(), count, diffusion.Steps(5))).Float32s()
			}
		}
	}
}

func translate(beams int) func() func() {
	return func() func() {
		model, sentences := must(lm.Load("google-t5/t5-small")), texts()[:8]
		return func() {
			for _, text := range sentences {
				must(model.Generate("translate English to German: "+text, lm.Tokens(64), lm.Beams(beams)))
			}
		}
	}
}

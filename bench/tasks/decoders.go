package main

import "github.com/tinyrepl/tinyrepl/models/lm"

func init() {
	tasks["generate"] = func() func() {
		model, prompts := must(lm.Load("EleutherAI/pythia-70m")), texts()[:8]
		return func() {
			for _, prompt := range prompts {
				must(model.Generate(prompt, lm.Tokens(32), lm.Temperature(0)))
			}
		}
	}
	tasks["chat"] = func() func() {
		model, messages := must(lm.Load("HuggingFaceTB/SmolLM2-135M-Instruct")), texts()[:4]
		return func() {
			for _, message := range messages {
				must(model.NewChat("").Say(message, lm.Tokens(24), lm.Temperature(0)))
			}
		}
	}
}

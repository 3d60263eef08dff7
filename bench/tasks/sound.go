package main

import (
	"context"

	"github.com/tinyrepl/tinyrepl/models/speech"
)

func init() {
	tasks["transcribe-ctc"] = transcribe("facebook/wav2vec2-base-960h")
	tasks["transcribe-whisper"] = transcribe("openai/whisper-tiny")
}

func transcribe(name string) func() func() {
	return func() func() {
		model, paths := must(speech.Load(name)), files("utterance-*.wav")
		return func() {
			for _, path := range paths {
				must(model.Transcribe(context.Background(), path))
			}
		}
	}
}

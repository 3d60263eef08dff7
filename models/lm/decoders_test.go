package lm

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/state"
)

func TestLogitsAndGradientsAreTransformers(t *testing.T) {
	for _, name := range []string{"gpt2", "llama", "mistral", "qwen2"} {
		network := tiny(name).Network
		oracle.Agrees(t, "testdata/"+name, network, 1e-4, func(in state.Dict) state.Dict {
			return state.Dict{"logits": network.Forward(in["ids"])}
		})
	}
}

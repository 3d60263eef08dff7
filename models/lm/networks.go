package lm

import (
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/gemma"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/neox"
)

type reader func(*hub.Repo) (Network, error)

// readers has the architectures by the model_type of a config.json, and ggufReaders by GGUF's names.
var (
	readers = map[string]reader{
		"gpt2": by(gpt2.Read), "gpt_neox": by(neox.Read), "gemma2": by(gemma.Read), "gemma3": by(gemma.Read), "gemma3_text": by(gemma.Read),
		"llama": by(llama.Read), "mistral": by(llama.Read), "mixtral": by(llama.Read), "phi3": by(llama.Read),
		"qwen2": by(llama.Read), "qwen3": by(llama.Read), "qwen3_moe": by(llama.Read),
	}
	ggufReaders = map[string]reader{
		"gptneox": by(neox.Read), "gemma2": by(gemma.Read), "gemma3": by(gemma.Read),
		"llama": by(llama.Read), "phi3": by(llama.Read), "qwen2": by(llama.Read), "qwen3": by(llama.Read), "qwen3moe": by(llama.Read),
	}
)

func by[N Network](read func(*hub.Repo) (N, error)) reader {
	return func(r *hub.Repo) (Network, error) { return read(r) }
}

// readNetwork returns a model's network, and the name of its architecture.
func readNetwork(r *hub.Repo) (network Network, architecture string, err error) {
	decoders, others := readers, encoderDecoders
	if r.IsGGUF() {
		decoders, others = ggufReaders, nil
	}
	if architecture, err = r.Architecture(append(slices.Sorted(maps.Keys(decoders)), others...)...); err != nil {
		return nil, "", err
	}
	if read := decoders[architecture]; read != nil {
		network, err = read(r)
	} else {
		network, err = readSeq2Seq(r, architecture)
	}
	return network, architecture, err
}

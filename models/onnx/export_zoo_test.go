package onnx

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/bart"
	towers "github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/models/diffusion"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/gemma"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/neox"
	"github.com/tinyrepl/tinyrepl/models/t5"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/models/wav2vec2"
	"github.com/tinyrepl/tinyrepl/models/whisper"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func loaded[T any](model T, err error) T {
	if err != nil {
		panic(err)
	}
	return model
}

// paddingOfRows is 1 but for the end of the first row.
func paddingOfRows(rows, length int) ten {
	return tensor.Arange(rows*length).Reshape(rows, length).Ne(max(length-1, 1)).Or(tensor.Full(length == 1)).Cast(tensor.Int64).Realize()
}

func decoderCase(network nn.Layer) exported {
	return exported{
		fn: ofX(network.Forward), sizes: [][]int{{1, 3}, {1, 1}, {3, 6}, {2, 14}},
		inputs: func(s ...int) state.Dict { return state.Dict{"x": idsOf(20, s...)} },
	}
}

func encoderCase(network *encoder.Model) exported {
	const end = 2 // the token by which BART classifies
	return exported{
		fn: func(in state.Dict) state.Dict {
			return state.Dict{"logits": network.Run(encoder.Batch{IDs: in["ids"], Mask: in["mask"]})}
		},
		inputs: func(s ...int) state.Dict {
			return state.Dict{"ids": idsOf(20, s...).Put(end, tensor.Ellipsis(), 0), "mask": paddingOfRows(s[0], s[1])}
		},
		sizes: [][]int{{1, 5}, {1, 1}, {3, 14}},
	}
}

func seq2seqCase(forward func(source, mask, target ten) ten) exported {
	return exported{
		fn: func(in state.Dict) state.Dict {
			return state.Dict{"logits": forward(in["source"], in["mask"], in["target"])}
		},
		inputs: func(s ...int) state.Dict {
			return state.Dict{"source": idsOf(20, s[0], s[1]), "mask": paddingOfRows(s[0], s[1]), "target": idsOf(20, s[0], s[2])}
		},
		sizes: [][]int{{1, 4, 4}, {2, 1, 1}, {3, 13, 6}},
	}
}

// zoo has a case for each tiny checkpoint.
func zoo() map[string]func() exported {
	cases := map[string]func() exported{}
	add := func(folder, names string, load func(path string) exported) {
		for name := range strings.FieldsSeq(names) {
			cases[folder+"-"+name] = func() exported { return load("../" + folder + "/testdata/" + name) }
		}
	}
	add("lm", "gpt2", func(path string) exported { return decoderCase(loaded(gpt2.Load(path))) })
	add("lm", "llama mistral mixtral qwen2 qwen3 qwen3_moe", func(path string) exported { return decoderCase(loaded(llama.Load(path))) })
	add("lm", "phi3", func(path string) exported { // which has other frequencies past a length
		e := decoderCase(loaded(llama.Load(path)))
		e.sizes, e.refused = e.sizes[:3], e.sizes[3:]
		return e
	})
	add("lm", "gemma2 gemma3_text", func(path string) exported { return decoderCase(loaded(gemma.Load(path))) })
	add("lm", "gpt_neox", func(path string) exported { return decoderCase(loaded(neox.Load(path))) })
	add("lm", "t5 flan", func(path string) exported { return seq2seqCase(loaded(t5.Load(path)).Forward) })
	add("lm", "bart marian", func(path string) exported { return seq2seqCase(loaded(bart.Load(path)).Forward) })
	add("text", "bert distilbert roberta mpnet deberta-v2 deberta-v3 modernbert bart", func(path string) exported { return encoderCase(loaded(text.Load(path)).Network) })
	add("vision", "bottleneck convnext convnextv2 efficientnet mobilenet_v2 timm_efficientnet timm_mobilenet dinov2 dinov2_registers", func(path string) exported {
		features := loaded(vision.Load(path)).Network.(vision.Backbone).Features
		return exported{fn: ofX(features), inputs: justX, sizes: [][]int{{1, 3, 32, 32}, {2, 3, 37, 70}}}
	})
	for name, side := range map[string]int{"vit": 24, "siglip": 16} {
		add("vision", name, func(path string) exported {
			features := loaded(vision.Load(path)).Network.(vision.Backbone).Features
			return exported{fn: ofX(features), inputs: justX, sizes: [][]int{{1, 3, side, side}, {3, 3, side, side}}}
		})
	}
	add("vision", "clip", func(path string) exported {
		m := loaded(vision.Load(path)).Network.(*towers.Model)
		return exported{
			fn: func(in state.Dict) state.Dict {
				return state.Dict{"y": m.Logits(m.EmbedImages(in["x"]), m.EmbedTexts(in["ids"], nil))}
			},
			inputs: func(s ...int) state.Dict {
				return state.Dict{"x": waveOf(1, s[0], 3, 16, 16), "ids": idsOf(20, s[1], s[2])}
			},
			sizes: [][]int{{1, 1, 4}, {3, 2, 6}},
		}
	})
	add("vision", "detr", func(path string) exported {
		m := loaded(vision.LoadDetector(path)).Network
		return exported{
			fn: func(in state.Dict) state.Dict {
				logits, boxes := m.Predict(in["x"], in["mask"])
				return state.Dict{"logits": logits, "boxes": boxes}
			},
			inputs: func(s ...int) state.Dict {
				return state.Dict{"x": waveOf(1, s[0], 3, s[1], s[2]), "mask": tensor.Ones(s[0], s[1]-20, s[2]).Pad([]int{0, 0, 0, 20})}
			},
			sizes: [][]int{{1, 64, 64}, {2, 70, 100}},
		}
	})
	add("speech", "base large", func(path string) exported {
		m := loaded(wav2vec2.Load(path))
		return exported{fn: ofX(func(x ten) ten { return m.Logits(x, nil) }), inputs: justX, sizes: [][]int{{1, 2000}, {2, 3333}, {1, 1500}}}
	})
	add("whisper", "multilingual", func(path string) exported {
		m := loaded(whisper.Load(path))
		return exported{
			fn:     func(in state.Dict) state.Dict { return state.Dict{"logits": m.Decode(in["ids"], m.Encode(in["x"]))} },
			inputs: func(s ...int) state.Dict { return state.Dict{"x": waveOf(1, s[0], 20, 200), "ids": idsOf(20, s...)} },
			sizes:  [][]int{{1, 3}, {2, 1}, {3, 7}},
		}
	})
	add("diffusion", "tiny", func(path string) exported {
		m := loaded(diffusion.Load(path)).UNet
		return exported{
			fn: func(in state.Dict) state.Dict { return state.Dict{"noise": m.Forward(in["x"], in["t"], nil)} },
			inputs: func(s ...int) state.Dict {
				return state.Dict{"x": waveOf(1, s[0], 3, s[1], s[2]), "t": idsOf(40, s[0])}
			},
			sizes: [][]int{{1, 8, 8}, {2, 4, 12}},
		}
	})
	return cases
}

func TestExportedZooGivesOurResults(t *testing.T) {
	cases := map[string]exported{}
	for name, load := range zoo() {
		if os.Getenv("TINY_TEST_MODELS") != "" || slices.Contains([]string{"lm-mistral", "vision-vit"}, name) {
			cases[name] = load()
		}
	}
	checkExports(t, cases)
}

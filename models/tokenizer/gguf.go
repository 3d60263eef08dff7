package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/state"
)

// The kinds of token in a GGUF file that are not ordinary.
const (
	unknownToken = 2 + iota
	controlToken
	userToken
	unusedToken
)

type metadata map[string]any

func (m metadata) flag(key string, otherwise bool) bool {
	if on, given := m["tokenizer.ggml."+key].(bool); given {
		return on
	}
	return otherwise
}

func list[T any](m metadata, key string) []T {
	all, _ := m["tokenizer.ggml."+key].([]T)
	return all
}

// readGGUF returns the tokenizer.json that a GGUF file's metadata stands for.
func readGGUF(r *hub.Repo) (*file, error) {
	weights, err := r.Weights(state.Packed())
	if err != nil {
		return nil, err
	}
	m := metadata(weights.Metadata)
	f := &file{Model: modelFile{Type: "BPE", Vocab: vocabulary{}}, named: map[string]string{}}
	f.template, _ = m["tokenizer.chat_template"].(string)
	tokens, kinds := list[string](m, "tokens"), list[int](m, "token_type")
	for id, token := range tokens {
		if id < len(kinds) && unknownToken <= kinds[id] && kinds[id] <= unusedToken {
			f.AddedTokens = append(f.AddedTokens, addedToken{ID: id, Content: token, Special: kinds[id] != userToken})
		}
		f.Model.Vocab[token] = id
	}
	for name, key := range map[string]string{"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"} {
		if id, ok := m["tokenizer.ggml."+key+"_token_id"].(int); ok && 0 <= id && id < len(tokens) {
			f.named[name+"_token"] = tokens[id]
		}
	}
	f.ends = m.ends(f.Model.Vocab)
	kind, _ := m["tokenizer.ggml.model"].(string)
	switch kind {
	case "llama":
		f.sentencePiece(m)
	case "gpt2":
		err = f.byteLevel(m)
	default:
		err = unsupported("model", kind)
	}
	if err != nil {
		return nil, fmt.Errorf("the tokenizer of %s: %w", r, err)
	}
	if bos, ok := f.Model.Vocab[f.named["bos_token"]]; ok && m.flag("add_bos_token", kind == "llama" || f.Model.IgnoreMerges) {
		f.before = []int{bos}
	}
	if eos, ok := f.Model.Vocab[f.named["eos_token"]]; ok && m.flag("add_eos_token", false) {
		f.after = []int{eos}
	}
	return f, nil
}

// endSpellings are the tokens at which llama.cpp stops, whether or not the file says so.
var endSpellings = []string{
	"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<end_of_turn>", "<end_of_utterance>",
	"<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<eos>", "<turn|>", "<|tool_response>", "<｜end▁of▁sentence｜>", "[e~[",
	"<|return|>", "<|call|>", "<|calls|>", "<|flush|>",
	"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]", "<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>", "<|file_sep|>",
}

// ends returns the ids that end a text or a turn, in order.
func (m metadata) ends(vocab vocabulary) (ids []int) {
	has := func(token string) bool { _, ok := vocab[token]; return ok }
	// Where a turn has several messages, <|end|> ends only one of those.
	several := has("<|return|>") && has("<|call|>") || has("<|flush|>") && has("<|calls|>")
	for _, token := range endSpellings {
		if has(token) && (token != "<|end|>" || !several) {
			ids = append(ids, vocab[token])
		}
	}
	// In some vocabularies this is ordinary text, a tag of HTML.
	if id, kinds := vocab["</s>"], list[int](m, "token_type"); has("</s>") && id < len(kinds) && kinds[id] == controlToken {
		ids = append(ids, id)
	}
	for _, key := range []string{"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"} {
		if id, ok := m["tokenizer.ggml."+key+"_token_id"].(int); ok && 0 <= id && id < len(list[string](m, "tokens")) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (f *file) sentencePiece(m metadata) {
	f.Model.scores, f.Model.Unknown, f.Model.ByteFallback, f.Model.FuseUnknown = list[float64](m, "scores"), f.named["unk_token"], true, true
	f.Normalizer = &step{Type: "Sequence", Normalizers: []*step{{Type: "Replace", Pattern: pattern{String: " "}, Content: "▁"}}}
	f.Decoder = &step{Type: "Sequence", Decoders: []*step{{Type: "Replace", Pattern: pattern{String: "▁"}, Content: " "}, {Type: "ByteFallback"}}}
	if m.flag("add_space_prefix", true) {
		f.Normalizer.Normalizers = append(f.Normalizer.Normalizers, &step{Type: "Prepend", Prepend: "▁"})
		f.Decoder.Decoders = append(f.Decoder.Decoders, &step{Type: "Fuse"}, &step{Type: "Strip", Content: " ", Start: 1})
	}
}

// llama3Words is the pattern of Llama 3 and Qwen2, given how many digits go together.
const llama3Words = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,%d}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// byteLevel sets the steps of byte-level BPE. The file names its pattern, but does not hold it.
func (f *file) byteLevel(m metadata) error {
	for _, both := range list[string](m, "merges") {
		left, right, _ := strings.Cut(both, " ")
		f.Model.Merges = append(f.Model.Merges, pair{left, right})
	}
	var steps []*step
	words := gpt2Words
	switch pre, _ := m["tokenizer.ggml.pre"].(string); pre {
	case "gpt-2":
	case "smollm":
		steps = []*step{{Type: "Digits", IndividualDigits: true}}
	case "llama3", "llama-v3", "llama-bpe":
		words, f.Model.IgnoreMerges = fmt.Sprintf(llama3Words, 3), true
	case "qwen2", "deepseek-r1-qwen":
		words, f.Normalizer = fmt.Sprintf(llama3Words, 1), &step{Type: "NFC"}
	default:
		return unsupported("pre-tokenizer", pre)
	}
	f.Decoder = &step{Type: "ByteLevel", PrefixSpace: new(false), UseRegex: new(false)}
	f.PreTokenizer = &step{Type: "Sequence", Pretokenizers: append(steps, &step{Type: "Split", Pattern: pattern{Regex: words}}, f.Decoder)}
	return nil
}

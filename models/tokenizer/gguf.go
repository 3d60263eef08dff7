package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/state"
)

// The kinds of token in a GGUF file.
const (
	normalToken = 1 + iota
	unknownToken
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

// id returns the token that a key such as "eos" names, if the vocabulary has it.
func (m metadata) id(key string) (id int, ok bool) {
	id, ok = m["tokenizer.ggml."+key+"_token_id"].(int)
	return id, ok && 0 <= id && id < len(list[string](m, "tokens"))
}

// readGGUF returns the tokenizer.json that a GGUF file's metadata stands for.
func readGGUF(r *hub.Repo) (*file, error) {
	weights, err := r.Weights(state.Packed())
	if err != nil {
		return nil, err
	}
	f, err := metadata(weights.Metadata).file()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer of %s: %w", r, err)
	}
	return f, nil
}

// file reads the keys as llama.cpp does. These have no effect there on the two kinds of vocabulary that we read:
// add_sep_token, token_type_count, remove_extra_whitespaces, precompiled_charsmap, normalizer.* and huggingface.json.
func (m metadata) file() (f *file, err error) {
	if len(list[int](m, "suppress_tokens")) > 0 {
		return nil, unsupported("key", "tokenizer.ggml.suppress_tokens")
	}
	f = &file{Model: modelFile{Type: "BPE", Vocab: numbered(list[string](m, "tokens"))}}
	f.template, _ = m["tokenizer.chat_template"].(string)
	tokens := list[string](m, "tokens")
	kind, _ := m["tokenizer.ggml.model"].(string)
	f.named = map[string]string{}
	if kind == "llama" && len(tokens) > 2 {
		f.named = map[string]string{"unk_token": tokens[0], "bos_token": tokens[1], "eos_token": tokens[2]}
	}
	for role, key := range map[string]string{"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding", "sep": "seperator", "mask": "mask"} { //nolint:misspell // as the format spells it
		if id, ok := m.id(key); ok {
			f.named[role+"_token"] = tokens[id]
		}
	}
	f.ends = m.ends(f.Model.Vocab)
	m.addTokens(f)
	switch kind {
	case "llama":
		m.sentencePiece(f)
	case "gpt2":
		err = m.byteLevel(f)
	default:
		err = unsupported("model", kind)
	}
	f.layout = between(m.flag("add_bos_token", kind == "llama" || f.Model.IgnoreMerges), m.flag("add_eos_token", false))
	return f, err
}

func (m metadata) addTokens(f *file) {
	name, _ := m["general.name"].(string)
	name = strings.ToLower(name)
	isPhi3 := strings.Contains(name, "phi-3") || strings.Contains(name, "phi3") // whose tokens take in the white space after them
	kinds := list[int](m, "token_type")
	for id, token := range list[string](m, "tokens") {
		kind := 0
		if slices.Contains(f.ends, id) && slices.Contains(endSpellings, token) {
			kind = controlToken // which some files forget to say
		} else if id < len(kinds) {
			kind = kinds[id]
		}
		switch kind {
		case unusedToken:
			f.unwritten = append(f.unwritten, token)
		case unknownToken, controlToken, userToken:
			strips := isPhi3 && !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, token)
			f.AddedTokens = append(f.AddedTokens, addedToken{Content: token, Special: kind != userToken, Normalized: new(false), RStrip: strips, ascii: true})
		}
	}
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
		if id, ok := m.id(key); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (m metadata) sentencePiece(f *file) {
	spaceFirst := m.flag("add_space_prefix", true)
	f.sentencePiece(spaceFirst)
	if f.Normalizer = replace(" ", "▁"); spaceFirst {
		f.Normalizer = inTurn(f.Normalizer, &step{Type: "Prepend", Prepend: "▁"})
	}
	f.Model.scores = make([]float64, len(list[string](m, "tokens"))) // a file may have them as floats, as integers or not at all
	copy(f.Model.scores, list[float64](m, "scores"))
	for id, score := range list[int](m, "scores") {
		if id < len(f.Model.scores) {
			f.Model.scores[id] = float64(score)
		}
	}
}

// byteLevel sets the steps of byte-level BPE. The file names its pattern, but does not hold it.
func (m metadata) byteLevel(f *file) error {
	for _, both := range list[string](m, "merges") {
		left, right, _ := strings.Cut(both, " ")
		f.Model.Merges = append(f.Model.Merges, pair{left, right})
	}
	var steps []*step
	words := gpt2Words
	switch pre, _ := m["tokenizer.ggml.pre"].(string); pre {
	case "gpt-2", "mpt", "olmo": // the last is GPT-NeoX's
	case "smollm":
		steps = []*step{{Type: "Digits", IndividualDigits: true}}
	case "llama3", "llama-v3", "llama-bpe":
		words, f.Model.IgnoreMerges = llama3Words, true
	case "qwen2", "deepseek-r1-qwen":
		words, f.Normalizer = qwen2Words, &step{Type: "NFC"}
	default:
		return unsupported("pre-tokenizer", pre)
	}
	f.Decoder = &step{Type: "ByteLevel", PrefixSpace: new(false), UseRegex: new(false)}
	f.PreTokenizer = inTurn(append(steps, splitInto(words), f.Decoder)...)
	return nil
}

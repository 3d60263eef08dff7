// Package tokenizer turns text into the token ids of a pretrained model, and back.
//
// It reads BPE, WordPiece and Unigram from a tokenizer.json, from the files that came before that, or
// from a GGUF file, and gives the ids that transformers' AutoTokenizer or llama.cpp does. A file that needs
// a step, a class or a setting which this package lacks is an error that names it.
package tokenizer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/tokenizer/internal/jinja"
)

// A Tokenizer may be used by several goroutines at once.
type Tokenizer struct {
	// Text goes through these in order.
	raw       addedTokens // found in the text as it is
	normalize normalizer
	normal    addedTokens // found in the normalised text
	split     splitter
	model     model
	frames

	decode    decoder
	fallsBack bool // whether it reads tokens such as <0x0A> as bytes
	ids       map[string]int
	tokens    map[int]string
	unwritten map[int]bool // the ids that decoding leaves out

	target *Tokenizer // or nil

	settings
	template func() (*jinja.Template, error)
}

// settings are what a Tokenizer takes from its files as it is.
type settings struct {
	named    map[string]string // "eos_token" and the like
	ends     []int             // beside that of eos_token
	cutLeft  bool              // whether a text that is too long loses its start
	padLeft  bool
	longest  int           // model_max_length, or 0
	typed    bool          // whether the model takes type ids
	fills    string        // the token that marks a gap for Code Llama to fill
	edits    []func() edit // of the decoded text
	endsOnce bool          // whether a text that ends in eos_token gets no second one
	cleans   bool          // whether it then loses the spaces before punctuation
	control  []string      // the tokens that a message may not spell out
}

// A model appends the tokens of one word.
type model func(s *sequence, word string)

// Load returns the tokenizer of a model, which is named as for [hub.Open].
//
// Like transformers 5, it chooses a class from tokenizer_class and the model's type. Most classes take the vocabulary from
// tokenizer.json and build the other steps from these settings in tokenizer_config.json:
//
//   - No class, TokenizersBackend and PreTrainedTokenizerFast use tokenizer.json as it is. Gemma and CLIP have no settings.
//   - T5: extra_ids. XLM-R: add_prefix_space. DeBERTa-v2 and v3 add do_lower_case and split_by_punct.
//   - SigLIP: do_lower_case and legacy. Marian: separate_vocabs. These two always read SentencePiece's own files.
//   - BERT, DistilBERT, Electra, MobileBERT and MPNet: do_lower_case, strip_accents and tokenize_chinese_chars.
//   - GPT-2, GPT-NeoX, CodeGen, RoBERTa, BART, DeBERTa, Qwen2, Qwen3.5 and Cohere: add_prefix_space. Llama adds legacy, Code
//     Llama adds fill_token, and Whisper adds language, task and predict_timestamps.
//   - Every class: the special and added tokens, truncation_side, padding_side, model_max_length,
//     model_input_names, split_special_tokens, fix_mistral_regex,
//     clean_up_tokenization_spaces (but not for BPE), and chat_template.jinja or else chat_template.
//
// Without a tokenizer.json, a class reads vocab.txt; vocab.json and merges.txt; or its SentencePiece file, such as
// tokenizer.model or spiece.model. Only then do add_bos_token and add_eos_token count.
//
// As in transformers, do_basic_tokenize, never_split, chat_template.json and the lengths in
// tokenizer.json have no effect. Refused are fast_tokenizer_files, init_inputs, an auto_map that is the only way to the
// tokenizer, sp_model_kwargs, BPE's dropout and GGUF's suppress_tokens. Byte-level BPE in GGUF must have the pattern of GPT-2, GPT-NeoX,
// SmolLM, Llama 3 or Qwen2 and 3.
func Load(name string) (*Tokenizer, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Tokenizer, error) {
	read := readJSON
	if r.IsGGUF() {
		read = readGGUF
	}
	f, err := read(r)
	if err != nil {
		return nil, err
	}
	t, err := f.build()
	if err != nil {
		return nil, fmt.Errorf("the tokenizer of %s: %w", r, err)
	}
	return t, nil
}

// Encode returns the ids of text, between those that the model wants around it, such as [CLS] and [SEP].
// A special token that is spelled out in the text becomes its id. Bytes that are not UTF-8 count as U+FFFD.
func (t *Tokenizer) Encode(text string) []int {
	return t.single.around(t.unended(t.EncodeBare(text)))
}

// unended returns the ids of a text without an eos_token at their end, if the frame's is to stand for that.
func (t *Tokenizer) unended(ids []int) []int {
	if t.endsOnce && len(ids) > 0 && ids[len(ids)-1] == t.ids[t.named["eos_token"]] {
		return ids[:len(ids)-1]
	}
	return ids
}

// Target returns the tokenizer for the texts that a translation model is to write, as transformers' text_target does.
// Only Marian has one of its own. [Tokenizer.Decode] is for that language already.
func (t *Tokenizer) Target() *Tokenizer { return cmp.Or(t.target, t) }

// EncodeAtMost is [Tokenizer.Encode] cut to length ids. The text loses its end, or its start if the
// model's truncation_side is "left". The ids around the text are always kept.
func (t *Tokenizer) EncodeAtMost(text string, length int) []int {
	ids := t.unended(t.EncodeBare(text))
	room := min(max(length-t.single.tokens(), 0), len(ids))
	if t.cutLeft {
		ids = ids[len(ids)-room:]
	}
	return t.single.around(ids[:room])
}

// EncodeBare returns the ids of text with nothing around them.
func (t *Tokenizer) EncodeBare(text string) []int {
	var s sequence
	t.encodeFilling(&s, text)
	return s.ids
}

// Decode returns the text of ids, without special tokens and ids that the vocabulary lacks.
func (t *Tokenizer) Decode(ids []int) string {
	s := t.NewStream()
	s.patient = true
	return s.all(ids)
}

// Join returns the text of ids with the special tokens, and without clean_up_tokenization_spaces,
// as transformers' convert_tokens_to_string does.
func (t *Tokenizer) Join(ids []int) string {
	return (&Stream{tokenizer: t, patient: true, verbatim: true, edits: begin(t.edits)}).all(ids)
}

// JoinTokens is [Tokenizer.Join] for tokens as the vocabulary spells them. It need not have them.
func (t *Tokenizer) JoinTokens(tokens []string) string {
	s, text := &Stream{tokenizer: t, patient: true, edits: begin(t.edits)}, []byte(nil)
	for _, token := range tokens {
		text = append(text, s.next(token)...)
	}
	return string(text) + s.Flush()
}

// MaxLength returns the most tokens that the model takes, if model_max_length gives a limit.
func (t *Tokenizer) MaxLength() (n int, ok bool) { return t.longest, t.longest > 0 }

// UsesTypeIDs reports whether transformers passes [Encoding.TypeIDs] to the model, which otherwise takes them to be 0.
func (t *Tokenizer) UsesTypeIDs() bool { return t.typed }

// Special returns the id of the token that has a role, such as "pad_token", "mask_token", "unk_token" or "cls_token".
func (t *Tokenizer) Special(role string) (id int, ok bool) {
	token, named := t.named[role]
	id, ok = t.ID(token)
	return id, ok && named
}

// ID returns the id of a token as the vocabulary spells it, such as "<|endoftext|>".
func (t *Tokenizer) ID(token string) (id int, ok bool) {
	id, ok = t.ids[token]
	return id, ok
}

// Token returns the vocabulary's spelling of an id, or "" if it has none.
func (t *Tokenizer) Token(id int) string { return t.tokens[id] }

// EOS returns the id of the token that ends a text, if the tokenizer names one.
func (t *Tokenizer) EOS() (id int, ok bool) { return t.Special("eos_token") }

// EndTokens returns the ids that end a text or a turn: that of [Tokenizer.EOS] first, and for a GGUF file
// the others at which llama.cpp stops, such as <|eot_id|>. A model's generation_config.json may name more.
func (t *Tokenizer) EndTokens() []int {
	ends := slices.Clone(t.ends)
	if eos, ok := t.EOS(); ok {
		ends = slices.Insert(slices.DeleteFunc(ends, func(id int) bool { return id == eos }), 0, eos)
	}
	return ends
}

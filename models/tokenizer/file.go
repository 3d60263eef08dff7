package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"
)

// A file is a tokenizer.json, and what the files beside it add.
type file struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *step
	PreTokenizer  *step `json:"pre_tokenizer"`
	Model         modelFile
	PostProcessor *step `json:"post_processor"`
	Decoder       *step
	Truncation    struct{ Direction string }
	Padding       struct {
		Token     string `json:"pad_token"`
		Direction string
	}

	settings
	layout       layout   // in place of a post-processor's
	unwritten    []string // the tokens that decoding leaves out, beside the special ones
	splitSpecial bool     // whether special tokens in a text are ordinary text
	template     string

	// What a SentencePiece file says of the special tokens.
	defaults     map[string]string // by role
	extra        []addedToken
	unnormalized bool // whether the added tokens are found in the text as it is, whatever the config says

	target *file // of a translation model's second language
}

type modelFile struct {
	Type         string
	Vocab        vocabulary
	Merges       []pair
	Unknown      string `json:"unk_token"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	FuseUnknown  bool   `json:"fuse_unk"`
	ByteFallback bool   `json:"byte_fallback"`
	IgnoreMerges bool   `json:"ignore_merges"`
	LongestWord  int    `json:"max_input_chars_per_word"`
	Dropout      float64
	UnknownID    *int `json:"unk_id"`

	scores []float64                                                 // by id; Unigram has these, and SentencePiece's BPE in place of merges
	single bool                                                      // whether they are summed in float32
	custom func(s *sequence, word string, id func(token string) int) // in place of a model of the tokenizers library
}

type vocabulary map[string]int

func (m *modelFile) UnmarshalJSON(text []byte) error {
	type fields modelFile
	both := struct {
		*fields
		Vocab json.RawMessage
	}{fields: (*fields)(m)}
	if err := json.Unmarshal(text, &both); err != nil || both.Vocab == nil {
		return err
	}
	if both.Vocab[0] != '[' {
		return json.Unmarshal(both.Vocab, &m.Vocab)
	}
	var scored [][2]any
	err := json.Unmarshal(both.Vocab, &scored)
	m.Type, m.Vocab, m.scores = cmp.Or(m.Type, "Unigram"), make(vocabulary, len(scored)), make([]float64, len(scored))
	for id, entry := range scored {
		token, isToken := entry[0].(string)
		score, isScore := entry[1].(float64)
		if m.Vocab[token], m.scores[id] = id, score; !isToken || !isScore {
			return fmt.Errorf("the vocabulary has %v for a token and its score", entry)
		}
	}
	return err
}

// A pair is two tokens that BPE joins. Older files write it as one string.
type pair [2]string

func (p *pair) UnmarshalJSON(text []byte) error {
	var both string
	if text[0] == '[' {
		return json.Unmarshal(text, (*[2]string)(p))
	}
	err := json.Unmarshal(text, &both)
	p[0], p[1], _ = strings.Cut(both, " ")
	return err
}

// A step is a normaliser, a pre-tokenizer, a post-processor or a decoder. Its type says which fields count.
type step struct {
	Type                                             string
	Normalizers, Pretokenizers, Processors, Decoders []*step // of a Sequence

	Pattern                       pattern
	Content, Prepend, Replacement string
	Behavior, Prefix              string
	Invert, Lowercase, Cleanup    bool
	Start, Stop                   int
	CharMap                       []byte `json:"precompiled_charsmap"`

	CleanText        bool   `json:"clean_text"`
	ChineseChars     bool   `json:"handle_chinese_chars"`
	StripAccents     *bool  `json:"strip_accents"`
	StripLeft        bool   `json:"strip_left"`
	StripRight       bool   `json:"strip_right"`
	IndividualDigits bool   `json:"individual_digits"`
	PrependScheme    string `json:"prepend_scheme"`
	PrefixSpace      *bool  `json:"add_prefix_space"` // this and the next three are true if absent
	TrimOffsets      *bool  `json:"trim_offsets"`
	UseRegex         *bool  `json:"use_regex"`
	Split            *bool

	Single, Pair  []templatePiece
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`
	Cls, Sep      [2]any                         // a token and its id
}

type pattern struct{ String, Regex string }

func unlessOff(flag *bool) bool { return flag == nil || *flag }

// leaves returns the steps that s stands for, in order.
func (s *step) leaves() (steps []*step) {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*step{s}
	}
	for _, part := range slices.Concat(s.Normalizers, s.Pretokenizers, s.Processors, s.Decoders) {
		steps = append(steps, part.leaves()...)
	}
	return steps
}

// finder returns what looks for the step's pattern.
func (s *step) finder() (finder, error) {
	if s.Pattern.Regex == "" && s.Pattern.String != "" {
		return occurrences(s.Pattern.String), nil
	}
	re, err := regexp2.Compile(s.Pattern.Regex, regexp2.OptionMaxBacktrackingStackSize(-1))
	return matches(re), err
}

func unsupported(role, kind string) error {
	return fmt.Errorf("the %s %q is not supported", role, kind)
}

func (f *file) build() (*Tokenizer, error) {
	t := &Tokenizer{settings: f.settings, ids: maps.Clone(f.Model.Vocab), tokens: map[int]string{}, unwritten: map[int]bool{}}
	t.template = parseOnce(f.template)
	if len(t.ids) == 0 {
		return nil, errors.New("it has no vocabulary")
	}
	var errs [4]error
	t.normalize, errs[0] = newNormalizer(f.Normalizer)
	t.split, errs[1] = newSplitter(f.PreTokenizer)
	t.model, errs[2] = f.Model.build()
	t.decode, errs[3] = newDecoder(f.Decoder)
	t.fallsBack = slices.ContainsFunc(f.Decoder.leaves(), func(s *step) bool { return s.Type == "ByteFallback" })
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	for token, id := range t.ids {
		t.tokens[id] = token
	}
	t.addTokens(f.AddedTokens, max(len(t.ids), len(f.Model.scores)), f.splitSpecial)
	for _, token := range f.unwritten {
		t.unwritten[t.ids[token]] = true
	}
	if err := t.setFrames(f.layout, f.PostProcessor); err != nil || f.target == nil {
		return t, err
	}
	return t, t.setTarget(f.target.Model, f.AddedTokens)
}

// setTarget gives t a second model, for the texts that it is to write. Both have the added tokens of the first.
func (t *Tokenizer) setTarget(m modelFile, added []addedToken) (err error) {
	t.tokens = map[int]string{}
	for token, id := range m.Vocab {
		t.tokens[id] = token
	}
	for _, a := range added {
		t.tokens[t.ids[a.Content]] = a.Content
	}
	t.target = new(*t)
	t.target.model, err = m.build()
	return err
}

func (m modelFile) isWordPiece() bool {
	return m.Type == "WordPiece" || m.Type == "" && m.LongestWord > 0
}

func (m modelFile) build() (model, error) {
	switch {
	case m.custom != nil:
		return newCustom(m)
	case m.Type == "Unigram":
		return newUnigram(m)
	case m.isWordPiece():
		return newWordPiece(m)
	case m.Type == "BPE", m.Type == "" && m.Merges != nil:
		return newBPE(m)
	}
	return nil, unsupported("model", m.Type)
}

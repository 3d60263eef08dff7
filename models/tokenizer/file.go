package tokenizer

import (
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

	scores []float64 // by id; SentencePiece has these in place of merges
}

type vocabulary map[string]int

func (v *vocabulary) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return unsupported("model", "Unigram") // which alone has a list
	}
	return json.Unmarshal(text, (*map[string]int)(v))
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
	t.addTokens(f.AddedTokens, f.splitSpecial)
	for _, token := range f.unwritten {
		t.unwritten[t.ids[token]] = true
	}
	return t, t.setFrames(f.layout, f.PostProcessor)
}

func (m modelFile) isWordPiece() bool {
	return m.Type == "WordPiece" || m.Type == "" && m.LongestWord > 0
}

func (m modelFile) build() (model, error) {
	switch {
	case m.isWordPiece():
		return newWordPiece(m)
	case m.Type == "BPE", m.Type == "" && m.Merges != nil:
		return newBPE(m)
	}
	return nil, unsupported("model", m.Type)
}

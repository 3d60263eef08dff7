package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/dlclark/regexp2/v2"

	"github.com/tinyrepl/tinyrepl/models/hub"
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

	ends          []int
	named         map[string]string
	template      string
	before, after []int // as a post-processor would add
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
	PrefixSpace      *bool  `json:"add_prefix_space"` // this and the next two are true if absent
	UseRegex         *bool  `json:"use_regex"`
	Split            *bool

	Single        []struct{ SpecialToken, Sequence *struct{ ID string } }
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

func (s *step) regexp() (*regexp2.Regexp, error) {
	return regexp2.Compile(cmp.Or(s.Pattern.Regex, regexp2.Escape(s.Pattern.String)), regexp2.OptionMaxBacktrackingStackSize(-1))
}

func unsupported(role, kind string) error {
	return fmt.Errorf("the %s %q is not supported", role, kind)
}

func readJSON(r *hub.Repo) (*file, error) {
	f := &file{named: map[string]string{}}
	if err := r.JSON("tokenizer.json", f); err != nil {
		return nil, err
	}
	var config map[string]any
	if err := r.JSON("tokenizer_config.json", &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for key, value := range config {
		if long, ok := value.(map[string]any); ok {
			value = long["content"]
		}
		if token, ok := value.(string); ok && strings.HasSuffix(key, "_token") {
			f.named[key] = token
		}
	}
	if side, ok := config["truncation_side"].(string); ok {
		f.Truncation.Direction = side
	}
	if config["added_tokens_decoder"] != nil {
		if err := f.addConfigured(r); err != nil {
			return nil, err
		}
	}
	var err error
	f.template, err = readTemplate(r, config["chat_template"])
	return f, err
}

// addConfigured takes in the added tokens that tokenizer_config.json alone lists, as transformers does.
func (f *file) addConfigured(r *hub.Repo) error {
	var config struct {
		Tokens map[int]addedToken `json:"added_tokens_decoder"`
	}
	if err := r.JSON("tokenizer_config.json", &config); err != nil {
		return err
	}
	for _, a := range f.AddedTokens {
		delete(config.Tokens, a.ID)
	}
	for id, a := range config.Tokens {
		a.ID = id
		f.AddedTokens = append(f.AddedTokens, a)
	}
	return nil
}

func (f *file) build() (*Tokenizer, error) {
	t := &Tokenizer{ids: maps.Clone(f.Model.Vocab), tokens: map[int]string{}, special: map[int]bool{}, named: f.named, template: f.template}
	t.before, t.after, t.ends, t.cutLeft = f.before, f.after, f.ends, strings.EqualFold(f.Truncation.Direction, "left")
	if len(t.ids) == 0 {
		return nil, errors.New("it has no vocabulary")
	}
	var errs [5]error
	t.normalize, errs[0] = newNormalizer(f.Normalizer)
	t.split, errs[1] = newSplitter(f.PreTokenizer)
	t.model, errs[2] = f.Model.build()
	t.decode, errs[3] = newDecoder(f.Decoder)
	errs[4] = t.surround(f.PostProcessor)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	for token, id := range t.ids {
		t.tokens[id] = token
	}
	for _, a := range f.AddedTokens {
		t.ids[a.Content], t.special[a.ID] = a.ID, a.Special
		if a.Normalized {
			a.Content = t.normalize(a.Content)
			t.normal.add(a)
		} else {
			t.raw.add(a)
		}
		t.tokens[a.ID] = a.Content
	}
	return t, nil
}

func (m modelFile) build() (model, error) {
	switch {
	case m.Type == "WordPiece", m.Type == "" && m.LongestWord > 0:
		return newWordPiece(m)
	case m.Type == "BPE", m.Type == "" && m.Merges != nil:
		return newBPE(m)
	}
	return nil, unsupported("model", m.Type)
}

// surround learns from a post-processor which ids go around a text.
func (t *Tokenizer) surround(processor *step) error {
	for _, s := range processor.leaves() {
		var before, after []int
		switch s.Type {
		case "ByteLevel": // it changes only offsets
		case "BertProcessing", "RobertaProcessing":
			cls, _ := s.Cls[1].(float64)
			sep, _ := s.Sep[1].(float64)
			before, after = []int{int(cls)}, []int{int(sep)}
		case "TemplateProcessing":
			side := &before
			for _, piece := range s.Single {
				if piece.SpecialToken == nil {
					side = &after
				} else {
					*side = append(*side, s.SpecialTokens[piece.SpecialToken.ID].IDs...)
				}
			}
		default:
			return unsupported("post-processor", s.Type)
		}
		t.before, t.after = append(before, t.before...), append(t.after, after...)
	}
	return nil
}

package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/tinyrepl/tinyrepl/models/hub"
)

// The classes whose vocabularies are of SentencePiece's Unigram.

// unigram keeps the vocabulary and the Precompiled normaliser, and cuts words at white space.
func (f *file) unigram(unknown int, scheme string) {
	f.Model = modelFile{Type: "Unigram", Vocab: f.Model.Vocab, scores: f.Model.scores, UnknownID: &unknown}
	steps := f.Normalizer.leaves()
	f.Normalizer, f.Decoder = nil, &step{Type: "Metaspace", Replacement: "▁", PrependScheme: scheme}
	if i := slices.IndexFunc(steps, func(s *step) bool { return s.Type == "Precompiled" }); i >= 0 {
		f.Normalizer = steps[i]
	}
	f.PreTokenizer = inTurn(&step{Type: "WhitespaceSplit"}, f.Decoder)
}

func t5(f *file, _ *config) {
	f.unigram(2, "always")
	f.frame(layout{"A eos_token", "A eos_token B eos_token"})
}

// sentinels returns the tokens that stand for T5's masked spans.
func sentinels(c *config) (all []string) {
	n := setting(c, "extra_ids", 100)
	if n > 1<<20 {
		c.refuse("extra_ids", "which is more than any model has")
		return nil
	}
	for i := range n {
		all = append(all, fmt.Sprintf("<extra_id_%d>", i))
	}
	return all
}

func withSentinels(m *pieceModel, c *config) {
	for _, token := range slices.Backward(sentinels(c)) {
		m.pieces, m.scores = append(m.pieces, token), append(m.scores, 0)
	}
}

func xlmRoberta(f *file, c *config) {
	scheme := "always"
	if !setting(c, "add_prefix_space", true) {
		scheme = "never"
	}
	f.unigram(3, scheme)
	f.frame(bosLayout)
}

// asFairseq puts fairseq's four tokens in place of SentencePiece's three, and the mask last.
func asFairseq(m *pieceModel, c *config) {
	token := func(role, otherwise string) []string {
		return []string{setting(c, role, configuredToken{addedToken: addedToken{Content: otherwise}}).Content}
	}
	first := min(3, len(m.pieces))
	m.pieces = slices.Concat(token("bos_token", "<s>"), token("pad_token", "<pad>"), token("eos_token", "</s>"), token("unk_token", "<unk>"),
		m.pieces[first:], token("mask_token", "<mask>"))
	m.scores = slices.Concat(make([]float64, 4), m.scores[first:], []float64{0})
}

func debertaV2(f *file, c *config) {
	unknown, ok := f.Model.Vocab[f.named["unk_token"]]
	if !ok {
		unknown = setting(c, "unk_id", 1)
	}
	scheme := "always"
	if !setting(c, "add_prefix_space", true) {
		scheme = "first"
	}
	f.unigram(unknown, scheme)
	strip := &step{Type: "Strip", StripRight: true}
	if f.Normalizer != nil {
		f.Normalizer = inTurn(f.Normalizer, strip, replaceAll(" {2,}", " "))
	} else {
		f.Normalizer = inTurn(replaceAll(`\s{2,}|[\n\r\t]`, " "), &step{Type: "NFC"}, strip)
	}
	f.Normalizer = inTurn(when(setting(c, "do_lower_case", false), &step{Type: "Lowercase"}), f.Normalizer)
	f.PreTokenizer = inTurn(when(setting(c, "split_by_punct", false), &step{Type: "Punctuation"}), f.Decoder)
	f.frame(bertLayout)
}

// Marian and SigLIP call the SentencePiece library itself, and have no tokenizer.json.

// readProcessor reads a SentencePiece file, and sets the steps that follow the model.
func (f *file) readProcessor(r *hub.Repo, name string, c *config) (*processor, error) {
	if len(setting[map[string]any](c, "sp_model_kwargs", nil)) > 0 {
		c.refuse("sp_model_kwargs", "which is not supported")
	}
	m, err := readPieces(r, name)
	if err != nil {
		return nil, err
	}
	f.Decoder, f.edits = pieceDecoder(m.byteFallback, false), []func() edit{trimming}
	return newProcessor(m)
}

func marian(f *file, c *config) {
	if setting(c, "separate_vocabs", false) {
		f.Decoder = f.target.Decoder
	}
	f.Model.Unknown, f.target.Model.Unknown = f.named["unk_token"], f.named["unk_token"]
	f.frame(layout{"A eos_token", "A | B eos_token"})
}

// marianSide reads one of a translation model's two languages.
func marianSide(pieces, vocab string) source {
	return func(f *file, r *hub.Repo, c *config) error {
		name := "vocab.json"
		if setting(c, "separate_vocabs", false) {
			name = vocab
		}
		p, err := f.readProcessor(r, pieces, c)
		if err = cmp.Or(err, r.JSON(name, &f.Model.Vocab)); err != nil {
			return err
		}
		f.Model.custom = func(s *sequence, text string, id func(string) int) {
			start := 0
			if code, _, ok := strings.Cut(text, "<<"); ok && strings.HasPrefix(text, ">>") { // the target's language, such as >>fra<<
				start = len(code) + 2
				s.add(id(text[:start]), 0, start)
			}
			for _, piece := range p.cut(original(text, true).slice(start, len(text))) {
				s.add(id(piece.spelling), piece.Start, piece.End)
			}
		}
		return nil
	}
}

func siglipPieces(f *file, r *hub.Repo, c *config) error {
	p, err := f.readProcessor(r, "spiece.model", c)
	if err != nil {
		return err
	}
	p.spaceFirst = p.spaceFirst && setting(c, "legacy", true)
	lower := setting(c, "do_lower_case", true)
	f.Model.Vocab = numbered(p.pieces)
	// A text gets no space after a special token. So the unknown token is put before it, and its pieces are dropped.
	f.Model.custom = func(s *sequence, text string, id func(string) int) {
		a, unknown := original(text, true).replace(occurrences("▁"), " "), f.named["unk_token"]
		if s.words == 0 {
			a = a.prepend("▁")
		}
		pieces := p.cut(canonical(a, lower).prepend(unknown))
		for _, piece := range pieces[min(len(p.cut(original(unknown, true))), len(pieces)):] {
			s.add(id(piece.spelling), piece.Start, piece.End)
		}
	}
	return nil
}

func siglip(f *file, _ *config) {
	f.frame(layout{"A eos_token", "A eos_token B eos_token"})
	f.Model.Unknown, f.endsOnce = f.named["unk_token"], true
}

// canonical returns a text without ASCII's punctuation, and with one space between its words.
func canonical(a aligned, lower bool) aligned {
	if lower {
		// Python's lower case differs only in the sigma that ends a word, which is as long as the other.
		text := cases.Lower(language.Und).String(a.text)
		if a = lowercase(a); len(text) == len(a.text) {
			a.text = text
		}
	}
	return a.mapRunes(func(out []byte, r rune) []byte {
		switch isSpace := unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f; {
		case isSpace && len(out) > 0 && out[len(out)-1] != ' ':
			return append(out, ' ')
		case isSpace, r < 0x80 && isPunctuation(r):
			return out
		}
		return append(out, string(r)...)
	}).trim(false, true, unicode.IsSpace)
}

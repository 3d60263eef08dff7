package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A frame says what goes to the model, in order: "[CLS] A [SEP] B [SEP]", say.
type frame []slot

// A slot is a special token, or one of the texts.
type slot struct {
	sequence   int // 0 or 1 for a text, and None for a token
	id, typeID int
}

// tokens counts the special tokens.
func (f frame) tokens() (n int) {
	for _, s := range f {
		if s.sequence == None {
			n++
		}
	}
	return n
}

// around returns the ids of a single text in the frame.
func (f frame) around(text []int) []int {
	ids := make([]int, 0, len(text)+len(f))
	for _, s := range f {
		if s.sequence == None {
			ids = append(ids, s.id)
		} else {
			ids = append(ids, text...)
		}
	}
	return ids
}

// frames are what a post-processor does.
type frames struct {
	single, pair frame
	trims        bool // whether offsets leave out the white space at the ends of a token
	keepsPrefix  bool // except for one space before the first token
}

// A layout spells out a pair of frames, as in {"cls_token A sep_token", "cls_token A sep_token | B sep_token"}.
// A word is a text, a role or a token. The type id is 1 after the bar.
type layout [2]string

var bare = layout{"A", "A | B"}

// between returns the layout that may put bos_token before each text, and eos_token after it.
func between(bos, eos bool) layout {
	each := "A"
	if bos {
		each = "bos_token " + each
	}
	if eos {
		each += " eos_token"
	}
	return layout{each, each + " | " + strings.Replace(each, "A", "B", 1)}
}

// frameOf returns the frame that a part of a layout spells. A role that has no token is left out.
func (t *Tokenizer) frameOf(words string) (f frame, err error) {
	typeID := 0
	for word := range strings.FieldsSeq(words) {
		token := word
		if slices.Contains(roles, word) {
			token = t.named[word]
		}
		switch id, known := t.ids[token]; {
		case word == "|":
			typeID = 1
		case word == "A" || word == "B":
			f = append(f, slot{sequence: int(word[0] - 'A'), typeID: typeID})
		case token == "":
		case known:
			f = append(f, slot{None, id, typeID})
		default:
			return nil, fmt.Errorf("the vocabulary lacks %q, which goes around each text", token)
		}
	}
	return f, nil
}

// setFrames takes the frames from a layout, unless the post-processor has its own.
func (t *Tokenizer) setFrames(l layout, processor *step) error {
	var errs [2]error
	l = cmp.Or(l, bare)
	t.single, errs[0] = t.frameOf(l[0])
	t.pair, errs[1] = t.frameOf(l[1])
	framed := false
	for _, s := range processor.leaves() {
		if (s.Type == "ByteLevel" || s.Type == "RobertaProcessing") && unlessOff(s.TrimOffsets) {
			t.trims, t.keepsPrefix = true, unlessOff(s.PrefixSpace)
		}
		if s.Type == "ByteLevel" {
			continue
		}
		if framed {
			return unsupported("second post-processor", s.Type)
		}
		framed = true
		first, _ := s.Cls[1].(float64)
		last, _ := s.Sep[1].(float64)
		cls, sep, a := slot{None, int(first), 0}, slot{None, int(last), 0}, slot{}
		switch s.Type {
		case "BertProcessing":
			t.single, t.pair = frame{cls, a, sep}, frame{cls, a, sep, {1, 0, 1}, {None, sep.id, 1}}
		case "RobertaProcessing":
			t.single, t.pair = frame{cls, a, sep}, frame{cls, a, sep, sep, {sequence: 1}, sep}
		case "TemplateProcessing":
			t.single, t.pair = s.frame(s.Single), s.frame(s.Pair)
		default:
			return unsupported("post-processor", s.Type)
		}
	}
	if slices.ContainsFunc(t.single, func(s slot) bool { return s.sequence == 1 }) {
		return unsupported("template for one text", "$B")
	}
	return cmp.Or(errs[:]...)
}

// A templatePiece is a slot as tokenizer.json has it.
type templatePiece struct {
	SpecialToken, Sequence *struct {
		ID     string
		TypeID int `json:"type_id"`
	}
}

func (s *step) frame(pieces []templatePiece) (f frame) {
	for _, p := range pieces {
		switch {
		case p.SpecialToken != nil:
			for _, id := range s.SpecialTokens[p.SpecialToken.ID].IDs {
				f = append(f, slot{None, id, p.SpecialToken.TypeID})
			}
		case p.Sequence != nil && p.Sequence.ID == "B":
			f = append(f, slot{sequence: 1, typeID: p.Sequence.TypeID})
		case p.Sequence != nil:
			f = append(f, slot{sequence: 0, typeID: p.Sequence.TypeID})
		}
	}
	return f
}

package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"
)

// None is the word and the sequence of a token that came from no text, such as [CLS] or padding.
const None = -1

// An Encoding is a text or a pair as a model takes it. The slices but Overflow have an element for each token.
type Encoding struct {
	IDs       []int
	TypeIDs   []int  // for BERT, 1 in the second text; see [Tokenizer.UsesTypeIDs]
	Mask      []int  // the attention mask: 0 for padding, and otherwise 1
	Special   []bool // true for padding and the tokens around the texts, but not for one that a text spells out
	Sequences []int  // 0 in the first text, 1 in the second, or None
	Words     []int  // which word of its text, or None
	Offsets   []Span // where in its text, in bytes; see [Span.Characters]

	Overflow []Encoding // the further windows, under [Stride]
}

// An Option says how [Tokenizer.Tokenize] and its kin cut and pad.
type Option struct{ apply func(*options) }

type options struct {
	cuts, overflows, pads, bare bool
	length, stride, padTo       int
	only                        int // the text that may be cut, or None for the longer
}

// Truncate cuts an encoding to n tokens, the special ones included. A pair loses tokens from its longer text first.
// A text loses its end, or its start if the model's truncation_side is "left".
func Truncate(n int) Option { return Option{func(o *options) { o.cuts, o.length = true, n }} }

// OnlyFirst makes [Truncate] cut the first text of a pair only. It is an error if that is not enough.
func OnlyFirst() Option { return Option{func(o *options) { o.only = 0 }} }

// OnlySecond makes [Truncate] cut the second text of a pair only. It is an error if that is not enough.
func OnlySecond() Option { return Option{func(o *options) { o.only = 1 }} }

// Stride keeps what [Truncate] cuts off in [Encoding.Overflow], as windows of which each repeats n tokens of the one before.
// A pair needs [OnlyFirst] or [OnlySecond], and has its other text whole in each window.
func Stride(n int) Option { return Option{func(o *options) { o.overflows, o.stride = true, n }} }

// Pad makes all the encodings of a call as long as the longest, on the model's padding_side.
func Pad() Option { return Option{func(o *options) { o.pads = true }} }

// PadTo pads each encoding that is shorter than n tokens.
func PadTo(n int) Option { return Option{func(o *options) { o.padTo = n }} }

// Bare leaves out the special tokens around the texts.
func Bare() Option { return Option{func(o *options) { o.bare = true }} }

// Tokenize is [Tokenizer.Encode] with all that the tokenizers library tells of each token.
// It fails only if the options cannot be met.
func (t *Tokenizer) Tokenize(text string, opts ...Option) (Encoding, error) {
	return sole(t.TokenizeBatch([]string{text}, nil, opts...))
}

// TokenizePair is [Tokenizer.Tokenize] for two texts that a model reads together, such as a question and a passage.
func (t *Tokenizer) TokenizePair(first, second string, opts ...Option) (Encoding, error) {
	return sole(t.TokenizeBatch([]string{first}, []string{second}, opts...))
}

func sole(all []Encoding, err error) (Encoding, error) {
	if err != nil {
		return Encoding{}, err
	}
	return all[0], nil
}

// TokenizeBatch tokenizes texts in parallel. Unless seconds is nil, it has the second text of each pair.
func (t *Tokenizer) TokenizeBatch(texts, seconds []string, opts ...Option) ([]Encoding, error) {
	o := options{only: None}
	for _, opt := range opts {
		opt.apply(&o)
	}
	switch {
	case seconds != nil && len(seconds) != len(texts):
		return nil, fmt.Errorf("%d texts cannot be paired with %d", len(texts), len(seconds))
	case seconds == nil && o.only == 1:
		return nil, errors.New("OnlySecond needs a pair of texts")
	case seconds != nil && o.overflows && o.only == None:
		return nil, errors.New("a pair with a Stride needs OnlyFirst or OnlySecond")
	case o.stride < 0:
		return nil, fmt.Errorf("the Stride %d is negative", o.stride)
	}
	all, errs := make([]Encoding, len(texts)), make([]error, len(texts))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, text := range texts {
		group.Go(func() error {
			if seconds == nil {
				all[i], errs[i] = t.tokenize(o, t.single, text)
			} else {
				all[i], errs[i] = t.tokenize(o, t.pair, text, seconds[i])
			}
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, errs[slices.IndexFunc(errs, func(err error) bool { return err != nil })]
	}
	return all, t.pad(all, o)
}

func (t *Tokenizer) tokenize(o options, f frame, texts ...string) (Encoding, error) {
	if !slices.ContainsFunc(f, func(s slot) bool { return s.sequence == len(texts)-1 }) {
		return Encoding{}, fmt.Errorf("the tokenizer has no template for %d texts", len(texts))
	}
	if o.bare {
		f = slices.DeleteFunc(slices.Clone(f), func(s slot) bool { return s.sequence == None })
	}
	// Of the longer text, it is enough to know the tokens that may be kept, and whether it has more than the other.
	var whole [2]sequence
	order := []int{0, 1}[:len(texts)]
	slices.SortFunc(order, func(a, b int) int { return len(texts[a]) - len(texts[b]) })
	for n, i := range order {
		needed := math.MaxInt
		if n == len(texts)-1 && o.cuts && !o.overflows && !t.cutLeft && o.only != 1-i {
			needed = max(o.length, len(whole[1-i].ids))
		}
		if whole[i] = t.locate(texts[i], needed); !o.bare {
			whole[i].ids = t.unended(whole[i].ids)
		}
	}
	lengths := [2]int{len(whole[0].ids), len(whole[1].ids)}
	kept, err := o.kept(lengths, f.tokens())
	if err != nil {
		return Encoding{}, err
	}
	// window returns the encoding in which one text is moved on by some tokens.
	moving := max(o.only, 0)
	window := func(moved int) Encoding {
		var parts [2]Span
		for i, n := range lengths {
			if parts[i] = (Span{0, kept[i]}); i == moving {
				parts[i] = Span{moved, min(moved+kept[i], n)}
			}
			if t.cutLeft {
				parts[i] = Span{n - parts[i].End, n - parts[i].Start}
			}
		}
		return t.assemble(f, &whole, parts)
	}
	e := window(0)
	for moved := 0; o.overflows && moved+kept[moving] < lengths[moving]; {
		if o.stride >= kept[moving] {
			return Encoding{}, fmt.Errorf("the Stride %d must be less than the %d tokens that a window has room for", o.stride, kept[moving])
		}
		moved += kept[moving] - o.stride
		e.Overflow = append(e.Overflow, window(moved))
	}
	return e, nil
}

// kept returns how many tokens of each text fit beside the special ones.
func (o options) kept(n [2]int, special int) ([2]int, error) {
	room := o.length - special
	switch {
	case !o.cuts || n[0]+n[1] <= room:
	case room < 0:
		return n, fmt.Errorf("%d tokens have no room for the %d special ones", o.length, special)
	case o.only != None:
		if n[o.only] = room - n[1-o.only]; n[o.only] < 1 {
			return n, fmt.Errorf("the text that may not be cut and the special tokens are %d tokens, which leaves none of %d", n[1-o.only]+special, o.length)
		}
	case n[0] > n[1]:
		n[1] = min(n[1], room/2)
		n[0] = room - n[1]
	default:
		n[0] = min(n[0], room/2)
		n[1] = room - n[0]
	}
	return n, nil
}

// assemble puts a part of each text into a frame.
func (t *Tokenizer) assemble(f frame, texts *[2]sequence, parts [2]Span) Encoding {
	n := f.tokens() + parts[0].End - parts[0].Start + parts[1].End - parts[1].Start
	ints := func() []int { return make([]int, 0, n) }
	e := Encoding{IDs: ints(), TypeIDs: ints(), Mask: ints(), Sequences: ints(), Words: ints(), Special: make([]bool, 0, n), Offsets: make([]Span, 0, n)}
	add := func(s slot, id, word int, at Span) {
		e.IDs, e.TypeIDs, e.Mask = append(e.IDs, id), append(e.TypeIDs, s.typeID), append(e.Mask, 1)
		e.Special, e.Sequences = append(e.Special, s.sequence == None), append(e.Sequences, s.sequence)
		e.Words, e.Offsets = append(e.Words, word), append(e.Offsets, at)
	}
	for _, s := range f {
		if s.sequence == None {
			add(s, s.id, None, Span{})
			continue
		}
		text, part := &texts[s.sequence], parts[s.sequence]
		for i := part.Start; i < part.End; i++ {
			at := text.places[i].Span
			if t.trims {
				at = text.places[i].trimmed(text.source, t.keepsPrefix && (i == part.Start || at.Start == 0))
			}
			add(s, text.ids[i], text.places[i].word, at)
		}
	}
	return e
}

// trimmed returns a token's place without a character for each space at the ends of its spelling.
func (p place) trimmed(source string, keepsOne bool) Span {
	isSpace := func(r rune) bool { return r == letterOf(' ') || unicode.IsSpace(r) }
	spelling, at := aligned{text: p.spelling}, p.Span
	count := func(rest aligned) int { return utf8.RuneCountInString(p.spelling) - utf8.RuneCountInString(rest.text) }
	leading, trailing := count(spelling.trim(true, false, isSpace)), count(spelling.trim(false, true, isSpace))
	if keepsOne && leading == 1 {
		leading = 0
	}
	for range leading {
		_, size := utf8.DecodeRuneInString(source[at.Start:at.End])
		at.Start += size
	}
	for range trailing {
		_, size := utf8.DecodeLastRuneInString(source[at.Start:at.End])
		at.End -= size
	}
	return at
}

func (t *Tokenizer) pad(encodings []Encoding, o options) error {
	var all []*Encoding
	for i := range encodings {
		all = append(all, &encodings[i])
		for j := range encodings[i].Overflow {
			all = append(all, &encodings[i].Overflow[j])
		}
	}
	length := o.padTo
	for _, e := range all {
		if o.pads {
			length = max(length, len(e.IDs))
		}
	}
	id, ok := t.Special("pad_token")
	for _, e := range all {
		n := length - len(e.IDs)
		if n <= 0 {
			continue
		}
		if !ok {
			return errors.New("the tokenizer has no pad_token to pad with")
		}
		left := t.padLeft
		e.IDs, e.TypeIDs, e.Mask = padded(e.IDs, id, n, left), padded(e.TypeIDs, 0, n, left), padded(e.Mask, 0, n, left)
		e.Special, e.Sequences = padded(e.Special, true, n, left), padded(e.Sequences, None, n, left)
		e.Words, e.Offsets = padded(e.Words, None, n, left), padded(e.Offsets, Span{}, n, left)
	}
	return nil
}

func padded[T any](s []T, with T, n int, left bool) []T {
	if left {
		return append(slices.Repeat([]T{with}, n), s...)
	}
	return append(s, slices.Repeat([]T{with}, n)...)
}

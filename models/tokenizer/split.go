package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter appends the words of a text, which is not empty. first says that nothing came before it.
type splitter func(words []aligned, text aligned, first bool) []aligned

func newSplitter(s *step) (splitter, error) {
	var all []splitter
	for _, s := range s.leaves() {
		split, err := s.splitter()
		if err != nil {
			return nil, err
		}
		all = append(all, split)
	}
	return chain(all...), nil
}

// chain applies each splitter to the words of the one before.
func chain(all ...splitter) splitter {
	switch len(all) {
	case 0:
		return func(words []aligned, text aligned, _ bool) []aligned { return append(words, text) }
	case 1:
		return all[0]
	}
	coarse, fine := chain(all[:len(all)-1]...), all[len(all)-1]
	return func(words []aligned, text aligned, first bool) []aligned {
		parts := coarse(nil, text, first)
		words = slices.Grow(words, len(parts))
		for i, part := range parts {
			words = fine(words, part, first && i == 0)
		}
		return words
	}
}

// The patterns that cut a text into words.
const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|`
	spaces       = `|\s*[\r\n]+|\s+(?!\S)|\s+`
	gpt2Words    = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Words  = contractions + `[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	qwen2Words   = contractions + `[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*` + spaces
	qwen35Words  = contractions + `[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*` + spaces
	mistralWords = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
		`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*` + spaces
	clipWords = `<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+`
)

func (s *step) splitter() (splitter, error) {
	behavior := cmp.Or(s.Behavior, "Isolated")
	if !slices.Contains([]string{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"}, behavior) {
		return nil, unsupported("way of splitting", behavior)
	}
	switch s.Type {
	case "ByteLevel":
		return s.byteLevel(), nil
	case "Metaspace":
		return s.metaspace(), nil
	case "BertPreTokenizer":
		return chain(runes(unicode.IsSpace).split("Removed"), runes(isPunctuation).split("Isolated")), nil
	case "WhitespaceSplit":
		return runes(unicode.IsSpace).split("Removed"), nil
	case "Whitespace":
		return chain(runes(unicode.IsSpace).split("Removed"), runes(inWord).split("Contiguous")), nil
	case "Punctuation":
		return runes(isPunctuation).split(behavior), nil
	case "Digits":
		if !s.IndividualDigits {
			behavior = "Contiguous"
		}
		return runes(unicode.IsNumber).split(behavior), nil
	case "Split":
		find, err := s.finder()
		if s.Invert {
			return find.inverted().split(behavior), err
		}
		return find.split(behavior), err
	}
	return nil, unsupported("pre-tokenizer", s.Type)
}

func isPunctuation(r rune) bool {
	return unicode.IsPunct(r) || r < utf8.RuneSelf && unicode.IsSymbol(r)
}

func (s *step) byteLevel() splitter {
	split := chain()
	if unlessOff(s.UseRegex) {
		split = matches(regexp2.MustCompile(gpt2Words, regexp2.OptionMaxBacktrackingStackSize(-1))).split("Isolated")
	}
	return func(words []aligned, text aligned, first bool) []aligned {
		if unlessOff(s.PrefixSpace) && text.text[0] != ' ' {
			text = text.prepend(" ")
		}
		before := len(words)
		words = split(words, text, first)
		for i, word := range words[before:] {
			w := word.rewrite()
			for j := range len(word.text) {
				w.text = utf8.AppendRune(w.text, letterOf(word.text[j]))
				w.credit(j)
			}
			words[before+i] = w.done()
		}
		return words
	}
}

// letterOf returns how byte-level BPE spells a byte: those that Latin-1 does not print become U+0100 and up.
func letterOf(b byte) rune {
	switch r := rune(b); {
	case b <= ' ':
		return 0x100 + r
	case 0x7f <= b && b <= 0xa0:
		return 0x121 + r - 0x7f
	case b == 0xad:
		return 0x143
	default:
		return r
	}
}

// scheme says before which texts a Metaspace puts a space: "always", "first" or "never".
func (s *step) scheme() string {
	if !unlessOff(s.PrefixSpace) {
		return "never"
	}
	return cmp.Or(s.PrependScheme, "always")
}

func (s *step) metaspace() splitter {
	scheme, space, split := s.scheme(), occurrences(" "), chain()
	if unlessOff(s.Split) && s.Replacement != "" {
		split = occurrences(s.Replacement).split("MergedWithNext")
	}
	return func(words []aligned, text aligned, first bool) []aligned {
		if strings.Contains(text.text, " ") {
			text = text.replace(space, s.Replacement)
		}
		if (scheme == "always" || scheme == "first" && first) && !strings.HasPrefix(text.text, s.Replacement) {
			text = text.prepend(s.Replacement)
		}
		return split(words, text, first)
	}
}

// A finder returns the parts of a text that match something, and those between them.
type finder func(text string) []piece

type piece struct {
	Span
	match bool
}

// found appends a match to the pieces before it, with what lies between.
func found(pieces []piece, start, end int) []piece {
	return append(upTo(pieces, start), piece{Span{start, end}, true})
}

// upTo appends what lies between the last piece and end, if anything does.
func upTo(pieces []piece, end int) []piece {
	done := 0
	if len(pieces) > 0 {
		done = pieces[len(pieces)-1].End
	}
	if done < end {
		return append(pieces, piece{Span{done, end}, false})
	}
	return pieces
}

func matches(re *regexp2.Regexp) finder {
	return func(text string) []piece {
		spans, _ := re.FindAllStringIndex(text, -1) // it fails only at limits of time and stack, and has neither
		pieces := make([]piece, 0, len(spans)+1)
		for _, span := range spans {
			pieces = found(pieces, span[0], span[1])
		}
		return upTo(pieces, len(text))
	}
}

// occurrences finds a string that is not empty.
func occurrences(of string) finder {
	return func(text string) []piece {
		n := strings.Count(text, of)
		pieces, end := make([]piece, 0, 2*n+1), 0
		for range n {
			end += strings.Index(text[end:], of) + len(of)
			pieces = found(pieces, end-len(of), end)
		}
		return upTo(pieces, len(text))
	}
}

func runes(match func(rune) bool) finder {
	return func(text string) (pieces []piece) {
		for i, r := range text {
			if match(r) {
				pieces = found(pieces, i, i+utf8.RuneLen(r))
			}
		}
		return upTo(pieces, len(text))
	}
}

func (find finder) inverted() finder {
	return func(text string) []piece {
		all := find(text)
		for i := range all {
			all[i].match = !all[i].match
		}
		return all
	}
}

// split makes words of the pieces. The behavior says what becomes of those that match.
func (find finder) split(behavior string) splitter {
	return func(words []aligned, text aligned, _ bool) []aligned {
		all, start := find(text.text), 0
		words = slices.Grow(words, len(all))
		for i, p := range all {
			if i+1 < len(all) && joins(behavior, p.match, all[i+1].match) {
				continue
			}
			if start < p.End && (behavior != "Removed" || !p.match) {
				words = append(words, text.slice(start, p.End))
			}
			start = p.End
		}
		return words
	}
}

// joins reports whether two neighbours are of one word, given which of them match.
func joins(behavior string, left, right bool) bool {
	switch behavior {
	case "MergedWithPrevious":
		return !left && right
	case "MergedWithNext":
		return left && !right
	case "Contiguous":
		return left == right
	}
	return false
}

package tokenizer

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter cuts text, which is not empty, into words. first says that nothing came before it.
type splitter func(text string, first bool) []string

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
	return func(text string, first bool) []string {
		words := []string{text}
		for _, split := range all {
			var finer []string
			for i, word := range words {
				finer = append(finer, split(word, first && i == 0)...)
			}
			words = finer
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
		return s.metaspace, nil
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
		re, err := s.regexp()
		if s.Invert {
			return matches(re).inverted().split(behavior), err
		}
		return matches(re).split(behavior), err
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
	return func(text string, first bool) []string {
		if unlessOff(s.PrefixSpace) && text[0] != ' ' {
			text = " " + text
		}
		words := split(text, first)
		for i, word := range words {
			letters := make([]rune, len(word))
			for j := range letters {
				letters[j] = letterOf(word[j])
			}
			words[i] = string(letters)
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

func (s *step) metaspace(text string, first bool) []string {
	text = strings.ReplaceAll(text, " ", s.Replacement)
	if (s.scheme() == "always" || s.scheme() == "first" && first) && !strings.HasPrefix(text, s.Replacement) {
		text = s.Replacement + text
	}
	if !unlessOff(s.Split) {
		return []string{text}
	}
	return runes(func(r rune) bool { return string(r) == s.Replacement }).split("MergedWithNext")(text, first)
}

// A finder cuts text into the pieces that match something, and those between them.
type finder func(text string) []piece

type piece struct {
	text  string
	match bool
}

func pieces(text string, spans [][]int) (all []piece) {
	done := 0
	for _, span := range spans {
		if done < span[0] {
			all = append(all, piece{text[done:span[0]], false})
		}
		all, done = append(all, piece{text[span[0]:span[1]], true}), span[1]
	}
	if done < len(text) {
		all = append(all, piece{text[done:], false})
	}
	return all
}

func matches(re *regexp2.Regexp) finder {
	return func(text string) []piece {
		spans, _ := re.FindAllStringIndex(text, -1) // it fails only at limits of time and stack, and has neither
		return pieces(text, spans)
	}
}

func runes(match func(rune) bool) finder {
	return func(text string) []piece {
		var spans [][]int
		for i, r := range text {
			if match(r) {
				spans = append(spans, []int{i, i + utf8.RuneLen(r)})
			}
		}
		return pieces(text, spans)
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
	return func(text string, _ bool) (words []string) {
		all, start, end := find(text), 0, 0
		for i, p := range all {
			end += len(p.text)
			if i+1 < len(all) && joins(behavior, p.match, all[i+1].match) {
				continue
			}
			if start < end && (behavior != "Removed" || !p.match) {
				words = append(words, text[start:end])
			}
			start = end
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

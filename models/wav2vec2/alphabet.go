package wav2vec2

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/spacing"
)

// An Alphabet is transformers' Wav2Vec2CTCTokenizer: it spells the ids of a model's frames.
type Alphabet struct {
	Blank int // the id of a frame without a letter

	file    alphabetFile
	ids     map[string]int
	letters map[int]string
	longest int // of those, in bytes
}

// alphabetFile is tokenizer_config.json.
type alphabetFile struct {
	specialTokens
	Space  string        `json:"replace_word_delimiter_char"`
	Lower  bool          `json:"do_lower_case"`
	Cleans bool          `json:"clean_up_tokenization_spaces"`
	Added  map[int]token `json:"added_tokens_decoder"`
}

type specialTokens struct {
	Blank     token `json:"pad_token"`
	Unknown   token `json:"unk_token"`
	Delimiter token `json:"word_delimiter_token"`
}

// A token is written as its text alone, or as an object with flags.
type token string

func (t *token) UnmarshalJSON(text []byte) error {
	if text[0] == '{' {
		return json.Unmarshal(text, &struct{ Content *token }{t})
	}
	return json.Unmarshal(text, (*string)(t))
}

var alphabetKeys = keys.Table{
	Idle: "vocab_file bos_token eos_token",
	Only: map[string]string{"tokenizer_class": `"Wav2Vec2CTCTokenizer" or "Wav2Vec2Tokenizer"`, "target_lang": ""},
}

// ReadAlphabet reads a model's vocab.json, and the files beside it.
func ReadAlphabet(r *hub.Repo) (*Alphabet, error) {
	a := &Alphabet{file: alphabetFile{specialTokens: specialTokens{"<pad>", "<unk>", "|"}, Space: " "}, letters: map[int]string{}}
	config, err := keys.Optional(r, "tokenizer_config.json")
	if err = cmp.Or(err, config.Decode(&a.file, alphabetKeys), r.JSON("vocab.json", &a.ids)); err != nil {
		return nil, err
	}
	added := map[string]int{}
	for id, t := range a.file.Added {
		added[string(t)] = id
	}
	if a.file.Added == nil {
		for name, into := range map[string]any{"special_tokens_map.json": &a.file.specialTokens, "added_tokens.json": &added} {
			if err := r.JSON(name, into); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	for _, ids := range []map[string]int{added, a.ids} {
		for _, letter := range slices.Sorted(maps.Keys(ids)) {
			a.letters[ids[letter]], a.longest = letter, max(a.longest, len(letter))
		}
	}
	maps.Copy(added, a.ids)
	a.ids = added
	var ok bool
	if a.Blank, ok = a.ids[string(a.file.Blank)]; !ok {
		return nil, config.Errorf("the pad_token %q, which is the blank of CTC, is not in vocab.json", a.file.Blank)
	}
	return a, nil
}

// Encode returns the ids that spell a text, as targets for tensor.CTCLoss.
// A character that the alphabet lacks becomes its unknown token, or is left out if it has none.
func (a *Alphabet) Encode(text string) (ids []int) {
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		letter := strings.ReplaceAll(text[:size], " ", string(a.file.Delimiter))
		if a.file.Lower {
			letter = strings.ToUpper(letter)
		}
		for n := min(a.longest, len(text)); n > size; n-- {
			if _, ok := a.ids[text[:n]]; ok {
				letter, size = text[:n], n
			}
		}
		if id, ok := a.ids[letter]; ok {
			ids = append(ids, id)
		} else if id, ok := a.ids[string(a.file.Unknown)]; ok {
			ids = append(ids, id)
		}
		text = text[size:]
	}
	return ids
}

// A Word was heard in the frames from Start up to End.
type Word struct {
	Start, End int
	Text       string
}

// Decode returns the text and the words of the likeliest id of each frame. Repeats count once, unless a blank parts them.
func (a *Alphabet) Decode(frames []int) (text string, words []Word) {
	var all strings.Builder
	inWord := false
	for at, id := range frames {
		letter, known := a.letters[id]
		if !known {
			letter = string(a.file.Unknown)
		} else if letter == string(a.file.Delimiter) {
			letter = a.file.Space
		}
		switch repeats := at > 0 && id == frames[at-1]; {
		case id == a.Blank:
		case repeats && inWord:
			words[len(words)-1].End++
		case repeats:
		case letter == a.file.Space:
			all.WriteString(letter)
			inWord = false
		default:
			if all.WriteString(letter); !inWord {
				words, inWord = append(words, Word{Start: at}), true
			}
			last := &words[len(words)-1]
			last.Text, last.End = last.Text+letter, at+1
		}
	}
	if text = strings.TrimSpace(all.String()); a.file.Lower {
		text = strings.ToLower(text)
	}
	if a.file.Cleans {
		text = spacing.CleanUp(text)
	}
	return text, words
}

package datasets

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets/internal/textfile"
	"github.com/tinyrepl/tinyrepl/internal/download"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Text is a document, and the means to treat each of its characters as a token.
type Text struct {
	Content  string
	Alphabet []rune // the characters that occur, in ascending order; a token is an index into it
}

var tinyShakespeare = remote{
	folder:  "tiny-shakespeare",
	mirrors: []string{"https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/"},
	files:   []remoteFile{{"input.txt", download.SHA256("86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed")}},
}

// TinyShakespeare returns a megabyte of Shakespeare's plays, gathered by Andrej Karpathy.
// It takes the options Dir and Mirrors.
func TinyShakespeare(opts ...Option) (*Text, error) {
	folder, err := tinyShakespeare.locate("TinyShakespeare", opts)
	if err != nil {
		return nil, fmt.Errorf("TinyShakespeare: %w", err)
	}
	return TextFile(filepath.Join(folder, tinyShakespeare.files[0].name))
}

// TextFile reads a file of UTF-8, or of UTF-16 with a byte order mark, which may be compressed by
// gzip or zstd. It drops the mark, and ends lines with \n. Other bytes are an error that names their line.
func TextFile(path string) (*Text, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if content == "" {
		return nil, fmt.Errorf("%s is empty", path)
	}
	seen := map[rune]bool{}
	for _, r := range content {
		seen[r] = true
	}
	return &Text{Content: content, Alphabet: slices.Sorted(maps.Keys(seen))}, nil
}

// Tokens returns the tokens of the whole content, as Int64.
func (t *Text) Tokens() *tensor.Tensor {
	tokens, err := t.Encode(t.Content)
	if err != nil {
		panic(tensor.Errorf("Tokens", "%w", err))
	}
	return tokens
}

// Encode returns the tokens of s, as Int64. A character that is not in the alphabet is an error.
func (t *Text) Encode(s string) (*tensor.Tensor, error) {
	tokenOf := make(map[rune]int, len(t.Alphabet))
	for token, r := range t.Alphabet {
		tokenOf[r] = token
	}
	tokens := make([]int, 0, len(s))
	for _, r := range s {
		token, ok := tokenOf[r]
		if !ok {
			return nil, fmt.Errorf("the character %q is not in the text's alphabet", r)
		}
		tokens = append(tokens, token)
	}
	return tensor.New(tokens, len(tokens)), nil
}

// Decode returns the characters of tokens.
func (t *Text) Decode(tokens *tensor.Tensor) string {
	var text []rune
	for _, token := range tokens.Ints() {
		if token < 0 || token >= len(t.Alphabet) {
			panic(tensor.Errorf("Decode", "the token %d is not in an alphabet of %d", token, len(t.Alphabet)))
		}
		text = append(text, t.Alphabet[token])
	}
	return string(text)
}

// Windows makes samples for predicting what comes next in a sequence, such as tokens. Each X is
// length steps along axis 0, starting stride after the one before; its Y is the same, one step later.
// Windows that overlap take no more memory.
func Windows(sequence *tensor.Tensor, length, stride int) Split {
	shape := sequence.Shape()
	if length <= 0 || stride <= 0 {
		panic(tensor.Errorf("Windows", "the length %d and the stride %d must be positive", length, stride))
	}
	if len(shape) == 0 || shape[0] <= length {
		panic(tensor.Errorf("Windows", "a sequence of shape %s is too short for a window of %d and the step after it", tensor.Shape(shape), length))
	}
	steps := sourceOf(sequence, nil)
	shifted := func(shift int) *source {
		windows := *steps
		windows.shape = slices.Concat([]int{(shape[0]-length-1)/stride + 1, length}, shape[1:])
		windows.read = func(dst []byte, rows []int) error {
			wanted := make([]int, 0, len(rows)*length)
			for _, row := range rows {
				for i := range length {
					wanted = append(wanted, row*stride+shift+i)
				}
			}
			return steps.read(dst, wanted)
		}
		return &windows
	}
	return splitOf(shifted(0), shifted(1))
}

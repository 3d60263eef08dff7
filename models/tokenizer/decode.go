package tokenizer

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/models/internal/spacing"
)

// A Stream decodes ids one at a time. What it returns adds up to what [Tokenizer.Decode] gives for them all,
// except that Decode makes U+FFFD of a whole run of tokens such as <0xE4> if its end is broken, as transformers does.
type Stream struct {
	tokenizer *Tokenizer
	begun     bool
	pending   string // the first bytes of a character, or a run of byte tokens that is not UTF-8
	patient   bool   // whether any such run is held back until it ends
	verbatim  bool   // whether special tokens are written
	edits     []edit
}

// NewStream returns a Stream at the start of a text.
func (t *Tokenizer) NewStream() *Stream {
	if t.cleans {
		return &Stream{tokenizer: t, edits: begin(append(cleanUp(), t.edits...))}
	}
	return &Stream{tokenizer: t, edits: begin(t.edits)}
}

func begin(edits []func() edit) (begun []edit) {
	for _, e := range edits {
		begun = append(begun, e())
	}
	return begun
}

// all returns the text of a whole run of ids.
func (s *Stream) all(ids []int) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(s.Next(id))
	}
	return text.String() + s.Flush()
}

// Next returns the text that an id adds. It holds back a character until its last byte has come,
// and what the next ids may yet change, such as a space that would go before a comma.
func (s *Stream) Next(id int) string {
	token, known := s.tokenizer.tokens[id]
	if !known || s.tokenizer.unwritten[id] && !s.verbatim {
		return ""
	}
	return s.next(token)
}

func (s *Stream) next(token string) string {
	part := s.tokenizer.decode(token, !s.begun)
	s.begun = true
	if s.tokenizer.fallsBack {
		if fallenBack(token, false) == token {
			return s.edited(s.endRun()+part, false)
		}
		if s.pending += part; s.patient || !utf8.ValidString(s.pending) {
			return ""
		}
		return s.edited(s.endRun(), false)
	}
	s.pending += part
	var text strings.Builder
	for utf8.FullRuneInString(s.pending) {
		r, size := utf8.DecodeRuneInString(s.pending)
		for r == utf8.RuneError && !utf8.FullRuneInString(s.pending[:size]) && !utf8.FullRuneInString(s.pending[:size+1]) {
			size++ // a character that breaks off is one U+FFFD
		}
		text.WriteRune(r)
		s.pending = s.pending[size:]
	}
	return s.edited(text.String(), false)
}

// endRun returns a run of byte tokens as text. If any of it is broken, each byte is a U+FFFD.
func (s *Stream) endRun() (text string) {
	if text, s.pending = s.pending, ""; !utf8.ValidString(text) {
		return strings.Repeat("\ufffd", len(text))
	}
	return text
}

// Flush returns what has been held back, with U+FFFD if the ids ended within a character.
func (s *Stream) Flush() string {
	text := ""
	if s.tokenizer.fallsBack {
		text = s.endRun()
	} else if s.pending != "" {
		text, s.pending = "\ufffd", ""
	}
	return s.edited(text, true)
}

func (s *Stream) edited(text string, last bool) string {
	for _, e := range s.edits {
		text = e(text, last)
	}
	return text
}

// An edit changes a text that comes in parts. It holds back what depends on the next part, unless this is the last.
type edit func(part string, last bool) string

// cleanUp returns the edits of clean_up_tokenization_spaces.
func cleanUp() (all []func() edit) {
	for _, spaced := range spacing.Clitics {
		all = append(all, replacing(spaced, strings.TrimSpace(spaced)))
	}
	return all
}

func replacing(old, by string) func() edit {
	return func() edit {
		held := ""
		return func(part string, last bool) string {
			between := strings.Split(held+part, old)
			end := &between[len(between)-1]
			n := len(old) - 1
			for n > 0 && (last || !strings.HasSuffix(*end, old[:n])) {
				n--
			}
			*end, held = (*end)[:len(*end)-n], old[:n]
			return strings.Join(between, by)
		}
	}
}

// trimming drops the white space at both ends of a text.
func trimming() edit {
	held, begun := "", false
	return func(part string, _ bool) string {
		if part = held + part; !begun {
			part = strings.TrimLeftFunc(part, unicode.IsSpace)
		}
		text := strings.TrimRightFunc(part, unicode.IsSpace)
		held, begun = part[len(text):], begun || text != ""
		return text
	}
}

// A decoder returns the bytes of a token, which may depend on whether it is the first of its text.
type decoder func(token string, first bool) string

func newDecoder(s *step) (decoder, error) {
	if s == nil {
		s = &step{Type: "WordPiece", Prefix: " "} // which joins tokens with spaces
	}
	var all []decoder
	fused := false
	for _, s := range s.leaves() {
		if s.Type == "Fuse" {
			fused = true
			continue
		}
		d, err := s.decoder(fused)
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return func(token string, first bool) string {
		for _, d := range all {
			token = d(token, first)
		}
		return token
	}, nil
}

// decoder returns a step as a decoder. fused says that an earlier step has made one token of them all.
func (s *step) decoder(fused bool) (decoder, error) {
	switch {
	case s.Type == "ByteLevel":
		return byteLevelDecoder(), nil
	case s.Type == "ByteFallback":
		return fallenBack, nil
	case s.Type == "WordPiece":
		return s.wordPiece, nil
	case s.Type == "Replace":
		replace, err := s.normalizer()
		return func(token string, _ bool) string { return replace(aligned{text: token}).text }, err
	case s.Type == "Metaspace":
		return func(token string, first bool) string {
			if first && s.scheme() != "never" {
				return strings.ReplaceAll(token, s.Replacement, "")
			}
			return strings.ReplaceAll(token, s.Replacement, " ")
		}, nil
	case s.Type == "Strip" && s.Start <= 1 && s.Stop == 0:
		return func(token string, first bool) string {
			if s.Start == 0 || fused && !first {
				return token
			}
			return strings.TrimPrefix(token, s.Content)
		}, nil
	}
	return nil, unsupported("decoder", s.Type)
}

func byteLevelDecoder() decoder {
	byteOf := map[rune]byte{}
	for b := range 256 {
		byteOf[letterOf(byte(b))] = byte(b)
	}
	return func(token string, _ bool) string {
		var text []byte
		for _, letter := range token {
			b, ok := byteOf[letter]
			if !ok {
				return token // an added token, which is spelled plainly
			}
			text = append(text, b)
		}
		return string(text)
	}
}

// fallenBack turns "<0x0A>" into that byte.
func fallenBack(token string, _ bool) string {
	if len(token) == 6 && strings.HasPrefix(token, "<0x") && token[5] == '>' {
		if b, err := hex.DecodeString(token[3:5]); err == nil {
			return string(b)
		}
	}
	return token
}

func (s *step) wordPiece(token string, first bool) string {
	if rest, within := strings.CutPrefix(token, s.Prefix); within && !first {
		token = rest
	} else if !first {
		token = " " + token
	}
	if s.Cleanup {
		token = strings.ReplaceAll(spacing.CleanUp(token), " do not", " don't")
	}
	return token
}

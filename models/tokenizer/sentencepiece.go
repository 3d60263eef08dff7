package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

// A pieceModel is a file of the SentencePiece library, such as tokenizer.model.
type pieceModel struct {
	pieces []string
	scores []float64
	kinds  []int // as in GGUF, which has them from here

	isBPE, byteFallback bool
	unknown             int
	named               map[string]string // by role

	charMap                          []byte
	spaceFirst, trims, escapesSpaces bool
}

// fields calls visit for each field of a protobuf message, with its value as a number or as bytes.
func fields(message []byte, visit func(field protowire.Number, number uint64, data []byte) error) error {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return fmt.Errorf("it is not a SentencePiece model: %w", protowire.ParseError(size))
		}
		_, _, tag := protowire.ConsumeTag(message)
		var number uint64
		var data []byte
		switch value := message[tag:size]; kind {
		case protowire.VarintType:
			number, _ = protowire.ConsumeVarint(value)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(value)
			number = uint64(bits)
		case protowire.BytesType:
			data, _ = protowire.ConsumeBytes(value)
		}
		if err := visit(field, number, data); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}

// parsePieces reads a ModelProto of sentencepiece_model.proto.
func parsePieces(message []byte) (*pieceModel, error) {
	m := &pieceModel{spaceFirst: true, trims: true, escapesSpaces: true}
	m.named = map[string]string{"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
	err := fields(message, func(field protowire.Number, _ uint64, data []byte) error {
		switch field {
		case 1:
			m.pieces, m.scores, m.kinds = append(m.pieces, ""), append(m.scores, 0), append(m.kinds, normalToken)
			return fields(data, m.readPiece)
		case 2:
			return fields(data, m.readTrainer)
		case 3:
			return fields(data, m.readNormalizer)
		}
		return nil
	})
	for role, piece := range m.named {
		if !slices.Contains(m.pieces, piece) {
			delete(m.named, role)
		}
	}
	if m.unknown = slices.Index(m.kinds, unknownToken); m.unknown < 0 {
		err = cmp.Or(err, errors.New("it is not a SentencePiece model: it has no unknown piece"))
	}
	return m, err
}

func (m *pieceModel) readPiece(field protowire.Number, number uint64, data []byte) error {
	switch last := len(m.pieces) - 1; field {
	case 1:
		m.pieces[last] = strings.ToValidUTF8(string(data), "\ufffd")
	case 2:
		m.scores[last] = float64(math.Float32frombits(uint32(number)))
	case 3:
		m.kinds[last] = int(number)
	}
	return nil
}

func (m *pieceModel) readTrainer(field protowire.Number, number uint64, data []byte) error {
	switch field {
	case 3:
		if m.isBPE = number == 2; number > 2 {
			return errors.New("SentencePiece's models of words and of characters are not supported")
		}
	case 24:
		if number != 0 {
			return unsupported("setting", "treat_whitespace_as_suffix")
		}
	case 35:
		m.byteFallback = number != 0
	case 45, 46, 47:
		m.named[[]string{"unk_token", "bos_token", "eos_token"}[field-45]] = string(data)
	}
	return nil
}

func (m *pieceModel) readNormalizer(field protowire.Number, number uint64, data []byte) error {
	switch field {
	case 2:
		m.charMap = data
	case 3:
		m.spaceFirst = number != 0
	case 4:
		m.trims = number != 0
	case 5:
		m.escapesSpaces = number != 0
	}
	return nil
}

// ofKind returns the pieces that are of some kinds.
func (m *pieceModel) ofKind(kinds ...int) vocabulary {
	some := vocabulary{}
	for id, piece := range m.pieces {
		if slices.Contains(kinds, m.kinds[id]) {
			some[piece] = id
		}
	}
	return some
}

// A processor cuts a text into pieces as the SentencePiece library itself does.
type processor struct {
	*pieceModel
	rules charMap
	whole addedTokens // the user-defined pieces, which are neither normalised nor cut
	model model
}

func newProcessor(m *pieceModel) (*processor, error) {
	p := &processor{pieceModel: m}
	file := modelFile{Type: "Unigram", scores: slices.Clone(m.scores), UnknownID: &m.unknown, single: true}
	file.Vocab = m.ofKind(normalToken, userToken)
	for piece, id := range m.ofKind(userToken) {
		p.whole.add(addedToken{ID: id, Content: piece})
		file.scores[id] = 0.1 * float64(len(piece)-1) // more than any other way to cut it
	}
	if m.isBPE {
		file.Type, file.FuseUnknown = "BPE", true
		file.Unknown, file.Vocab["\xff"] = "\xff", m.unknown // under a name that no text has
	}
	var errs [2]error
	p.rules, errs[0] = newCharMap(m.charMap)
	p.model, errs[1] = file.build()
	return p, cmp.Or(errs[:]...)
}

// normalize applies the longest rule at each place, and tidies the spaces.
func (p *processor) normalize(a aligned) aligned {
	w, afterSpace := a.rewrite(), p.trims
	for part, id := range p.whole.cut(a) {
		w.source = part
		for i := 0; i < len(part.text); {
			n, text := p.rules.match(part.text[i:], true)
			if id != plain {
				n, text = len(part.text), part.text
			} else if n == 0 {
				_, n = utf8.DecodeRuneInString(part.text[i:])
				text = part.text[i : i+n]
			}
			if afterSpace {
				text = strings.TrimLeft(text, " ")
			}
			if w.put(text, i); text != "" {
				afterSpace = p.trims && text[len(text)-1] == ' '
			}
			i += n
		}
	}
	if a = w.done(); p.spaceFirst {
		a = a.prepend(" ")
	}
	space := ' '
	if p.escapesSpaces {
		a, space = a.replace(occurrences(" "), "▁"), '▁'
	}
	return a.trim(false, p.trims, func(r rune) bool { return r == space })
}

// cut returns the pieces of a text, with their places in it. An unknown one is spelled as in the text.
func (p *processor) cut(text aligned) []place {
	s := sequence{located: true}
	if text = p.normalize(text); !p.isBPE {
		s.word = text
		p.model(&s, text.text)
	} else {
		for part, id := range p.whole.cut(text) {
			if s.word = part; id == plain {
				p.model(&s, part.text)
			} else {
				s.addWhole(id, part)
			}
		}
	}
	var pieces []place
	for i, piece := range s.places {
		if s.ids[i] != p.unknown || !p.byteFallback {
			pieces = append(pieces, piece)
			continue
		}
		for _, b := range []byte(piece.spelling) {
			pieces = append(pieces, place{Span: piece.Span, spelling: fmt.Sprintf("<0x%02X>", b)})
		}
	}
	return pieces
}

package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/dlclark/regexp2/v2"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/hub"
)

// A source reads a class's vocabulary from the files that came before tokenizer.json.
type source func(f *file, r *hub.Repo, c *config) error

func contents(r *hub.Repo, name string) ([]byte, error) {
	path, err := r.File(name)
	if err != nil {
		return nil, err
	}
	return vfs.ReadFile(path)
}

func lines(r *hub.Repo, name string) (all []string, err error) {
	text, err := contents(r, name)
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		all = append(all, strings.TrimRight(line, "\r\n"))
	}
	return all, err
}

func numbered(tokens []string) vocabulary {
	v := make(vocabulary, len(tokens))
	for id, token := range tokens {
		v[token] = id
	}
	return v
}

func wordList(f *file, r *hub.Repo, _ *config) error {
	tokens, err := lines(r, "vocab.txt")
	for i, token := range tokens {
		tokens[i] = strings.TrimRightFunc(token, unicode.IsSpace)
	}
	f.Model.Vocab = numbered(tokens)
	return err
}

func mergeList(f *file, r *hub.Repo, _ *config) error {
	merges, err := lines(r, "merges.txt")
	for _, both := range merges {
		if left, right, _ := strings.Cut(both, " "); both != "" && !strings.HasPrefix(both, "#version") {
			f.Model.Merges = append(f.Model.Merges, pair{left, right})
		}
	}
	return cmp.Or(r.JSON("vocab.json", &f.Model.Vocab), err)
}

func readPieces(r *hub.Repo, name string) (*pieceModel, error) {
	data, err := contents(r, name)
	if err != nil {
		return nil, err
	}
	m, err := parsePieces(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", r, name, err)
	}
	return m, nil
}

// unigramPieces takes the pieces of a SentencePiece file, as arrange leaves them, for a Unigram model.
func unigramPieces(name string, arrange func(*pieceModel, *config)) source {
	return func(f *file, r *hub.Repo, c *config) error {
		m, err := readPieces(r, name)
		if err != nil {
			return err
		}
		if f.addPieces(m, controlToken); arrange != nil {
			arrange(m, c)
		}
		f.Model = modelFile{Vocab: numbered(m.pieces), scores: m.scores, UnknownID: &m.unknown}
		if len(m.charMap) > 0 {
			f.Normalizer = &step{Type: "Precompiled", CharMap: m.charMap}
		}
		return nil
	}
}

// bpePieces takes the pieces of tokenizer.model for BPE, which joins them in the order of their ids.
func bpePieces(f *file, r *hub.Repo, _ *config) error {
	m, err := readPieces(r, "tokenizer.model")
	if err != nil {
		return err
	}
	f.addPieces(m, controlToken, userToken)
	f.Model.Vocab = numbered(m.pieces)
	f.Model.Merges = merges(m.pieces, f.Model.Vocab)
	return nil
}

// merges returns each way to make one of the tokens of two parts.
func merges(tokens []string, parts vocabulary) (all []pair) {
	for _, token := range tokens {
		for i := range token {
			_, hasLeft := parts[token[:i]]
			if _, hasRight := parts[token[i:]]; hasLeft && hasRight {
				all = append(all, pair{token[:i], token[i:]})
			}
		}
	}
	return all
}

// addPieces makes the pieces of some kinds the extra tokens of a config that lists none.
func (f *file) addPieces(m *pieceModel, kinds ...int) {
	for id, piece := range m.pieces {
		if slices.Contains(kinds, m.kinds[id]) {
			f.extra = append(f.extra, addedToken{Content: piece, Special: m.kinds[id] == controlToken, Normalized: new(false)})
		}
	}
}

// plainPieces makes all the steps from tokenizer.model, for a model that has no class of its own.
func plainPieces(f *file, r *hub.Repo, c *config) error {
	m, err := readPieces(r, "tokenizer.model")
	if err != nil {
		return err
	}
	f.addPieces(m, controlToken)
	f.defaults, f.unnormalized = m.named, m.spaceFirst
	f.Model = modelFile{Type: "Unigram", Vocab: numbered(m.pieces), scores: m.scores, UnknownID: &m.unknown, ByteFallback: m.byteFallback}
	if m.isBPE {
		f.Model = m.renamedBPE(setting(c, "added_tokens_decoder", map[int]addedToken{}))
	}
	legacy := setting(c, "legacy", true)
	f.Normalizer = inTurn(&step{Type: "Precompiled", CharMap: m.charMap},
		when(m.trims, inTurn(replaceAll(`\A +| +\z`, ""), replaceAll(" {2,}", " "))),
		when(m.escapesSpaces, replace(" ", "▁")), when(m.spaceFirst && legacy, replaceAll(`\A▁`, "▁▁")))
	prefix := &step{Type: "Metaspace", Replacement: "▁", PrependScheme: "first", Split: new(false)}
	if legacy {
		prefix.PrependScheme = "always"
	}
	whole := slices.SortedFunc(maps.Keys(m.ofKind(userToken)), func(a, b string) int { return len(b) - len(a) })
	for i, piece := range whole {
		whole[i] = regexp2.Escape(piece)
	}
	f.PreTokenizer = inTurn(when(m.spaceFirst, prefix), when(len(whole) > 0, splitInto(strings.Join(whole, "|"))))
	f.Decoder = pieceDecoder(m.byteFallback, m.spaceFirst)
	return nil
}

// renamedBPE gives pieces the names that added tokens have for their ids, and returns them as BPE that joins by score.
func (m *pieceModel) renamedBPE(added map[int]addedToken) modelFile {
	ids := numbered(m.pieces)
	for id, a := range added {
		other, taken := ids[a.Content]
		if _, moves := added[other]; 0 <= id && id < len(m.pieces) && (!taken || moves) {
			m.pieces[id] = a.Content
		}
	}
	normal := m.ofKind(normalToken)
	ranked := slices.SortedFunc(maps.Keys(normal), func(a, b string) int {
		return cmp.Or(cmp.Compare(m.scores[normal[b]], m.scores[normal[a]]), normal[a]-normal[b])
	})
	return modelFile{
		Type: "BPE", Vocab: numbered(m.pieces), Merges: merges(ranked, normal), Unknown: m.pieces[m.unknown],
		FuseUnknown: true, ByteFallback: m.byteFallback, IgnoreMerges: slices.Contains(m.kinds, userToken),
	}
}

// readSource reads the vocabulary of a model that has no tokenizer.json, or whose class does not use that.
func readSource(kind class, r *hub.Repo, c *config) (*file, error) {
	f := &file{layout: between(setting(c, "add_bos_token", false), setting(c, "add_eos_token", false))}
	err := kind.source(f, r, c)
	if errors.Is(err, fs.ErrNotExist) && !kind.ownFiles {
		err = fmt.Errorf("there is no tokenizer.json, nor the file that stands in for it: %w", err)
	}
	return f, err
}

// guessClass returns the class for a folder whose files name none, by the vocabulary that it holds.
func guessClass(r *hub.Repo) string {
	for _, by := range [][2]string{{"vocab.txt", "BertTokenizer"}, {"merges.txt", "GPT2Tokenizer"}} {
		if _, err := r.File(by[0]); err == nil {
			return by[1]
		}
	}
	return plainClass
}

package tokenizer

import (
	"container/heap"
	"errors"
	"fmt"
	"unicode/utf8"
)

// newWordPiece returns the model that takes the longest token from the front of a word, again and again.
func newWordPiece(m modelFile) (model, error) {
	unknown, err := m.unknownID()
	return func(s *sequence, word string) {
		if utf8.RuneCountInString(word) > m.LongestWord {
			s.add(unknown, 0, len(word))
			return
		}
		before, prefix := len(s.ids), ""
		for start, end := 0, len(word); start < len(word); {
			if id, ok := m.Vocab[prefix+word[start:end]]; ok {
				s.add(id, start, end)
				start, end, prefix = end, len(word), m.Prefix
			} else if end--; end == start {
				s.truncate(before)
				s.add(unknown, 0, len(word))
				return
			}
		}
	}, err
}

func newCustom(m modelFile) (model, error) {
	unknown, err := m.unknownID()
	id := func(token string) int {
		if id, ok := m.Vocab[token]; ok {
			return id
		}
		return unknown
	}
	return func(s *sequence, word string) { m.custom(s, word, id) }, err
}

func (m modelFile) unknownID() (int, error) {
	id, ok := m.Vocab[m.Unknown]
	if !ok {
		return 0, fmt.Errorf("the vocabulary lacks the unknown token %q", m.Unknown)
	}
	return id, nil
}

// bpe is the model that starts from a word's characters, and joins neighbours in the order of their rank.
type bpe struct {
	modelFile
	rules map[[2]int]rule
}

type rule struct {
	rank   float64
	joined int
}

func newBPE(m modelFile) (model, error) {
	if m.Prefix != "" {
		return nil, errors.New("BPE with a continuing_subword_prefix is not supported")
	}
	if m.Dropout != 0 {
		return nil, errors.New("BPE with dropout, which makes the ids random, is not supported")
	}
	b := &bpe{m, make(map[[2]int]rule, len(m.Merges))}
	for rank, p := range m.Merges {
		if !b.learn(p[0], p[1], float64(rank)) {
			return nil, fmt.Errorf("the merge of %q and %q needs a token that the vocabulary lacks", p[0], p[1])
		}
	}
	for token, id := range m.Vocab {
		for i := 1; id < len(m.scores) && i < len(token); i++ {
			b.learn(token[:i], token[i:], -m.scores[id])
		}
	}
	b.Merges, b.scores = nil, nil
	return b.encode, nil
}

// learn adds a rule, if its three tokens exist.
func (b *bpe) learn(left, right string, rank float64) bool {
	l, hasLeft := b.Vocab[left]
	r, hasRight := b.Vocab[right]
	joined, hasJoined := b.Vocab[left+right]
	if !hasLeft || !hasRight || !hasJoined {
		return false
	}
	b.rules[[2]int{l, r}] = rule{rank, joined}
	return true
}

func (b *bpe) encode(s *sequence, word string) {
	if b.IgnoreMerges {
		if id, whole := b.Vocab[word]; whole {
			s.add(id, 0, len(word))
			return
		}
	}
	symbols := b.characters(make([]symbol, 0, 32), word)
	b.merge(symbols)
	for i := 0; i < len(symbols); i = symbols[i].next {
		s.add(symbols[i].id, symbols[i].Start, symbols[i].End)
	}
}

// A symbol is a token of a word, in a linked list.
type symbol struct {
	Span
	id, previous, next int
}

// characters appends the symbols of the characters of a word. One that has no token becomes its bytes, the
// unknown token, or nothing.
func (b *bpe) characters(symbols []symbol, word string) []symbol {
	afterUnknown := false
	for i, r := range word {
		at, before := Span{i, i + utf8.RuneLen(r)}, len(symbols)
		char := word[i:at.End]
		if at.End == len(word) {
			char += b.Suffix
		}
		if id, ok := b.Vocab[char]; ok {
			symbols = append(symbols, symbol{Span: at, id: id})
		} else if b.ByteFallback {
			for _, id := range b.Vocab.bytes(char) {
				symbols = append(symbols, symbol{Span: at, id: id})
			}
		}
		lost := len(symbols) == before
		if lost {
			if unknown, ok := b.Vocab[b.Unknown]; ok && afterUnknown && b.FuseUnknown {
				symbols[before-1].End = at.End
			} else if ok {
				symbols = append(symbols, symbol{Span: at, id: unknown})
			}
		}
		afterUnknown = lost
	}
	return symbols
}

// bytes returns the tokens such as <0xE4> that spell text, or nil if one is missing.
func (v vocabulary) bytes(text string) (ids []int) {
	for _, c := range []byte(text) {
		id, ok := v[fmt.Sprintf("<0x%02X>", c)]
		if !ok {
			return nil
		}
		ids = append(ids, id)
	}
	return ids
}

// merge links the symbols and applies the rules to them. A heap holds the joins that are possible,
// since SentencePiece makes one word of a whole document.
func (b *bpe) merge(symbols []symbol) {
	const gone = -1
	n := len(symbols)
	var queue joinQueue
	consider := func(at int) {
		if at >= 0 && symbols[at].next < n {
			pair := [2]int{symbols[at].id, symbols[symbols[at].next].id}
			if r, ok := b.rules[pair]; ok {
				heap.Push(&queue, join{r, at, pair})
			}
		}
	}
	for i := range symbols {
		symbols[i].previous, symbols[i].next = i-1, i+1
		consider(i)
	}
	for len(queue) > 0 {
		j := heap.Pop(&queue).(join)
		left := &symbols[j.at]
		if left.next == n || j.pair != [2]int{left.id, symbols[left.next].id} {
			continue // an earlier join took one of the two
		}
		right := &symbols[left.next]
		left.id, left.End, left.next, right.id = j.joined, right.End, right.next, gone
		if left.next < n {
			symbols[left.next].previous = j.at
		}
		consider(left.previous)
		consider(j.at)
	}
}

type join struct {
	rule
	at   int
	pair [2]int
}

type joinQueue []join

func (q joinQueue) Len() int      { return len(q) }
func (q joinQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *joinQueue) Push(x any)   { *q = append(*q, x.(join)) }

func (q joinQueue) Less(i, j int) bool {
	return q[i].rank < q[j].rank || q[i].rank == q[j].rank && q[i].at < q[j].at
}

func (q *joinQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

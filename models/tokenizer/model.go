package tokenizer

import (
	"container/heap"
	"errors"
	"fmt"
	"unicode/utf8"
)

// newWordPiece returns the model that takes the longest token from the front of a word, again and again.
func newWordPiece(m modelFile) (model, error) {
	unknown, ok := m.Vocab[m.Unknown]
	if !ok {
		return nil, fmt.Errorf("the vocabulary lacks the unknown token %q", m.Unknown)
	}
	return func(ids []int, word string) []int {
		if utf8.RuneCountInString(word) > m.LongestWord {
			return append(ids, unknown)
		}
		before, prefix := len(ids), ""
		for end := len(word); word != ""; {
			if id, ok := m.Vocab[prefix+word[:end]]; ok {
				ids, word, prefix = append(ids, id), word[end:], m.Prefix
				end = len(word)
			} else if end--; end == 0 {
				return append(ids[:before], unknown)
			}
		}
		return ids
	}, nil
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

func (b *bpe) encode(ids []int, word string) []int {
	if id, whole := b.Vocab[word]; whole && b.IgnoreMerges {
		return append(ids, id)
	}
	return b.merge(ids, b.characters(word))
}

// characters returns the ids of the characters of a word. One that has none becomes its bytes, the
// unknown token, or nothing.
func (b *bpe) characters(word string) (ids []int) {
	unknown, hasUnknown := b.Vocab[b.Unknown]
	afterUnknown := false
	for i, r := range word {
		char, before := string(r), len(ids)
		if i+len(char) == len(word) {
			char += b.Suffix
		}
		if id, ok := b.Vocab[char]; ok {
			ids = append(ids, id)
		} else if b.ByteFallback {
			ids = append(ids, b.bytes(char)...)
		}
		lost := len(ids) == before
		if lost && hasUnknown && (!afterUnknown || !b.FuseUnknown) {
			ids = append(ids, unknown)
		}
		afterUnknown = lost
	}
	return ids
}

func (b *bpe) bytes(char string) (ids []int) {
	for _, c := range []byte(char) {
		id, ok := b.Vocab[fmt.Sprintf("<0x%02X>", c)]
		if !ok {
			return nil
		}
		ids = append(ids, id)
	}
	return ids
}

// merge appends what the rules make of symbols. They form a linked list, and a heap holds the joins
// that are possible, since SentencePiece makes one word of a whole document.
func (b *bpe) merge(ids, symbols []int) []int {
	const gone = -1
	n := len(symbols)
	previous, next := make([]int, n+1), make([]int, n)
	var queue joinQueue
	consider := func(at int) {
		if at >= 0 && next[at] < n {
			pair := [2]int{symbols[at], symbols[next[at]]}
			if r, ok := b.rules[pair]; ok {
				heap.Push(&queue, join{r, at, pair})
			}
		}
	}
	for i := range symbols {
		previous[i], next[i] = i-1, i+1
		consider(i)
	}
	for len(queue) > 0 {
		j := heap.Pop(&queue).(join)
		right := next[j.at]
		if right == n || j.pair != [2]int{symbols[j.at], symbols[right]} {
			continue // an earlier join took one of the two
		}
		symbols[j.at], symbols[right] = j.joined, gone
		next[j.at], previous[next[right]] = next[right], j.at
		consider(previous[j.at])
		consider(j.at)
	}
	for i := 0; i < n; i = next[i] {
		ids = append(ids, symbols[i])
	}
	return ids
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

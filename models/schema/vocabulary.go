package schema

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// A Vocabulary finds the tokens that may come next. It remembers its answers, for all schemas together,
// in about 64 MB. It may be used by several goroutines at once.
type Vocabulary struct {
	tokens []string
	trie   []branch

	mu     sync.Mutex
	states map[position]*state
	bytes  int // that the states hold
	limit  int
}

// A branch is a node of the trie of tokens, which lies in depth-first order.
// A token that is spelled as the one before has a branch of its own beside that one's.
type branch struct {
	last  byte
	depth int32 // the bytes before last
	token int32 // that ends here, or -1
	skip  int32 // the first branch that is not below this one
}

// A state is a position as one of a deterministic automaton, which is built as far as it is used.
type state struct {
	position
	next [256]*state
	mask []uint64 // a bit for each token that may come, or nil
}

// dead is the state of nowhere.
var dead = new(state)

// NewVocabulary takes the bytes of each token, by id. Those that are "", as special tokens should be, are never allowed.
func NewVocabulary(tokens []string) *Vocabulary {
	v := &Vocabulary{tokens: slices.Clone(tokens), states: map[position]*state{}, limit: 64 << 20}
	ids := make([]int32, 0, len(tokens))
	for id, token := range tokens {
		if token != "" {
			ids = append(ids, int32(id))
		}
	}
	slices.SortFunc(ids, func(a, b int32) int { return cmp.Compare(tokens[a], tokens[b]) })
	var path []int // the branches of the token before
	closeTo := func(depth int) {
		for _, i := range path[depth:] {
			v.trie[i].skip = int32(len(v.trie))
		}
		path = path[:depth]
	}
	for _, id := range ids {
		token, shared := tokens[id], 0
		for shared < min(len(path), len(token)-1) && v.trie[path[shared]].last == token[shared] {
			shared++
		}
		closeTo(shared)
		for depth := shared; depth < len(token); depth++ {
			path, v.trie = append(path, len(v.trie)), append(v.trie, branch{last: token[depth], depth: int32(depth), token: -1})
		}
		v.trie[len(v.trie)-1].token = id
	}
	closeTo(0)
	return v
}

// state returns the state of a position, which keeps some more bytes alive if it is new.
func (v *Vocabulary) state(p position, bytes int) *state {
	if p == nowhere {
		return dead
	}
	if v.states[p] == nil {
		v.hold(2400 + bytes)
		v.states[p] = &state{position: p}
	}
	return v.states[p]
}

// hold counts some bytes, and first forgets all if they would pass the limit.
func (v *Vocabulary) hold(bytes int) {
	if v.bytes += bytes; v.bytes > v.limit {
		for _, s := range v.states {
			clear(s.next[:]) // or a walk that is under way would keep them all
		}
		v.states, v.bytes = map[position]*state{}, bytes
	}
}

// mask takes its work from a credit. It returns nil if that runs out.
func (v *Vocabulary) mask(s *Schema, p position, credit *int) []uint64 {
	if p == nowhere {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.state(s.start, s.bytes)
	from := v.state(p, 0)
	if from.mask != nil {
		return from.mask
	}
	mask, path := make([]uint64, (len(v.tokens)+63)/64), []*state{from}
	for i := 0; i < len(v.trie); {
		b := v.trie[i]
		at := path[b.depth]
		to := at.next[b.last]
		if to == nil {
			p, ways, work := at.after(b.last)
			if *credit -= work; *credit < 0 {
				return nil
			}
			to = v.state(p, 400*ways)
			at.next[b.last] = to
		}
		if to == dead {
			i = int(b.skip)
			continue
		}
		if b.token >= 0 {
			mask[b.token/64] |= 1 << (b.token % 64)
		}
		path, i = append(path[:b.depth+1], to), i+1
	}
	v.hold(8 * len(mask))
	from.mask = mask
	return mask
}

// A Matcher follows one text as it is generated, and is an lm.Constraint. A copy of it goes on by itself.
type Matcher struct {
	vocabulary *Vocabulary
	schema     *Schema
	at         position
	credit     int // of work
}

// A text may take about a second of work at once, and a tenth of that for each token. A batch waits for each of its masks.
const mostCredit, tokenCredit = 40 << 20, 4 << 20

// Start returns a Matcher at the start of a text.
func (v *Vocabulary) Start(s *Schema) *Matcher { return &Matcher{v, s, s.start, mostCredit} }

// Mask sets to -Inf the logit of each token that may not come next. That includes any token that ends a text.
// It gives up, and forbids all from then on, if a schema has so many choices that begin alike that it would take over about a second.
func (m *Matcher) Mask(logits []float32) {
	m.credit = min(m.credit+tokenCredit, mostCredit)
	mask, never := m.vocabulary.mask(m.schema, m.at, &m.credit), float32(math.Inf(-1))
	if mask == nil {
		m.at = nowhere
	}
	for id := range logits {
		if id/64 >= len(mask) || mask[id/64]>>(id%64)&1 == 0 {
			logits[id] = never
		}
	}
}

// Accept appends a token to the text. After one that Mask forbids, it forbids all and the text is never complete.
func (m *Matcher) Accept(id int) {
	if tokens := m.vocabulary.tokens; 0 <= id && id < len(tokens) && tokens[id] != "" {
		m.at = m.at.afterAll(tokens[id])
	} else {
		m.at = nowhere
	}
}

// Complete reports whether the text is valid as it is.
func (m *Matcher) Complete() bool { return m.at.whole() }

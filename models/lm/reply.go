package lm

import (
	"iter"
	"strings"
	"sync"
)

// A Reply is the text of one request to a [Batcher], as it grows. It keeps all its pieces, so that nothing waits for its reader.
type Reply struct {
	mu      sync.Mutex
	changed sync.Cond
	pieces  []Piece
	done    bool
	result  Result
	err     error
}

// A Result is a whole reply.
type Result struct {
	Text   string
	Tokens []Token // those of its pieces
	Finish Finish

	PromptTokens int
	CachedTokens int // of the prompt, which were not computed for it
	NewTokens    int // with the end, if the model wrote one
}

func newReply() *Reply {
	r := &Reply{}
	r.changed.L = &r.mu
	return r
}

// Pieces yields the text from its start, and waits for more until it ends. [Reply.Wait] then says how it did.
// To leave the loop does not stop the request: cancel its context.
func (r *Reply) Pieces() iter.Seq[Piece] {
	return func(yield func(Piece) bool) {
		for i := 0; ; i++ {
			r.mu.Lock()
			for i == len(r.pieces) && !r.done {
				r.changed.Wait()
			}
			pieces := r.pieces
			r.mu.Unlock()
			if i == len(pieces) || !yield(pieces[i]) {
				return
			}
		}
	}
}

// Wait returns the result once the text has ended. With an error, such as that of the request's context, it has the text so far.
func (r *Reply) Wait() (Result, error) {
	var text strings.Builder
	var tokens []Token
	for p := range r.Pieces() {
		text.WriteString(p.Text)
		tokens = append(tokens, p.Tokens...)
	}
	result := r.result
	result.Text, result.Tokens = text.String(), tokens
	return result, r.err
}

func (r *Reply) add(p Piece) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pieces = append(r.pieces, p)
	r.changed.Broadcast()
}

func (r *Reply) end(result Result, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done, r.result, r.err = true, result, err
	r.changed.Broadcast()
}

package tokenizer

// Bytes returns, by id, what each token adds within a text, which may be a part of a character. It is "" for a special token.
func (t *Tokenizer) Bytes() []string {
	size := 0
	for id := range t.tokens {
		size = max(size, id+1)
	}
	all := make([]string, size)
	for id, token := range t.tokens {
		if id >= 0 && !t.unwritten[id] {
			all[id] = t.decode(token, false)
		}
	}
	return all
}

// NewPlainStream returns a Stream whose text is just the [Tokenizer.Bytes] of its ids: no space is trimmed or cleaned up.
func (t *Tokenizer) NewPlainStream() *Stream { return &Stream{tokenizer: t, begun: true} }

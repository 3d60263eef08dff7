package encoders

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const (
	batchTokens = 1024 // beyond which a batch gains no speed on a CPU
	hookedTexts = 32
	// Chunk is how many texts a task tokenizes at once, which bounds its memory and its wait for a cancellation.
	Chunk = 1024
)

// Pack returns the batch of some encodings, with their segments if the tokenizer is one that gives the model any.
func Pack(t *tokenizer.Tokenizer, encodings []tokenizer.Encoding, device string) encoder.Batch {
	var ids, segments [][]int
	for _, e := range encodings {
		if ids = append(ids, e.IDs); t.UsesTypeIDs() {
			segments = append(segments, e.TypeIDs)
		}
	}
	return encoder.Pack(ids, segments, device)
}

// Run returns, for each encoding, its row of what run makes of a batch. The row includes any padding at its end.
// Sequences of like length go together, packed. If the model has hooks, those see padded rows in the order given.
func Run(ctx context.Context, model any, device string, t *tokenizer.Tokenizer, encodings []tokenizer.Encoding, run func(encoder.Batch) *tensor.Tensor) ([][]float32, error) {
	length := func(i int) int { return len(encodings[i].IDs) }
	order, hooked := make([]int, len(encodings)), nn.HasHooks(model)
	for i := range order {
		if order[i] = i; length(i) == 0 {
			return nil, errors.New("a text has no tokens, and the tokenizer puts none around it")
		}
	}
	if !hooked {
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(length(b), length(a)) })
	}
	rows := make([][]float32, len(encodings))
	for len(order) > 0 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		batch, tokens := []tokenizer.Encoding{encodings[order[0]]}, length(order[0])
		for _, i := range order[1:] {
			tokens += length(i)
			if hooked && len(batch) == hookedTexts || !hooked && (tokens > batchTokens || 2*length(i) <= length(order[0])) {
				break
			}
			batch = append(batch, encodings[i])
		}
		var values []float32
		err := tensor.Try(func() {
			b := Pack(t, batch, device)
			if hooked {
				b = b.Padded()
			}
			tensor.NoGrad(func() { values = run(b).Float32s() })
		})
		if err != nil {
			return nil, err
		}
		for row := range slices.Chunk(values, len(values)/len(batch)) {
			rows[order[0]], order = row, order[1:]
		}
	}
	return rows, nil
}

// InChunks returns what do makes of the inputs, which it is given a [Chunk] at a time.
func InChunks[I, O any](ctx context.Context, inputs []I, do func([]I) ([]O, error)) ([]O, error) {
	all := make([]O, 0, len(inputs))
	for chunk := range slices.Chunk(inputs, Chunk) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		outputs, err := do(chunk)
		if err != nil {
			return nil, err
		}
		all = append(all, outputs...)
	}
	return all, nil
}

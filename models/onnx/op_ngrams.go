package onnx

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// tfIdf counts, on the host, the n-grams of a pool that each row has, with some tokens skipped between theirs.
func tfIdf(n *spec) kernel {
	n.need("min_gram_length", "max_gram_length", "ngram_indexes")
	shortest, longest, skips, mode := n.int("min_gram_length", 0), n.int("max_gram_length", 0), n.int("max_skip_count", 0), n.choice("mode", "TF", "IDF", "TFIDF")
	pool, starts, columns, weights := n.list("pool_int64s", "pool_strings").Ints(), n.ints("ngram_counts"), n.ints("ngram_indexes"), n.floats("weights")
	columnOf, next := map[string]int{}, 0
	for i, start := range starts {
		for gram := range slices.Chunk(pool[start:append(starts[i+1:], len(pool))[0]], i+1) {
			columnOf[fmt.Sprint(gram)], next = columns[next], next+1
		}
	}
	width := slices.Max(columns) + 1
	return single(func(a *args) ten {
		a.untraced()
		x := rows(a.tensor(0))
		tokens, counts := x.Ints(), make([]float32, tableSize(x.Dim(0), width))
		for at := range tokens {
			row, left := at/x.Dim(1), x.Dim(1)-at%x.Dim(1)
			for length := max(shortest, 1); length <= min(longest, len(starts)); length++ {
				for step := 1; step <= skips+1 && (length-1)*step < left && (length > 1 || step == 1); step++ {
					if column, ok := columnOf[fmt.Sprint(mapped(span(0, length), func(i int) int { return tokens[at+i*step] }))]; ok {
						counts[row*width+column]++
					}
				}
			}
		}
		y := tensor.New(counts).To(a.device).Reshape(append(a.value(0).shape()[:a.value(0).rank()-1], width)...)
		if mode == "IDF" {
			y = y.Minimum(1)
		}
		if mode != "TF" && len(weights) > 0 {
			y = y.Mul(table(weights, y))
		}
		return y
	})
}

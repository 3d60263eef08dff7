package whisper

import (
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Word has the punctuation that touches it, and the space before it.
type Word struct {
	Start, End float64 // in seconds
	Text       string
}

// A watched attention keeps its weights, (batch, heads, queries, keys).
type watched struct {
	*blocks.Attention
	weights *tensor.Tensor
}

func (w *watched) Attend(x *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	q, k, v := w.Project(x, p)
	w.weights = q.MatMul(k.Transpose(2, 3)).Div(math.Sqrt(float64(q.Dim(3)))).Softmax(3)
	return w.Output.Forward(w.Mix(q, k, v, p))
}

// attended returns the weights that the alignment heads give the last window after each token: (heads, tokens or more, AudioPositions).
func (d *decoding) attended(tokens []int) *tensor.Tensor {
	m, decoder := d.model, *d.model.Decoder
	decoder.Layers = slices.Clone(decoder.Layers)
	for i, l := range decoder.Layers {
		if cross, ok := l.Cross.(*blocks.Attention); ok {
			decoder.Layers[i] = new(*l)
			decoder.Layers[i].Cross = &watched{Attention: cross}
		}
	}
	const unit = 64 // of lengths, so that there are few to compile
	ids := make([]int, min((len(tokens)+unit-1)/unit*unit, m.Config.TextPositions))
	copy(ids, tokens)
	var heads []*tensor.Tensor
	tensor.NoGrad(func() {
		decoder.Forward(tensor.New(ids, 1, len(ids)).To(m.device()), blocks.Pass{Remembered: d.heard})
		for _, at := range m.rules.Aligned {
			var w *watched
			if 0 <= at[0] && at[0] < len(decoder.Layers) {
				w, _ = decoder.Layers[at[0]].Cross.(*watched)
			}
			if w == nil || at[1] < 0 || at[1] >= w.Heads {
				panic(tensor.Errorf("Whisper", "alignment_heads has %v, which is no head of a blocks.Attention in the decoder", at))
			}
			heads = append(heads, w.weights.Narrow(1, at[1], 1).Flatten(0, 2))
		}
	})
	return tensor.Stack(0, heads...)
}

// align returns the time at which each token ends that was recognised in the frames from start to end.
func (d *decoding) align(tokens []int, start, end int) []float64 {
	m, rows := d.model, len(tokens)
	if width := m.rules.smoothing; width < 1 || width%2 == 0 {
		panic(tensor.Errorf("Whisper", "median_filter_width is %d, and must be odd and positive", width))
	}
	if rows == m.rules.limit(m.Config.TextPositions-len(d.prompt)) { // then nothing was asked after the last
		rows = max(rows-1, 1)
	}
	weights := d.attended(slices.Concat(d.prompt, tokens))
	stride, columns := weights.Dim(2), max((end-start)/2, 1)
	fit := make([][]float64, rows) // of each token to each position
	for i := range fit {
		fit[i] = make([]float64, columns)
	}
	for head := range slices.Chunk(weights.Float64s(), weights.Dim(1)*stride) {
		head = head[len(d.prompt)*stride:][:rows*stride]
		standardize(head, stride, columns)
		for i, row := range fit {
			addMedians(row, head[i*stride:][:columns], m.rules.smoothing)
		}
	}
	firsts, times := warp(fit), make([]float64, len(tokens))
	for i := range times {
		times[i] = seconds(start + 2*firsts[min(i, rows-1)])
	}
	return times
}

// standardize gives each of the first columns of a matrix a mean of 0 and a deviation of 1.
func standardize(matrix []float64, stride, columns int) {
	column := make([]float64, len(matrix)/stride)
	for j := range columns {
		for i := range column {
			column[i] = matrix[i*stride+j]
		}
		mean, deviation := stat.PopMeanStdDev(column, nil)
		for i, x := range column {
			matrix[i*stride+j] = (x - mean) / max(deviation, math.SmallestNonzeroFloat64)
		}
	}
}

// addMedians adds to sums the median around each of some values, which are mirrored at both ends.
func addMedians(sums, values []float64, width int) {
	if len(values) <= width/2 {
		width = 1
	}
	near := make([]float64, width)
	for j := range values {
		for k := range near {
			at := j + k - width/2
			near[k] = values[min(max(at, -at), 2*(len(values)-1)-at)]
		}
		slices.Sort(near)
		sums[j] += near[width/2]
	}
}

// warp finds the path of the greatest sum from the first corner of a matrix to the last, by dynamic time warping.
// It returns the column at which that enters each row, and overwrites the matrix.
func warp(sums [][]float64) []int {
	at := func(i, j int) float64 {
		if i < 0 || j < 0 {
			return math.Inf(-1)
		}
		return sums[i][j]
	}
	before := func(i, j int) (int, int) {
		switch both, up, left := at(i-1, j-1), at(i-1, j), at(i, j-1); {
		case both > up && both > left:
			return i - 1, j - 1
		case j == 0 || up > both && up > left:
			return i - 1, j
		}
		return i, j - 1
	}
	for i, row := range sums {
		for j := range row {
			if i+j > 0 {
				row[j] += at(before(i, j))
			}
		}
	}
	firsts := make([]int, len(sums))
	for i, j := len(sums)-1, len(sums[0])-1; i > 0; i, j = before(i, j) {
		firsts[i] = j
	}
	return firsts
}

// wordsOf groups the tokens of a segment, of which the first is a time, given when each ends.
func (d *decoding) wordsOf(tokens []int, times []float64) (words []Word) {
	m := d.model
	spaceless := len(d.prompt) > 1 && slices.ContainsFunc([]string{"zh", "ja", "th", "lo", "my", "yue"}, func(code string) bool {
		return m.rules.Languages[languageToken(code)] == d.prompt[1]
	})
	stream, from := m.Tokenizer.NewStream(), -1
	for i, token := range tokens {
		if token >= m.rules.end {
			continue
		}
		if from < 0 {
			from = max(i-1, 0)
		}
		text := stream.Next(token)
		if i+1 == len(tokens) || tokens[i+1] >= m.rules.end {
			text += stream.Flush()
		}
		if text == "" { // a character has only begun
			continue
		}
		if spaceless || len(words) == 0 || text[0] == ' ' || strings.Contains("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", strings.TrimSpace(text)) {
			words = append(words, Word{Start: times[from]})
		}
		last := &words[len(words)-1]
		last.Text, last.End, from = last.Text+text, times[i], -1
	}
	return withPunctuation(words)
}

// withPunctuation joins opening marks to the next word, and closing marks to the last.
func withPunctuation(words []Word) (joined []Word) {
	opened := false
	for _, w := range words {
		n := len(joined) - 1
		if opened || n >= 0 && !strings.HasSuffix(joined[n].Text, " ") && strings.Contains(`"'.。,，!！?？:：”)]}、`, w.Text) {
			joined[n].Text, joined[n].End = joined[n].Text+w.Text, w.End
		} else {
			joined = append(joined, w)
		}
		opened = w.Text[0] == ' ' && strings.Contains(`"'“¡¿([{-`, strings.TrimSpace(w.Text))
	}
	return joined
}

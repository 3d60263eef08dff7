package table

import (
	"math"
	"slices"
	"sort"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Encoding makes a network's inputs of a row's features, in which NaN stands for a missing value. They are, in this order:
//
//   - each feature less its mean and, unless it has only two values, over its deviation; 0 if it is missing;
//   - for each column that had gaps in training, whether it has one;
//   - for each quantity, ramps from one of its quantiles to the next, with which a network easily bends at any value
//     (Gorishniy et al., "On Embeddings for Numerical Features in Tabular Deep Learning", 2022).
//
// Each input is (clamp(feature, Low, High) - Mean) * Gain, or Gap for a missing one.
type Encoding struct {
	Feature                    *tensor.Tensor // Int64 (inputs)
	Low, High, Mean, Gain, Gap *tensor.Tensor // (inputs)

	plain int // how many inputs come before the ramps
}

// Forward maps (..., features) to (..., inputs).
func (e *Encoding) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = x.IndexSelect(-1, e.Feature)
	return tensor.Where(x.IsNaN(), e.Gap, x.Clamp(e.Low, e.High).Sub(e.Mean).Mul(e.Gain))
}

type input struct {
	feature                    int
	low, high, mean, gain, gap float64
}

func encodingOf(inputs []input, plain int) *Encoding {
	features, fields := make([]int, len(inputs)), make([][]float64, 5)
	for i, in := range inputs {
		features[i] = in.feature
		for j, value := range []float64{in.low, in.high, in.mean, in.gain, in.gap} {
			fields[j] = append(fields[j], value)
		}
	}
	field := func(j int) *tensor.Tensor { return tensor.NewAs(tensor.Float32, fields[j], len(inputs)) }
	return &Encoding{tensor.New(features, len(inputs)), field(0), field(1), field(2), field(3), field(4), plain}
}

// newEncoding fits an encoding to the rows of x, whose features come from the columns that are named.
func newEncoding(x *tensor.Tensor, columns []string) *Encoding {
	rows, width, cells := x.Dim(0), x.Dim(1), x.Float32s()
	bins := min(rows/50, 24, maxRamps/width)
	var values, gaps, ramps []input
	for j := range width {
		var known []float64
		for i := range rows {
			if v := float64(cells[i*width+j]); !math.IsNaN(v) {
				known = append(known, v)
			}
		}
		slices.Sort(known)
		distinct, value := slices.Compact(slices.Clone(known)), input{feature: j, low: -math.MaxFloat32, high: math.MaxFloat32}
		mean, std := moments(known)
		if value.mean = mean; len(distinct) == 2 { // a rare category is no outlier
			value.gain = 1 / (distinct[1] - distinct[0])
		} else if len(distinct) > 2 {
			value.gain = 1 / std
			ramps = append(ramps, rampsOf(j, known, distinct, bins)...)
		}
		values = append(values, value)
		if share := 1 - float64(len(known))/float64(rows); share > 0 && share < 1 && (j == 0 || columns[j] != columns[j-1]) {
			gaps = append(gaps, input{feature: j, mean: share, gain: 1, gap: 1 - share})
		}
	}
	return encodingOf(slices.Concat(values, gaps, ramps), len(values)+len(gaps))
}

// maxRamps bounds the work on a table of very many columns.
const maxRamps = 2048

// rampsOf returns inputs that each rise by 1, between neighbouring quantiles of a feature's sorted values.
// A value that many rows have, as 0 is among counts, takes only one of the bins.
func rampsOf(feature int, sorted, distinct []float64, bins int) (ramps []input) {
	edges := distinct
	if len(distinct) > bins+1 {
		edges = []float64{sorted[0]}
		for rest := sorted; len(edges) <= bins; {
			last := edges[len(edges)-1]
			if rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i] > last }):]; len(rest) == 0 {
				break
			}
			edges = append(edges, rest[(len(rest)-1)/(bins+1-len(edges))])
		}
	}
	for i := 1; i < len(edges); i++ {
		r := input{feature: feature, low: edges[i-1], high: edges[i], gain: 1 / (edges[i] - edges[i-1])}
		for _, v := range sorted {
			r.mean += min(max(v, r.low), r.high) / float64(len(sorted))
		}
		ramps = append(ramps, r)
	}
	return ramps
}

func moments(values []float64) (mean, std float64) {
	n := float64(max(len(values), 1))
	for _, v := range values {
		mean += v / n
	}
	for _, v := range values {
		std += (v - mean) * (v - mean) / n
	}
	return mean, math.Sqrt(std)
}

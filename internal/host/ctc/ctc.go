// Package ctc sums over the alignments of one sequence of labels with the frames of a signal, on the host.
// It follows Graves et al., "Connectionist temporal classification".
package ctc

import (
	"math"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// A Lattice has a state for each label, and one for a blank before, between and after them. At each frame
// an alignment stays in its state, moves to the next, or skips a blank that lies between different labels.
type Lattice[T simd.Float] struct {
	logs            []T
	frames, classes int
	used            []int  // the distinct classes of the states
	class           []int  // of each state, as a place in used
	skips           []bool // an alignment may come to the state from two before it
}

// NewLattice returns that of some labels, given the log probability of each of so many classes at each frame.
func NewLattice[T simd.Float](logs []T, classes int, labels []int64, blank int) Lattice[T] {
	l := Lattice[T]{logs: logs, frames: len(logs) / classes, classes: classes, used: []int{blank}}
	l.class, l.skips = make([]int, 2*len(labels)+1), make([]bool, 2*len(labels)+3)
	places := map[int64]int{}
	for i, label := range labels {
		if places[label] == 0 {
			places[label], l.used = len(l.used), append(l.used, int(label))
		}
		l.class[2*i+1], l.skips[2*i+1] = places[label], i > 0 && label != labels[i-1]
	}
	return l
}

// Loss returns the negative log of the probability of all alignments together, which is +Inf if there is none.
func (l Lattice[T]) Loss() float64 {
	return 0 - l.forward(func(_, _ []chance) {}).log()
}

var spares = sync.Pool{New: func() any { return new([]chance) }}

// Posteriors fills shares, which is laid out like the log probabilities, with the share of that probability
// in which each frame has each class. They are NaN if the loss is not finite.
func (l Lattice[T]) Posteriors(shares []T) {
	states, used := len(l.class), len(l.used)
	spare := spares.Get().(*[]chance)
	defer spares.Put(spare)
	*spare = slices.Grow(*spare, l.frames*(states+used))
	alphas, emissions := *spare, (*spare)[l.frames*states:l.frames*states]
	total := l.forward(func(alpha, emission []chance) {
		alphas, emissions = append(alphas, alpha...), append(emissions, emission...)
	})
	if !(total.scaled > 0) {
		for i := range shares {
			shares[i] = T(math.NaN())
		}
		return
	}
	clear(shares)
	// rest has for each state the chance of being in it at the next frame, and of going on from there to the end, over the total.
	rest, sums := slices.Repeat([]chance{never}, states+2), make([]float64, used)
	rest[states-1] = chance{1 / total.scaled, -total.units}
	for t := l.frames - 1; t >= 0; t-- {
		clear(sums)
		alpha, emission := alphas[t*states:], emissions[t*used:]
		for s, class := range l.class {
			beta := rest[s].plus(rest[s+1])
			if l.skips[s+2] {
				beta = beta.plus(rest[s+2])
			}
			sums[class] += alpha[s].times(beta).float()
			rest[s] = beta.times(emission[class])
		}
		for i, class := range l.used {
			shares[t*l.classes+class] = T(sums[i])
		}
	}
}

// forward returns the probability of all alignments. At each frame it shows visit that of having come to each state, and that of each class in use.
func (l Lattice[T]) forward(visit func(alpha, emission []chance)) chance {
	alpha, emission := slices.Repeat([]chance{never}, len(l.class)), make([]chance, len(l.used))
	alpha[0] = certain
	for t := range l.frames {
		for i, class := range l.used {
			emission[i] = fromLog(float64(l.logs[t*l.classes+class]))
		}
		previous, beforeThat := never, never
		for s, own := range alpha {
			sum := own.plus(previous)
			if l.skips[s] {
				sum = sum.plus(beforeThat)
			}
			alpha[s], previous, beforeThat = sum.times(emission[l.class[s]]), own, previous
		}
		visit(alpha, emission)
	}
	total := never
	for _, end := range alpha[max(len(alpha)-2, 0):] {
		total = total.plus(end)
	}
	return total
}

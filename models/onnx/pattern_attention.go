package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An attentionMatch is the parts of softmax((q·a)(kᵀ·b)·c + mask) v. All but q and kᵀ may be nil.
// The mask may also be a Where, which picks between the scores and a filler.
type attentionMatch struct {
	q, k            [2]*edge // each is the product of its two
	factor          *edge
	divides         bool
	mask, filler    *edge
	fillsWhereHolds bool
}

// attentionPattern keeps the weights of the values as an input. Being lazy they cost nothing, and the node falls back
// on them if the shapes and numbers of a run are not those of attention. A query whose mask is all -Inf gets zeros, not NaN.
func (b *builder) attentionPattern(n *node) bool {
	weights, v := n.out[0].operands("MatMul")
	e := b.uncast(weights)
	if guard := e.madeBy("Where"); guard != nil && guard.input(1) != nil && guard.in[0].argument("IsNaN") == guard.input(2) {
		if filler, ok := guard.in[1].constant.scalar(); ok && filler == 0 {
			e = guard.input(2)
		}
	}
	softmax := e.madeBy("Softmax")
	if softmax == nil || b.specs[softmax].opset < 13 && !b.specs[softmax].has("axis") {
		return false
	}
	m, axis := b.matchMasked(b.uncast(softmax.in[0])), b.specs[softmax].int("axis", -1)
	return m != nil && n.become("Attention", func(a *args) ten {
		if y := m.attend(a, axis); y != nil {
			return y
		}
		return a.tensor(0).MatMul(a.tensor(1))
	}, weights, v, m.q[0], m.q[1], m.k[0], m.k[1], m.factor, m.mask, m.filler)
}

func (b *builder) matchMasked(e *edge) *attentionMatch {
	left, right := e.operands("Add")
	for _, pair := range [][2]*edge{{left, right}, {right, left}} {
		if m := matchScores(pair[0]); m != nil {
			m.mask = pair[1]
			return m
		}
	}
	for side := 1; side <= 2 && e.madeBy("Where") != nil && len(e.from.in) == 3; side++ {
		if m := matchScores(e.from.in[side]); m != nil && e.from.in[3-side] != nil {
			m.mask, m.filler, m.fillsWhereHolds = e.from.in[0], e.from.in[3-side], side == 2
			return m
		}
	}
	return matchScores(e)
}

func matchScores(e *edge) *attentionMatch {
	m := new(attentionMatch)
	if x, y := e.operands("Div"); x != nil {
		e, m.factor, m.divides = x, y, true
	} else if x, y := e.operands("Mul"); y.madeBy("MatMul") != nil {
		e, m.factor = y, x
	} else if x != nil {
		e, m.factor = x, y
	}
	q, k := e.operands("MatMul")
	if q == nil {
		return nil
	}
	m.q, m.k = [2]*edge{q}, [2]*edge{k}
	for _, operand := range []*[2]*edge{&m.q, &m.k} {
		if x, y := operand[0].operands("Mul"); x != nil {
			*operand = [2]*edge{x, y}
		}
	}
	return m
}

// attend returns nil if the inputs are not those of attention.
func (m *attentionMatch) attend(a *args, axis int) ten {
	scale := 1.0
	unscaled := func(i int) ten {
		for _, pair := range [][2]int{{i, i + 1}, {i + 1, i}} {
			if factor, ok := a.in[pair[1]].scalar(); ok && a.has(pair[0]) && a.in[pair[1]].rank() <= a.in[pair[0]].rank() {
				scale *= factor
				return a.tensor(pair[0])
			}
		}
		if a.has(i + 1) {
			return a.tensor(i).Mul(a.tensor(i + 1))
		}
		return a.tensor(i)
	}
	weights, v, q, k, mask := a.tensor(0), a.tensor(1), unscaled(2), unscaled(4), a.optional(7)
	factor, isKnown := a.in[6].scalar()
	filler, _ := a.in[8].scalar()
	switch {
	case a.has(6) && !isKnown, a.has(8) && !(filler <= -1e30): // only a filler far below any score hides its key
		return nil
	case q.Rank() < 2 || k.Rank() < 2 || v.Rank() < 2 || q.Size() == 0 || k.Size() == 0 || q.DType() != v.DType() || axis != -1 && axis != weights.Rank()-1:
		return nil
	case !slices.Equal(weights.Shape(), append(broadcast(q.Shape()[:q.Rank()-2], k.Shape()[:k.Rank()-2]), q.Dim(-2), k.Dim(-1))):
		return nil
	case !slices.Equal(weights.Shape()[:weights.Rank()-2], broadcast(weights.Shape()[:weights.Rank()-2], v.Shape()[:v.Rank()-2])):
		return nil
	case m.divides:
		scale /= factor
	case a.has(6):
		scale *= factor
	}
	if m.fillsWhereHolds {
		mask = mask.Not()
	}
	if a.has(8) && !math.IsInf(filler, -1) { // a query whose scores are all filled weighs all keys alike, as one of zeros does
		seesAny := mask.Expand(broadcast(mask.Shape(), []int{1})...).AnyKeep(-1)
		q, mask = tensor.Where(seesAny, q, 0), mask.Or(seesAny.Not())
	}
	return tensor.Attention(q, k.T(), v, tensor.Scale(scale), tensor.Mask(mask))
}

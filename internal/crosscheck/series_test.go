package crosscheck

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A sizing is what changes from one call of a series to the next.
type sizing struct {
	shape []int
	shift int
}

// A sizeSeries is the inputs of one call after another. None is larger along any axis than the largest.
type sizeSeries struct {
	largest []int
	calls   []sizing
}

// newSeries lets some axes of a shape wander, by small steps and by leaps. One call is at the largest sizes, one at 2, and the last is like an earlier one.
// In half of all series the slices move too.
func newSeries(seed uint64, shape []int, steps int) sizeSeries {
	r := random(^seed)
	axes := varyingAxes(r, len(shape))
	s := sizeSeries{largest: withRoom(shape, axes)}
	now, shifts, special := slices.Clone(s.largest), 1+99*r.IntN(2), r.Perm(steps-1)
	for step := range steps - 1 {
		leap, still := step == 0 || r.IntN(3) == 0, shifts > 1 && r.IntN(5) == 0
		for _, axis := range axes {
			switch most := s.largest[axis]; {
			case step == special[0]:
				now[axis] = most
			case step == special[1] && (axis == axes[0] || r.IntN(2) == 0):
				now[axis] = 2
			case leap || now[axis] == 2:
				now[axis] = 2 + max(r.IntN(most-1), r.IntN(most-1)) // the fast paths are for large sizes
			case !still:
				by := 1 + r.IntN(2)*r.IntN(1+now[axis]/4)
				if now[axis]+by > most || now[axis]-by >= 2 && r.IntN(2) == 0 {
					by = -by
				}
				now[axis] += by
			}
		}
		s.calls = append(s.calls, sizing{slices.Clone(now), r.IntN(shifts)})
	}
	s.calls = append(s.calls, s.calls[r.IntN(len(s.calls)-1)])
	return s
}

// varyingAxes returns mostly those that vary in models: the batch, and a length or a height and a width.
func varyingAxes(r *rand.Rand, rank int) []int {
	if r.IntN(6) == 0 {
		return r.Perm(rank)[:1+r.IntN(2)]
	}
	options := [][]int{{0}}
	switch {
	case rank == 3:
		options = append(options, []int{1}, []int{1}, []int{1, 0})
	case rank > 3:
		options = append(options, []int{2}, []int{3}, []int{2, 3}, []int{3, 2, 0})
	}
	return options[r.IntN(len(options))]
}

// withRoom returns a shape in which the axes are long enough to vary, and the longest is cut to make up for that.
func withRoom(shape, axes []int) []int {
	const least = 6
	roomy := slices.Clone(shape)
	for _, axis := range axes {
		roomy[axis] = max(roomy[axis], least)
	}
	for graph.Count(roomy) > min(3*graph.Count(shape), maxSize) && slices.Max(roomy) > 2*least {
		roomy[slices.Index(roomy, slices.Max(roomy))] = slices.Max(roomy) * 2 / 3
	}
	return roomy
}

// programs returns the design at each size. The largest decides which layers fit, and how wide they are.
func (s sizeSeries) programs(d design) (calls []*program) {
	memory := map[choice]int{}
	d.layers = d.build(s.largest, 0, memory).fitted
	for _, call := range s.calls {
		calls = append(calls, d.build(call.shape, call.shift, memory))
	}
	return calls
}

// Only a program that keeps its ops and its weights can be served by one plan at many sizes.
func TestASeriesIsOneProgramAtManySizes(t *testing.T) {
	s := newSeries(3, []int{2, 16, 12, 13}, 12)
	d := design{family: []layer{winograd, selfAttention, narrowLinear, norm, crop}, aimed: true, layers: []uint64{1, 2, 3, 4, 5}}
	outline := func(p *program) (ops []string) {
		for _, v := range p.values {
			ops = append(ops, fmt.Sprint(strings.Fields(v.name)[0], v.Rank(), len(v.in), v.output))
		}
		return ops
	}
	calls := s.programs(d)
	counts, varying := map[int]bool{}, varyingKeys(calls)
	for _, p := range calls {
		if counts[p.values[0].Size()] = true; !slices.Equal(outline(p), outline(calls[0])) {
			t.Fatalf("the program\n%v\nbecomes\n%v", calls[0], p)
		}
	}
	if len(counts) < 4 || !slices.ContainsFunc(calls[0].values, func(v *value) bool { return v.draw != nil && v.Rank() > 1 && !varying[v.key] }) {
		t.Errorf("the inputs are %v, and the program keeps these weights or none:\n%v", s.calls, calls[0])
	}
}

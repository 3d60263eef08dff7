package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A strip is a loop that the cost models weigh: some variables, fused, and strip-mined into steps of so many vectors of so many lanes.
// One of an open size has no more lanes than the least that it may be.
type strip struct {
	vars           []*index.Var
	vectors, lanes int
	byTeam         bool // each thread of a GPU's team takes one of the vectors of a step
}

func newStrip(vars ...*index.Var) strip { return strip{vars: vars, vectors: 1, lanes: 1} }

func (s strip) size() size.Size { return nest.Count(s.vars) }

func (s strip) steps() size.Size { return s.size().CeilDiv(s.lanes * s.vectors) }

// meanSteps estimates the steps. An open size is taken to waste half a step, whatever its typical value happens to.
func (s strip) meanSteps() float64 {
	count, each := s.size(), s.lanes*s.vectors
	if count.IsOpen() && !count.IsMultipleOf(each) {
		return (float64(count.Typical()) + float64(each-1)/2) / float64(each)
	}
	return float64(ceilDiv(count.Typical(), each))
}

func varsOf(strips ...strip) (vars []*index.Var) {
	for _, s := range strips {
		vars = append(vars, s.vars...)
	}
	return vars
}

// stepsOf is about how many steps nested strips take.
func stepsOf(strips []strip) int {
	steps := 1
	for _, s := range strips {
		steps *= s.steps().Typical()
	}
	return steps
}

// arrange gives a tree the loops of nested strips, with the vectors and lanes innermost. It returns the loop over the steps of each.
func arrange(t *loop.Tree, strips []strip) (steps []*index.Var) {
	t.Reorder(varsOf(strips...)...)
	var vectors, lanes []*index.Var
	for _, s := range strips {
		v := t.Fuse(s.vars...)
		if s.vectors*s.lanes > 1 {
			loops := t.Split(v, s.vectors, s.lanes)
			if v, vectors, lanes = loops[0], append(vectors, loops[1]), append(lanes, loops[2]); s.byTeam {
				t.Thread(loops[1])
			} else {
				t.Unroll(loops[1])
			}
			t.Vectorize(loops[2])
		}
		steps = append(steps, v)
	}
	t.Reorder(slices.Concat(steps, vectors, lanes)...)
	return steps
}

// inBlocks cuts nested loops into blocks of about equal size and at most so many steps. It returns the loops over the blocks.
func inBlocks(t *loop.Tree, loops []*index.Var, steps int) []*index.Var {
	cut := len(loops) - 1
	for ; cut > 0 && loops[cut].Size.Typical() <= steps; cut-- {
		steps /= loops[cut].Size.Typical()
	}
	most := loops[cut].Size.Most()
	return append(slices.Clone(loops[:cut]), t.Tile(loops[cut], evenly(most, max(steps, 1))))
}

// evenly returns the size of the fewest pieces of about equal size, and at most the given one, that make up a total.
func evenly(total, most int) int { return ceilDiv(total, ceilDiv(total, most)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

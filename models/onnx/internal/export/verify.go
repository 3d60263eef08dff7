package export

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

const (
	jointSizes = 1 << 13 // the most that are verified of an axis that the user's code reads
	otherSizes = 1 << 10 // and of any other
	fewSizes   = 16      // the least that are worth opening an axis for
	traceCost  = 256     // that of the smallest trace, in ops
)

// axesRead returns the axes whose sizes change what the user's code has read.
func (s *survey) axesRead() (axes []int) {
	for i := 0; i < len(s.axes) && !s.Sampled; i++ {
		answers := map[string]uint64{} // by the sizes of the other axes
		if slices.ContainsFunc(s.points, func(at point) bool {
			key := fmt.Sprint(with(at.sizes, i, 0))
			before, known := answers[key]
			if at.refusal == nil {
				answers[key] = at.answers
			}
			return known && at.refusal == nil && before != at.answers
		}) {
			axes = append(axes, i)
		}
	}
	return axes
}

// verify returns the program, limited to the sizes at which it is known to be right.
//
// The user's code may do anything with a size that it reads, so every combination of those is traced, and no other is served.
// Each other axis is traced alone, since only our own code sees it. One that turns out to matter to the user's code, or to be
// refused at sizes that depend on another axis, joins the first kind.
func (s *survey) verify() (p *program, err error) {
	surveyed := slices.Clone(s.axes)
	return s.program, attempt(func() {
		for {
			copy(s.axes, surveyed)
			s.program.grids = nil
			more := s.sweepAll()
			if more == nil {
				return
			}
			s.joint = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.joint, more))))
		}
	})
}

// sweepAll sets the limits and the grids of the program, or else returns more axes that must be joint.
func (s *survey) sweepAll() (more []int) {
	if len(s.joint) > 0 {
		if more = s.sweep(s.joint, s.jointShape(), true); more != nil {
			return more
		}
	}
	for i, a := range s.axes {
		if !slices.Contains(s.joint, i) {
			if more = s.sweep([]int{i}, []int{s.otherLength(i, a)}, false); more != nil {
				return more
			}
		}
	}
	if !s.program.serves(examples(s.axes)) {
		fail("the example's own sizes cannot be served")
	}
	s.visitCorners()
	for _, at := range s.points {
		if !s.program.serves(at.sizes) || s.isPlausible(at) {
			continue
		}
		for i, size := range at.sizes {
			if size != s.base.sizes[i] && !slices.Contains(s.joint, i) {
				more = append(more, i)
			}
		}
		if more == nil {
			fail("the function does not do the same each time that it is given %s", s.name(at))
		}
		return more
	}
	return nil
}

// isPlausible reports whether a surveyed point gives no cause for doubt. The function may refuse inputs that no memory holds.
func (s *survey) isPlausible(at point) bool {
	if at.refusal != nil {
		elements := 1.0
		for _, size := range at.sizes {
			elements *= float64(size)
		}
		return elements > 1<<28
	}
	if at.class == s.base.class {
		return s.program.predicts(at)
	}
	if other := s.others[at.class]; other != nil {
		return other.fault == nil
	}
	return s.fault(at) == nil
}

// visitCorners visits each mixture of the limits of two axes.
func (s *survey) visitCorners() {
	ends := func(i int) []int {
		return []int{max(s.axes[i].least, 1), min(cmp.Or(s.axes[i].most, s.base.sizes[i]), lastSize)}
	}
	for i := range s.axes {
		for j := range i {
			for _, x := range ends(i) {
				for _, y := range ends(j) {
					s.visitIfCheap(with(with(s.base.sizes, i, x), j, y))
				}
			}
		}
	}
}

// cost is that of tracing all of a grid, in ops.
func (s *survey) cost(axes, shape []int) float64 {
	of := func(at *sample) float64 { return float64(max(at.steps+at.ownElements/16, traceCost)) }
	cells, corner := 1.0, slices.Clone(s.base.sizes)
	for j, i := range axes {
		cells, corner[i] = cells*float64(shape[j]), shape[j]
	}
	if least := cells * of(s.base.sample); least > float64(s.Budget) { // the corner may be costly itself
		return least
	}
	return cells * max(of(s.base.sample), of(s.at(s.axes, corner).sample))
}

// otherLength returns how many sizes to trace of an axis that is not joint.
func (s *survey) otherLength(i int, a axis) int {
	length, least, budget := otherSizes, fewSizes, s.Budget/16
	if next := s.base.sizes[i] + 1; a.allows(next) && s.along(i, next).refusal != nil { // it has gaps, so no more will be served; and a refusal is quick
		length, least, budget = max(jointSizes/2, 2*a.example), 2*a.example, 2*s.Budget
	}
	for length/2 >= least && s.cost([]int{i}, []int{length}) > float64(budget) {
		length /= 2
	}
	return min(length, cmp.Or(a.most, length))
}

// jointShape returns the greatest size of each joint axis: its limit, or what the budget allows. A batch gets an eighth of a length.
func (s *survey) jointShape() []int {
	shape := mapped(s.joint, func(i int) int {
		a := s.axes[i]
		most := cmp.Or(s.Limits[a.name], max(jointSizes, 4*a.example))
		return min(most, cmp.Or(a.most, most))
	})
	for s.cost(s.joint, shape) > float64(s.Budget) {
		widest, width, isChosen := -1, 0, false
		for j, i := range s.joint {
			a, weight := s.axes[i], 1
			if a.places[0].axis == 0 {
				weight = 8
			}
			if s.Limits[a.name] > 0 {
				isChosen = true
			} else if shape[j] > max(a.example, fewSizes) && shape[j]*weight > width {
				widest, width = j, shape[j]*weight
			}
		}
		if widest < 0 && isChosen {
			break
		} else if widest < 0 {
			fail("the function reads the sizes of %s, and there are too many to check; give each a Limit, or see onnx.Sampled",
				strings.Join(mapped(s.joint, func(i int) string { return s.axes[i].name }), " and "))
		}
		shape[widest] = max(shape[widest]/2, s.axes[s.joint[widest]].example, fewSizes)
	}
	return shape
}

// sweep traces each cell of a grid, and has the program refuse those at which it is not right. An axis that is not joint
// stays open past the grid if it has no gaps. It returns more axes that must be joint, if it finds any.
func (s *survey) sweep(axes, shape []int, isJoint bool) (more []int) {
	g := grid{axes, shape, make([]bool, graph.Count(shape))}
	asked, refusals := map[uint64]bool{}, 0
	for cell := range g.served {
		sizes := g.sizes(cell, s.base.sizes)
		if slices.ContainsFunc(axes, func(i int) bool { return !s.axes[i].allows(sizes[i]) }) {
			continue
		}
		at := point{sizes, s.newSample(s.shapes(s.axes, sizes))}
		if at.refusal != nil {
			if refusals++; refusals&(refusals-1) == 0 { // ever more rarely
				if other := s.remedy(at, axes); other >= 0 {
					return append([]int{other}, axes...)
				}
			}
			continue
		}
		if !isJoint && !s.Sampled && at.answers != s.base.answers {
			return axes
		}
		if isJoint && !asked[at.questions] { // as in "n == 77 && x.Dim(0) == 3"
			if asked[at.questions], more = true, s.alsoRead(at); more != nil {
				return more
			}
		}
		fault := s.fault(at)
		if fault != nil && s.Names != nil {
			fail("the named axes cannot be open: %w", fault)
		}
		g.served[cell] = fault == nil
	}
	s.restrict(g, isJoint)
	return nil
}

// alsoRead returns the axes, besides the joint ones, whose sizes change what the user's code reads at a point.
func (s *survey) alsoRead(at point) (axes []int) {
	for i := range s.axes {
		if !s.Sampled && !slices.Contains(s.joint, i) && slices.ContainsFunc(s.extremes(i), func(size int) bool {
			other := s.at(s.axes, with(at.sizes, i, size))
			return other.refusal == nil && other.answers != at.answers
		}) {
			axes = append(axes, i)
		}
	}
	return axes
}

// restrict has the program serve only the cells of a grid that are marked.
func (s *survey) restrict(g grid, isJoint bool) {
	least, most, count := slices.Clone(g.shape), make([]int, len(g.axes)), 0
	for cell, isServed := range g.served {
		if isServed {
			count++
			sizes := g.sizes(cell, s.base.sizes)
			for j, i := range g.axes {
				least[j], most[j] = min(least[j], sizes[i]), max(most[j], sizes[i])
			}
		}
	}
	if count == 0 && !isJoint && s.axes[g.axes[0]].example > g.shape[0] { // it starts past the grid
		s.axes[g.axes[0]].least = max(s.axes[g.axes[0]].least, g.shape[0]+1)
		return
	}
	if count == 0 {
		fail("no size can be served")
	}
	box := 1
	for j := range g.axes {
		box *= most[j] - least[j] + 1
	}
	for j, i := range g.axes {
		if s.axes[i].least = least[j]; isJoint || count < box || most[j] < g.shape[j] {
			s.axes[i].most = most[j]
		}
	}
	if count < box {
		s.program.grids = append(s.program.grids, g)
	}
}

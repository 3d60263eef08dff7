package export

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
)

const (
	denseSizes = 40 // all of which are tried
	maxForms   = 24 // classes along one axis, or tables of one class
	maxLate    = 3  // of those, how many may start above lateSize, where a check is costly
	lateSize   = 1 << 10
	lastSize   = 1 << 20 // above which none may start
	minMembers = 3       // of the class whose numbers are fitted
	jointCount = 48      // of the points at which all axes vary at once

	// A function may work in Go in proportion to a size. No greater size is tried than one that takes this much more than the example.
	maxSteps    = 1 << 17
	maxElements = 1 << 20
)

// A survey traces the function at sizes that are likely to show all that it does.
type survey struct {
	*function
	axes   []axis
	base   point // of the main class
	points []point
	edges  []point // the last before the function changes its ways, below the main class
	rungs  [][]int // of each axis: the sizes that the function takes

	program *program
	others  map[uint64]*otherClass // by their classes
	joint   []int                  // the axes of which every combination of sizes is verified
}

// solve finds the program that does what the function does at a sample of the sizes of some axes.
func (f *function) solve(axes []axis) (*survey, error) {
	s := &survey{function: f, axes: slices.Clone(axes), rungs: make([][]int, len(axes)), others: map[uint64]*otherClass{}}
	return s, attempt(func() {
		s.base = s.visit(examples(axes))
		for i, a := range axes {
			if a.example == 1 {
				s.base = s.along(i, cmp.Or(f.otherSize(a), 1))
			}
		}
		for range 2 { // since a climb may move the base
			for i := range axes {
				s.climb(i)
			}
		}
		s.varyTogether()
		s.program = s.fitExactly()
		s.joint = s.axesRead()
		s.check()
	})
}

func (s *survey) visit(sizes []int) point {
	p := s.at(s.axes, sizes)
	if !slices.ContainsFunc(s.points, func(other point) bool { return other.sample == p.sample }) && !p.isBeyond() {
		s.points = append(s.points, p)
	}
	return p
}

// isBeyond reports whether positions take more than 32 bits, for which ops have other forms.
func (s *sample) isBeyond() bool { return s.longest >= math.MaxInt32 }

// along visits the base with another size for one axis.
func (s *survey) along(i, size int) point { return s.visit(with(s.base.sizes, i, size)) }

// ladder returns the sizes to try for an axis: all small ones, and then multiples of the example's, round ones and others.
func ladder(a axis) []int {
	sizes := []int{a.least, a.least + 1, a.example - 1, a.example + 1, a.most - 1, a.most}
	for size := 1; size <= denseSizes; size++ {
		sizes = append(sizes, size, a.example*min(size, 8))
	}
	for shift := range 30 {
		sizes = append(sizes, 1<<shift, a.example<<shift, 3<<shift/2+shift)
	}
	for round := 10; round < 1e9; round *= 10 {
		sizes = append(sizes, round, 5*round, 48*round/10)
	}
	slices.Sort(sizes)
	return slices.DeleteFunc(slices.Compact(sizes), func(size int) bool { return !a.allows(size) || size > max(1<<29, a.example) })
}

// walk visits the ladder of an axis, as far as the function can be traced. It reports whether that got too costly.
func (s *survey) walk(i int) (rungs []point, isCut bool) {
	forms, late := map[[2]uint64]bool{}, 0
	for _, size := range ladder(s.axes[i]) {
		sizes := with(s.base.sizes, i, size)
		p := s.at(s.axes, sizes)
		if p.isBeyond() {
			break
		}
		form := [2]uint64{p.class, p.tables}
		if size > max(lastSize, s.axes[i].example) && p.refusal == nil && !forms[form] {
			return rungs, true
		}
		s.visit(sizes)
		if size > lateSize && !forms[form] {
			late++
		}
		rungs, forms[form] = append(rungs, p), true
		if size >= s.axes[i].example && (len(forms) > maxForms || late > maxLate || s.effort(p) > 1) {
			return rungs, true
		}
	}
	return rungs, false
}

// climb varies one axis. It moves the base to the class of the great sizes, and finds exactly where that starts and ends.
func (s *survey) climb(i int) {
	a := &s.axes[i]
	rungs, isCut := s.walk(i)
	if isCut {
		a.most = rungs[len(rungs)-1].sizes[i]
	}
	taken := slices.DeleteFunc(slices.Clone(rungs), func(p point) bool { return p.refusal != nil })
	if refused := slices.IndexFunc(rungs, func(p point) bool { return p.refusal != nil && p.sizes[i] > a.example }); len(taken) < minMembers && refused >= 0 {
		fail("at %s, %w", s.name(rungs[refused]), rungs[refused].refusal)
	}
	members := mainClass(taken)
	if members == nil {
		fail("the function does other ops at nearly every size, as a Go loop over the axis does; tensor.Scan does not")
	}
	if s.base.class != members[0].class {
		s.base = members[0]
	}
	s.rungs[i] = mapped(taken, func(p point) int { return p.sizes[i] })
	first, last := members[0].sizes[i], members[len(members)-1].sizes[i]
	for j := 1; j < len(rungs); j++ {
		if low, high := rungs[j-1], rungs[j]; low.class != high.class && (high.sizes[i] <= first || low.sizes[i] >= last) {
			if low, _ = s.bisect(i, low, high); high.sizes[i] <= first {
				s.edges = append(s.edges, low)
			}
		}
	}
	s.limit(i, rungs)
}

// mainClass returns the members of the class that great sizes have. Of several it takes the one that leaves out the fewest ops.
func mainClass(points []point) (members []point) {
	for _, p := range slices.Backward(points) {
		if members != nil && p.nodes <= members[0].nodes {
			continue
		}
		if members != nil && !slices.ContainsFunc(points[max(len(points)-8, 0):], func(q point) bool { return q.class == p.class }) {
			break
		}
		if own := slices.DeleteFunc(slices.Clone(points), func(q point) bool { return q.class != p.class }); len(own) >= minMembers {
			members = own
		}
	}
	return members
}

// bisect returns neighbours between two points, of which the first is of the class of low, and the second is not.
func (s *survey) bisect(i int, low, high point) (last, next point) {
	for high.sizes[i]-low.sizes[i] > 1 {
		if middle := s.along(i, (low.sizes[i]+high.sizes[i])/2); middle.class == low.class {
			low = middle
		} else {
			high = middle
		}
	}
	return low, high
}

// limit has the file refuse the sizes of an axis that the function does, if those are all outside a range that no other axis moves.
func (s *survey) limit(i int, rungs []point) {
	first := slices.IndexFunc(rungs, func(p point) bool { return p.refusal == nil })
	end := first + len(s.rungs[i])
	if slices.ContainsFunc(rungs[first:end], func(p point) bool { return p.refusal != nil }) {
		return
	}
	isFirm := func(p point) bool { return s.remedy(p, []int{i}) < 0 }
	if first > 0 {
		if refused, taken := s.bisect(i, rungs[first-1], rungs[first]); isFirm(refused) {
			s.axes[i].least = taken.sizes[i]
		}
	}
	if end < len(rungs) && rungs[end-1].largest < math.MaxInt32*64 { // or else it is only too large for a tensor
		taken, refused := rungs[end-1], rungs[end]
		for taken, refused = s.bisect(i, taken, refused); refused.refusal == nil; {
			taken, refused = s.bisect(i, refused, rungs[end])
		}
		if isFirm(refused) {
			s.axes[i].most = taken.sizes[i]
		}
	}
}

// remedy returns another axis than some, at another size of which the function takes a point that it refuses, or -1.
func (s *survey) remedy(p point, some []int) int {
	for j, a := range s.axes {
		for _, size := range []int{1, p.sizes[j] + 1, p.sizes[some[0]], 64 * p.sizes[j]} {
			if !slices.Contains(some, j) && a.allows(size) && s.at(s.axes, with(p.sizes, j, size)).refusal == nil {
				return j
			}
		}
	}
	return -1
}

// with returns some sizes with another for one axis.
func with(sizes []int, i, size int) []int {
	sizes = slices.Clone(sizes)
	sizes[i] = size
	return sizes
}

// regime returns an axis with the limits within which the function does the ops that it does just above a size of 1, or for the example.
func (f *function) regime(a axis) axis {
	s := &survey{function: f, axes: []axis{a}}
	s.base = s.visit([]int{max(a.example, 2)})
	rungs, _ := s.walk(0)
	for j := 1; j < len(rungs); j++ {
		low, high := rungs[j-1], rungs[j]
		if high.sizes[0] <= a.example && low.class != s.base.class {
			for _, high = s.bisect(0, low, high); high.class != s.base.class && high.sizes[0] < rungs[j].sizes[0]; {
				_, high = s.bisect(0, high, rungs[j])
			}
			a.least = high.sizes[0]
		} else if low.sizes[0] >= s.base.sizes[0] && high.class != s.base.class {
			low, _ = s.bisect(0, low, high)
			a.most = low.sizes[0]
			break
		}
	}
	return a
}

// varyTogether visits each mixture of least, usual and greatest sizes in two axes, and random mixtures in all.
func (s *survey) varyTogether() {
	for i := range s.axes {
		for j := range i {
			for _, x := range s.extremes(i) {
				for _, y := range s.extremes(j) {
					sizes := slices.Clone(s.base.sizes)
					sizes[i], sizes[j] = x, y
					s.visitIfCheap(sizes)
				}
			}
		}
	}
	if len(s.axes) < 2 {
		return
	}
	s.visit(mapped(s.rungs, func(rungs []int) int { return rungs[0] }))
	random := rand.New(rand.NewPCG(1, 2))
	for round := range jointCount {
		sizes := slices.Clone(s.base.sizes)
		for i, rungs := range s.rungs {
			if round%2 == 1 {
				rungs = rungs[max(slices.Index(rungs, sizes[i]), 0):]
			}
			sizes[i] = rungs[random.IntN(min(len(rungs), denseSizes+10))]
		}
		s.visitIfCheap(sizes)
	}
}

// visitIfCheap guesses that what the function does in Go for each axis is multiplied by the others for which it does any.
func (s *survey) visitIfCheap(sizes []int) {
	greatest, product := 0.0, 1.0
	for i, size := range sizes {
		if more := s.effort(s.along(i, size)) - s.effort(s.base); more > 0 && size > s.base.sizes[i] {
			growth := float64(size) / float64(s.base.sizes[i])
			greatest, product = max(greatest, more/growth), product*growth
		}
	}
	if greatest*product <= 4 {
		s.visit(sizes)
	}
}

// effort is how much more than for the example the function does in Go at a point, where 1 is the limit.
func (s *survey) effort(p point) float64 {
	return max(float64(p.steps-s.example.steps)/maxSteps, float64(p.ownElements-s.example.ownElements)/maxElements)
}

func (s *survey) extremes(i int) []int {
	rungs := s.rungs[i]
	great, _ := slices.BinarySearch(rungs, 1<<12)
	if s.axes[i].most > 0 && s.axes[i].most <= 1<<20 {
		great = len(rungs)
	}
	return []int{rungs[0], rungs[len(rungs)/2], rungs[min(great, len(rungs)-1)]}
}

// fitExactly fits the main class. Samples leave room for where a quotient steps, so it visits those places until the fit stands.
func (s *survey) fitExactly() *program {
	for range 48 {
		members := slices.DeleteFunc(slices.Clone(s.points), func(p point) bool { return p.class != s.base.class })
		p, known := s.fit(s.axes, members), len(s.points)
		seen := map[*size]bool{}
		for _, x := range p.known {
			s.visitSteps(x, seen)
		}
		if !slices.ContainsFunc(s.points[known:], func(p point) bool { return p.class == s.base.class }) {
			return p
		}
	}
	fail("the sizes follow no formula that was found")
	return nil
}

// visitSteps visits, for each quotient in x, the sizes on either side of where it first and last changes.
func (s *survey) visitSteps(x *size, seen map[*size]bool) {
	if x.x == nil || seen[x] {
		return
	}
	seen[x] = true
	s.visitSteps(x.x, seen)
	s.visitSteps(x.y, seen)
	for i := 0; i < len(s.axes) && x.op == "Div"; i++ {
		sizes := slices.Clone(s.base.sizes)
		at := func(size int) int { sizes[i] = size; return x.at(sizes) }
		low, high := s.base.sizes[i], s.rungs[i][len(s.rungs[i])-1]
		first, last := at(low), at(high)
		if first == last {
			continue
		}
		for _, isPast := range []func(int) bool{func(y int) bool { return y != first }, func(y int) bool { return y == last }} {
			step := low + sort.Search(high-low, func(more int) bool { return isPast(at(low + more)) })
			s.along(i, step-1)
			s.along(i, step)
		}
	}
}

// name says where a point is.
func (s *survey) name(p point) string {
	parts := make([]string, len(s.axes))
	for i, a := range s.axes {
		parts[i] = fmt.Sprintf("%s = %d", a.name, p.sizes[i])
	}
	return strings.Join(parts, ", ")
}

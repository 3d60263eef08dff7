package export

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

const (
	maxStored = 1 << 31 // bounds the tensors of a check that has to compute
	maxMisses = 8       // in one class, after which no more is computed for it
)

// An otherClass is one that is not the main class. Mostly it only lacks ops that have nothing to do, as for a batch of one.
type otherClass struct {
	fault    error    // why the program is not right for it
	compared []point  // where the results agree, though the graphs differ
	numbers  *program // fits those
	misses   int      // points at which the program is not right
}

// check holds the program against the surveyed points of other classes. Where the graphs are not the same once both are built alike,
// it compares results: at the smallest point of a class, the largest that costs about as much as the example, and each edge.
func (s *survey) check() {
	var classes [][]point
	for _, at := range s.points {
		if at.refusal != nil || at.class == s.base.class {
			continue
		}
		if i := slices.IndexFunc(classes, func(class []point) bool { return class[0].class == at.class }); i >= 0 {
			classes[i] = append(classes[i], at)
		} else {
			classes = append(classes, []point{at})
		}
	}
	for _, class := range classes {
		slices.SortStableFunc(class, func(a, b point) int { return a.largest - b.largest })
		cheap := slices.IndexFunc(class, func(at point) bool { return at.largest > max(s.example.largest, 1<<14) })
		if cheap < 0 {
			cheap = len(class)
		}
		fault := attempt(func() {
			wasAlike := true
			for i, at := range class {
				isEdge := slices.ContainsFunc(s.edges, func(edge point) bool { return edge.sample == at.sample })
				wasAlike = s.compare(at, wasAlike || i == cheap-1 || isEdge || slices.Equal(at.sizes, examples(s.axes)))
			}
		})
		if fault != nil && (s.Names != nil || class[0].class == s.example.class) {
			panic(failure{fault})
		}
		if fault == nil {
			s.program.extend(class)
		}
		s.others[class[0].class] = &otherClass{fault: fault}
	}
}

// fault returns why the program is not known to be right at a point that the function takes, or nil.
func (s *survey) fault(at point) error {
	if at.class == s.base.class {
		if s.program.predicts(at) {
			return nil
		}
		return fmt.Errorf("at %s a size or a Go number leaves the formula that it follows elsewhere", s.name(at))
	}
	other, isNew := s.others[at.class], false
	if other == nil {
		other, isNew = &otherClass{}, true
		s.others[at.class] = other
	}
	if other.fault != nil {
		return other.fault
	}
	// The user's code may choose other numbers within this class too. So results are compared until those follow formulas.
	mayDiffer := len(s.joint) > 0 && (other.numbers == nil || !other.numbers.predicts(at))
	if mayDiffer && other.misses >= maxMisses {
		return fmt.Errorf("at %s the function does other ops than at %s", s.name(at), s.name(s.base))
	}
	err := attempt(func() {
		if !s.compare(at, isNew || mayDiffer) && mayDiffer {
			points := append(slices.Clip(other.compared), at)
			other.numbers, other.compared = s.fit(s.axes, points), points
		}
	})
	switch {
	case err != nil && isNew:
		other.fault = err
	case err != nil:
		other.misses++
	case isNew:
		s.program.extend([]point{at})
	}
	return err
}

// compare holds the program against the function at a point, and reports whether their graphs are the same.
// If they are not, and it may not compute, it sees only whether the shapes fit.
func (s *survey) compare(at point, computes bool) (isAlike bool) {
	p, own, shapes := s.program, s.fit(s.axes, []point{at}), s.shapes(s.axes, at.sizes)
	differs := func(how string) {
		fail("at %s the function does other ops than at %s, %s", s.name(at), s.name(s.base), how)
	}
	if !slices.Equal(p.names, own.names) {
		differs("and has other outputs")
	}
	for _, isRandom := range []bool{false, true} {
		inputs := make([]*graph.Node, len(shapes))
		for i, in := range s.inputs {
			inputs[i] = madeUp(in.example, shapes[i], isRandom, i)
		}
		got, ok := p.build(at.sizes, inputs)
		want, _ := own.build(at.sizes, inputs)
		if !ok || !slices.EqualFunc(got, want, func(a, b *graph.Node) bool { return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) }) {
			differs("with other shapes")
		}
		if difference, _ := graph.Compare(got, want); difference == graph.Alike || !computes {
			return difference == graph.Alike
		}
		if !isRandom && len(s.joint) > 0 && !maps.Equal(s.calls(shapes), s.calls(s.shapes(s.axes, s.base.sizes))) {
			differs("by a branch of its own; in that it can ask jit.Exporting, and take one way for all sizes")
		}
		if at.largest > maxStored {
			differs("and is too large to compare there")
		}
		handle.Realize(got...)
		handle.Realize(want...)
		if !slices.EqualFunc(got, want, agree) {
			differs("with other results")
		}
	}
	return false
}

// madeUp returns an input of some shape: the example's elements over and over, or random ones of about their range.
func madeUp(example *graph.Node, shape []int, isRandom bool, seed int) *graph.Node {
	d := example.DType
	return graph.NewData(d, shape, example.Device, func(dst []byte) error {
		var elements []byte
		read(example, func(bytes []byte) { elements = slices.Clone(bytes) })
		random, low, high := rand.New(rand.NewPCG(uint64(seed), 0)), 0.0, 1.0
		for i := range example.Size() {
			if x := d.Float(d.Get(elements, i)); !math.IsInf(x, 0) && !math.IsNaN(x) {
				low, high = min(low, x), max(high, x)
			}
		}
		for i := range graph.Count(shape) {
			switch x := low + random.Float64()*(high-low); {
			case !isRandom:
				d.Put(dst, i, d.Get(elements, i%example.Size()))
			case !d.IsFloat():
				d.Put(dst, i, d.FromFloat(math.Round(x)))
			case low == 0 && example.IsUniform(): // zeros and ones say nothing of signs
				d.Put(dst, i, d.FromFloat(2*x-high))
			default:
				d.Put(dst, i, d.FromFloat(x))
			}
		}
		return nil
	})
}

// agree reports whether two results differ by no more than another order of their sums explains.
func agree(a, b *graph.Node) bool {
	var xs, ys []byte
	read(a, func(bytes []byte) { xs = slices.Clone(bytes) })
	read(b, func(bytes []byte) { ys = slices.Clone(bytes) })
	d := a.DType
	if !d.IsFloat() {
		return slices.Equal(xs, ys)
	}
	var miss, scale float64
	for i := range a.Size() {
		x, y := d.Float(d.Get(xs, i)), d.Float(d.Get(ys, i))
		if x != y && !(math.IsNaN(x) && math.IsNaN(y)) {
			miss = max(miss, math.Abs(x-y))
		}
		if math.Abs(y) < 1e30 { // what is greater stands for infinity
			scale = max(scale, math.Abs(y))
		}
	}
	return miss <= scale*max(4*epsilon(d), math.Sqrt(epsilon(d))/4)
}

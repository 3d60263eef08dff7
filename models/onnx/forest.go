package onnx

import (
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// A forest is decision trees, which are walked on the host. A place in one is the number of a branch, or ^ that of a leaf.
type forest struct {
	roots     []int32
	branches  []branch
	members   map[int32][]float64 // of the branches that test for them
	leaves    [][]vote
	targets   int
	features  int    // that the branches read
	aggregate string // "SUM", "AVERAGE", "MIN" or "MAX"
}

type branch struct {
	threshold     float64
	next          [2]int32 // if the test fails, and if it holds
	feature       int32
	test          uint8 // in tests
	missingPasses bool
}

var tests = []string{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER"}

type vote struct {
	target int
	weight float64
}

// check fails unless each walk comes to a leaf, and each vote is for a target.
func (f *forest) check() {
	const open, done = 1, 2
	states := make([]uint8, len(f.branches))
	var visit func(at int32, depth int)
	visit = func(at int32, depth int) {
		switch {
		case int(at) >= len(f.branches), int(^at) >= len(f.leaves):
			fail("a tree leads to a node that it lacks")
		case at < 0, states[at] == done:
		case depth > maxNodes, states[at] == open, f.branches[at].feature < 0, int(f.branches[at].test) >= len(tests):
			fail("a tree has a cycle, or an impossible test")
		default:
			states[at], f.features = open, max(f.features, int(f.branches[at].feature)+1)
			visit(f.branches[at].next[0], depth+1)
			visit(f.branches[at].next[1], depth+1)
			states[at] = done
		}
	}
	for _, root := range f.roots {
		visit(root, 0)
	}
	for _, votes := range f.leaves {
		if !all(votes, func(v vote) bool { return v.target >= 0 && v.target < f.targets }) {
			fail("a leaf votes for none of the %d targets", f.targets)
		}
	}
}

func (f *forest) passes(at int32, x float64) bool {
	switch b := &f.branches[at]; {
	case b.missingPasses && math.IsNaN(x):
		return true
	case b.test == 0:
		return x <= b.threshold
	case b.test == 1:
		return x < b.threshold
	case b.test == 2:
		return x >= b.threshold
	case b.test == 3:
		return x > b.threshold
	case b.test == 4:
		return x == b.threshold
	case b.test == 5:
		return x != b.threshold
	}
	return slices.Contains(f.members[at], x)
}

// rowsAtOnce go through one tree before the next, which keeps it in the cache.
const rowsAtOnce = 256

// scores returns a score for each target of each row of input 0. One that nothing votes for is 0.
func (f *forest) scores(a *args) (scores []float64, count int) {
	a.untraced()
	x := rows(a.tensor(0))
	if x.Dim(1) < f.features {
		fail("the trees read %d features, and the rows have %d", f.features, x.Dim(1))
	}
	count, width, features := x.Dim(0), x.Dim(1), x.Float64s()
	scores = make([]float64, tableSize(count, f.targets))
	var walkers errgroup.Group
	walkers.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < count && a.ctx.Err() == nil; start += rowsAtOnce {
		end := min(start+rowsAtOnce, count)
		walkers.Go(func() error {
			f.walk(features[start*width:end*width], width, scores[start*f.targets:end*f.targets])
			return nil
		})
	}
	_ = walkers.Wait() // none fails
	a.checkContext()
	return scores, count
}

func (f *forest) walk(features []float64, width int, scores []float64) {
	voted, extreme := make([]bool, len(scores)), map[string]func(x, y float64) float64{"MIN": math.Min, "MAX": math.Max}[f.aggregate]
	for _, root := range f.roots {
		for row := 0; row*f.targets < len(scores); row++ {
			at := root
			for at >= 0 {
				if b := &f.branches[at]; f.passes(at, features[row*width+int(b.feature)]) {
					at = b.next[1]
				} else {
					at = b.next[0]
				}
			}
			for _, v := range f.leaves[^at] {
				if i := row*f.targets + v.target; extreme != nil && voted[i] {
					scores[i] = extreme(scores[i], v.weight)
				} else {
					scores[i], voted[i] = scores[i]+v.weight, true
				}
			}
		}
	}
	for i := 0; i < len(scores) && f.aggregate == "AVERAGE"; i++ {
		scores[i] /= float64(len(f.roots))
	}
}

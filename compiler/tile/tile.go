// Package tile plans how nests run. It gives each a loop tree, by a cost model of the device, and each buffer a layout.
//
//	y[i, j] = total over k of x[i, k] * w[j, k]      packed[j0, k, j1] = w[16*j0+j1, k]
//
//	                                                 parallel i0 < 10
//	                                                   parallel j0 < 4
//	                                                     unrolled i1 < 6
//	                                                       vector j1 < 16
//	                                                         sum over k of x[6*i0+i1, k] * packed[j0, k, j1]
//
// A nest runs in the order in which its inputs lie in memory, and lays out its results in the order
// in which it runs. So the layout that suits a contraction spreads to the work after it.
// Only a plan's inputs and outputs are row-major. A nest that must read one way and write the other transposes squares in registers.
//
// A vector or tile that would pass the end of an axis is moved back until it fits, so odd sizes need no second copy of the code.
// A reduction masks the lanes that it has seen. On a GPU, indices are 32-bit wherever their range allows.
//
// Each decision goes through a [Search], which gives the rule's answer unless a search has chosen another.
package tile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	blockSteps  = 256       // the most terms that one lane adds before it starts a fresh sum
	cacheBytes  = 512 << 10 // about what stays near one core
	lineBytes   = 64        // of a CPU's cache
	wantedTasks = 64        // enough for any number of threads; results must not depend on that number
)

// A strategy plans the nests that it suits, and reports whether it did.
type strategy func(planner, *nest.Nest) bool

// strategies lists what is tried for a nest, in order. The last takes any. A new fast path is a new entry.
func strategies(target ir.Target) []strategy {
	if target.Threads > 0 {
		return []strategy{planner.planNoKernel, planner.planMerges, planner.planStream, planner.planQuantizedTeams, planner.planGroupTile, planner.planThreads}
	}
	return []strategy{planner.planNoKernel, planner.planQuantized, planner.planWinograd, planner.planPairs, planner.planFewRows, planner.planRegisterTile, planner.planPanels, planner.planRealigned, planner.planDepthwise, planner.planVectors}
}

// A Schedule is the kernels of a program, in the order in which they must run.
type Schedule struct {
	*nest.Program
	Kernels []*loop.Tree

	target func(device string) ir.Target
	orders map[*loop.Tree]*order // of the kernels that could take their rows one at a time
}

// A planner adds kernels to a schedule.
type planner struct {
	*Schedule
	target ir.Target
	search *Search
	host   *host // if set, is to run the nests whose first axes are its loops
}

// A host is some loops at which several nests are computed.
type host struct {
	loops []*index.Var
	trees []*loop.Tree
}

// Plan plans the nests of a program, which it changes. A search, unless it is nil, overrules the cost models.
// The nests that it adds get the Node of those that they work for.
func Plan(program *nest.Program, target func(device string) ir.Target, search *Search) *Schedule {
	s := &Schedule{Program: program, target: target, orders: map[*loop.Tree]*order{}}
	for _, n := range s.Nests {
		unmask(s.Table, n)
	}
	chains := findChains(program, func(n *nest.Nest) bool { return target(n.Device()).Threads == 0 })
	for _, n := range s.Nests {
		p, since := planner{s, target(n.Device()), search, nil}, len(s.Kernels)
		if n.Node != nil && n.Node.IsConvolution() {
			p.target.MatrixUnits = slices.Concat(p.target.MatrixUnits, p.target.ConvolutionUnits)
		}
		if c := chains[n]; c == nil {
			p.plan(n)
		} else if n == c.nests[len(c.nests)-1] { // only the last has readers outside the chain, so the others can wait for it
			p.planChain(c)
		}
		for _, t := range s.Kernels[since:] {
			for _, made := range t.Nests {
				made.Node = cmp.Or(made.Node, n.Node)
			}
		}
	}
	return s
}

func (p planner) plan(n *nest.Nest) {
	if p.host != nil && !p.host.runs(n) {
		p.host = nil
	}
	for _, try := range strategies(p.target) {
		if try(p, n) {
			return
		}
	}
}

func (p planner) planNoKernel(n *nest.Nest) bool {
	if !n.IsKernel() {
		p.add(loop.New(p.Table, n))
	}
	return !n.IsKernel()
}

// add adds a tree to the host if there is one, and otherwise makes it a kernel.
func (p planner) add(t *loop.Tree) {
	if p.host != nil {
		p.host.trees = append(p.host.trees, t)
		return
	}
	if n := t.Nests[len(t.Nests)-1]; t.Name == "" && n.Kind == nest.Map && len(n.Over) > 0 {
		t.Name = nameOf("reduce", n)
	} else if t.Name == "" {
		t.Name = nameOf(n.Kind.String(), n)
	}
	p.Kernels = append(p.Kernels, t)
}

// nameOf returns a name such as contract_64x10_784, which has the sizes of a nest's results and of its sums.
func nameOf(kind string, n *nest.Nest) string {
	sizes := func(vars []*index.Var) string {
		parts := make([]string, len(vars))
		for i, v := range vars {
			if parts[i] = "n"; !v.Size.IsOpen() {
				parts[i] = v.Size.String()
			}
		}
		return strings.Join(parts, "x")
	}
	return strings.TrimRight(kind+"_"+sizes(n.Axes)+"_"+sizes(n.Over), "_")
}

// within returns a planner whose nests are to be computed at some loops.
func (p planner) within(loops ...*index.Var) planner {
	p.host = &host{loops: loops}
	return p
}

// shared returns the loops of the host. A nil one has none.
func (h *host) shared() []*index.Var {
	if h == nil {
		return nil
	}
	return h.loops
}

// innermost returns the last of the host's loops in a tree, or else a new outermost one.
func (h *host) innermost(t *loop.Tree) *index.Var {
	if len(h.loops) == 0 {
		return t.Fuse()
	}
	return h.loops[len(h.loops)-1]
}

func (h *host) runs(n *nest.Nest) bool {
	return !slices.ContainsFunc(h.loops, func(v *index.Var) bool { return !slices.Contains(n.Axes, v) && !slices.Contains(n.Over, v) })
}

// join makes one kernel of the host's trees, with a task for each step of the parallel ones among its loops.
// All that they store is for each other, but for the results of the last.
func (p planner) join(kind string, parallel []*index.Var) {
	loops, trees := p.host.loops, p.host.trees
	t := trees[len(trees)-1]
	for _, producer := range slices.Backward(trees[:len(trees)-1]) {
		computeLocally(t, loops[len(loops)-1], producer, loops)
	}
	t.Parallelize(0, parallel...)
	t.Name = nameOf(kind, t.Nests[max(0, slices.IndexFunc(t.Nests, func(n *nest.Nest) bool { return n.Kind == nest.Contract }))])
	prefetchNextStep(t, loops, true)
	p.host = nil
	p.add(t)
}

// computeLocally computes a producer at a loop, in local buffers. The planner has made both trees for that.
func computeLocally(t *loop.Tree, at *index.Var, producer *loop.Tree, loops []*index.Var) {
	results := producer.Stage.Places()
	if err := t.ComputeAt(at, producer, loops...); err != nil {
		panic(err)
	}
	for i, place := range results {
		if !slices.ContainsFunc(results[:i], func(earlier *nest.Value) bool { return earlier.Buffer == place.Buffer }) {
			t.Localize(place.Buffer)
		}
	}
}

// varying returns the variables that have more than one value.
func varying(vars ...*index.Var) []*index.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *index.Var) bool { return v.Size.Is(1) })
}

// without returns the variables that are not among some others.
func without(vars, others []*index.Var) []*index.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *index.Var) bool { return slices.Contains(others, v) })
}

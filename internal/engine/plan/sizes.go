package plan

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/pattern"
	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A graph gets exact plans for its first two sizes, such as a batch and the smaller last one, so their rounding does not depend on their order.
// At the third it gets a plan in which the sizes that differ are open, and any further size in their range costs only a new layout of memory.
// A size that is then used for long gets an exact plan too, which is a little faster.
var (
	exactPlans = cache[exactPlan]{generation: 512} // by signature and numbers
	families   = cache[family]{generation: 512}    // by signature
)

type exactPlan struct {
	sync.Mutex
	plan *Plan
}

// A family is the graphs of one signature.
type family struct {
	sync.Mutex
	samples  [][]int     // the numbers of those that had to be compiled, the latest last
	open     []*openPlan // the latest last
	exact    atomic.Int32
	compiles atomic.Int32
}

const (
	minSamples   = 3
	maxSamples   = 6
	maxOpenPlans = 8
	minLayouts   = 128 // that an open plan keeps
	maxExact     = 16  // plans for sizes that an open one serves
	compileWork  = 2e6 // in instructions for each node, five times what compiling takes
)

// An openPlan is a plan whose memory is yet to be laid out.
type openPlan struct {
	*Plan
	pattern *pattern.Pattern
	bytes   []size.Size // of each slot
	payoff  int64       // the runs after which an exact plan is worth compiling, or 0 if none is
	layouts cache[Plan] // by symbols and arguments
}

// A warmup counts down the runs of an open plan at one size.
type warmup struct {
	family *family
	left   atomic.Int64 // runs until an exact plan is due
}

// Plan returns the plan of g, compiling it if no earlier one serves. It is nil if there is nothing to compute.
func (g *Subgraph) Plan() *Plan {
	if len(g.outputs) == 0 {
		return nil
	}
	profiled := profile.On()
	key := g.key(profiled)
	if !profiled && !exactPlans.has(key) && tuner() == nil {
		if p := families.entry(g.signature).planFor(g, key); p != nil {
			return p
		}
	}
	return exactPlans.entry(key).get(func() *Plan {
		p, _ := newPlan(g, nil, profiled)
		return p
	})
}

// get returns the plan, which it compiles the first time.
func (e *exactPlan) get(compile func() *Plan) *Plan {
	e.Lock()
	defer e.Unlock()
	if e.plan == nil {
		e.plan = compile()
	}
	return e.plan
}

// IsHot reports whether p, which may be nil, is an open plan that has run so often that Subgraph.Plan would now give an exact one.
func (p *Plan) IsHot() bool {
	return p != nil && p.warmup != nil && p.warmup.left.Load() <= 0 && p.warmup.family.exact.Load() < maxExact
}

// planFor returns the plan of g, which has a key, or nil if that is to be an exact one and no sample of the family.
func (f *family) planFor(g *Subgraph, key []byte) *Plan {
	f.Lock()
	defer f.Unlock()
	for _, p := range slices.Backward(f.open) {
		if sized := p.at(g.numbers, f); sized.IsHot() {
			f.exact.Add(1)
			return nil
		} else if sized != nil {
			return sized
		}
	}
	if g.hasGroups() || exactPlans.has(key) { // another goroutine may have been first
		return nil
	}
	// The same numbers come again if their plan has left the cache.
	samples := slices.DeleteFunc(slices.Clone(f.samples), func(s []int) bool { return slices.Equal(s, g.numbers) })
	samples = append(samples[max(len(samples)+1-maxSamples, 0):], slices.Clone(g.numbers))
	f.compiles.Add(1)
	p, opened := newPlan(g, g.withOffsetsOpen(samples), false)
	if f.samples = samples; opened == nil {
		return exactPlans.entry(key).get(func() *Plan { return p })
	}
	f.open = append(f.open[max(len(f.open)+1-maxOpenPlans, 0):], opened)
	return opened.at(g.numbers, f)
}

// withOffsetsOpen returns samples in which each of g.offsets varies, and in its own way.
func (g *Subgraph) withOffsetsOpen(samples [][]int) (varied [][]int) {
	if len(g.offsets) == 0 {
		return samples
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, sample := range slices.Concat(samples, [][]int{g.numbers}) {
		sample = slices.Clone(sample)
		for _, at := range g.offsets {
			sample[at] += random.IntN(1 << 16)
		}
		varied = append(varied, sample)
	}
	return append(varied, samples[len(samples)-1])
}

// patternOf returns the pattern of the latest samples, as far back as they look like calls of one program, or nil.
// Graphs that are alike by chance, such as any two products of matrices, differ in many lengths for their size.
func patternOf(nodes []*graph.Node, samples [][]int) *pattern.Pattern {
	for ; len(samples) >= minSamples; samples = samples[1:] {
		if p := pattern.Find(nodes, samples); p != nil && p.LengthCount() <= max(2, len(nodes)/8) {
			return p
		}
	}
	return nil
}

// at returns the plan laid out for a graph's numbers, or nil if it does not serve those. The family is locked.
func (p *openPlan) at(numbers []int, f *family) *Plan {
	symbols, arguments, ok := p.pattern.Bind(numbers)
	if !ok {
		return nil
	}
	key := appendInts(nil, symbols)
	for _, value := range arguments {
		key = binary.AppendUvarint(key, value)
	}
	sized := p.layouts.entry(key)
	if sized.compiled == nil {
		*sized = p.bind(symbols, arguments, f)
	}
	return sized
}

// bind lays out the plan for the values of its symbols and arguments.
func (p *openPlan) bind(symbols []int, arguments []uint64, f *family) Plan {
	sized := *p.Plan
	sized.slots, sized.symbols = slices.Clone(p.slots), symbols
	for i, bytes := range p.bytes {
		sized.slots[i].bytes = bytes.At(symbols)
	}
	for _, value := range arguments {
		sized.given = append(sized.given, Binding{Bits: value})
	}
	for _, slot := range p.slots[p.inputs-p.symbolArrays : p.inputs] {
		array := slot.device.NewBuffer(8 * len(symbols))
		device.Check(slot.device.Write(array.Span, func(data []byte) error {
			for i, value := range symbols {
				binary.LittleEndian.PutUint64(data[8*i:], uint64(value))
			}
			return nil
		}))
		sized.given = append(sized.given, Binding{Buffer: array})
	}
	sized.layOut()
	for i, a := range sized.arenas { // so that sizes near each other take turns with one block
		if step := 1 << bits.Len(uint(a.bytes)) / 4; step > 0 && (a.bytes+step)/step*step <= a.device.MaxBlock() {
			sized.arenas[i].bytes = (a.bytes + step - 1) / step * step
		}
	}
	if p.payoff > 0 {
		sized.warmup = &warmup{family: f}
		sized.warmup.left.Store(p.payoff)
	}
	return sized
}

// payoffOf returns after how many runs of so much work a plan of so many nodes has cost enough to be compiled again.
func payoffOf(nodes, work int) int64 { return int64(max(3, compileWork*(nodes+20)/max(work, 1))) }

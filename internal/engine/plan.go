package engine

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A plan is a compiled program with its memory laid out. It holds no data, so many goroutines may run it at once.
type plan struct {
	inputs, outputs int
	slots           []planSlot // of each buffer: the inputs, the outputs, then the intermediates
	arenas          []arena
	steps           []step
	args            int     // of all the steps
	checked         int     // the steps that it takes to compute the witnesses of asserts
	spread          *spread // nil without groups

	recipes map[int]*recipe // of each buffer that comes from steady inputs alone
	derived []int           // those of them that the steps read, which are bound after the inputs

	// Of an open plan, at one size:
	given        []binding // the last of its inputs, which its callers know nothing of
	symbolArrays int       // how many of those hold the values of the symbols
	use          *use      // nil if it is never to be replaced

	described *profile.Run // nil unless it was compiled for a profile
}

type planSlot struct {
	device *device
	bytes  int
	scalar bool // it is an input that is bound to a number
	arena  int  // or -1 for an output or an input that is a buffer
	offset int
}

type step struct {
	device     *device
	name       string
	code       *kernel // nil for a copy or a collective
	args       []int
	collective Collective // the first of its two steps starts it, and the second waits for it
	// It copies an input that nothing reads afterwards to an output, so the output may just take over that input's buffer.
	canTakeOver bool
	recording   *recording // of the consecutive launches that end here; nil if the device makes none
}

// newPlan compiles an outline. It returns an open plan in place of an exact one if it finds a pattern in the samples, which may be nil.
func newPlan(o *outline, samples [][]int, profiled bool) (*plan, *openPlan) {
	start := time.Now()
	job := compiler.Job{Target: TargetOf, Profiled: profiled, Tune: tuner()}
	var nodes []*graph.Node
	if nodes, job.Inputs, job.Outputs = o.graph(); debugLevel() >= debugPasses {
		job.Dump = os.Stderr
	}
	p, pattern := new(plan), patternOf(nodes, samples)
	inputs := p.spreadOver(&job, o)
	if job.Constant = o.steady; pattern != nil {
		more, arrays := pattern.Apply(nodes)
		for i := range more {
			inputs = append(slices.Clip(inputs), input{scalar: i < len(more)-arrays})
		}
		job.Inputs, job.Symbols, p.inputs, p.symbolArrays = append(job.Inputs, more...), arrays, len(inputs), arrays
	}
	program := compiler.Compile(job)
	lowered := time.Now()

	for i, b := range program.Buffers {
		p.slots = append(p.slots, planSlot{device: deviceOf(b.Device), bytes: b.Bytes.Typical(), scalar: i < len(inputs) && inputs[i].scalar, arena: -1})
	}
	steps := p.arrange(program, o)
	stats.plans.Add(1)
	if debugLevel() >= debugPlans {
		fmt.Fprintf(os.Stderr, "plan of %d nodes in %d steps%v: lowered in %v, loaded in %v\n",
			len(o.entries), len(p.steps), pattern, lowered.Sub(start).Round(time.Microsecond), time.Since(lowered).Round(time.Microsecond))
	}
	if pattern == nil {
		if p.layOut(); profiled {
			p.described = p.describe(steps)
		}
		return p, nil
	}
	opened, work := &openPlan{plan: p, pattern: pattern}, 0
	for _, b := range program.Buffers {
		opened.bytes = append(opened.bytes, b.Bytes)
	}
	for _, s := range steps {
		if s.Kernel != nil {
			work += s.Kernel.Work
		}
	}
	if pattern.LengthCount() > 0 && work > 0 {
		opened.payoff = payoffOf(len(nodes), work)
	}
	return nil, opened
}

// arrange gives the plan the steps of a program, with their code, and returns those that each run does.
func (p *plan) arrange(program *compiler.Program, o *outline) []compiler.Step {
	isWitness := func(b int) bool { return p.inputs <= b && b < p.inputs+len(o.failures) }
	steps, apart := p.setApart(o.steady, program.Steps)
	steps = overlap(steps, isWitness)
	for i, s := range slices.Concat(steps, apart) {
		p.steps, p.args = append(p.steps, step{device: p.slots[s.Args[0]].device, name: "copy", args: s.Args}), p.args+len(s.Args)
		if s.Collective != 0 {
			p.steps[i].name, p.steps[i].collective = "collective", collectiveOf(s.Collective)
		}
		if slices.ContainsFunc(s.Args, isWitness) {
			p.checked = i + 1
		}
	}
	p.load(slices.Concat(steps, apart))
	p.steps = p.keepRecipes(apart)
	lastUse := p.lastUses()
	for i, s := range p.steps {
		if s.code == nil && s.collective == nil {
			dst, src := s.args[0], s.args[1]
			p.steps[i].canTakeOver = i >= p.checked && src < p.inputs && lastUse[src] == i &&
				dst < p.inputs+p.outputs && p.slots[src].device == p.slots[dst].device
		}
	}
	return steps
}

// lastUses returns for each buffer the last step that has it among its arguments.
func (p *plan) lastUses() []int {
	last := make([]int, len(p.slots))
	for i, s := range p.steps {
		for _, b := range s.args {
			last[b] = i
		}
	}
	return last
}

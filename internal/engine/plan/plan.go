// Package plan computes graphs. It is the one place where the compiler meets a device.
//
// [Extract] writes out the pending part of a graph as a [Subgraph], whose signature and sizes are the key of the plan cache.
// A [Plan] is a compiled program with its kernels loaded and its memory laid out, which runs on any inputs of the right form.
// The package knows nodes and buffers, and nothing of handles or gradients.
package plan

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A Plan is a compiled program with its memory laid out. It holds no data, so many goroutines may run it at once.
type Plan struct {
	*compiled
	slots  []slot // of each buffer: the inputs, the outputs, then the intermediates
	arenas []arena

	// Of an open plan, at one size:
	symbols []int
	given   []Binding // the last of its inputs, which its callers know nothing of
	warmup  *warmup   // nil if it is never to be replaced
}

// compiled is the part of a plan that is the same at all sizes.
type compiled struct {
	inputs, outputs int
	symbolArrays    int // how many of the last inputs hold the values of the symbols
	steps           []step
	checked         int       // the steps that it takes to compute the witnesses of asserts, and to run the routines that may fail
	heirs           [][2]int  // an output, and an input whose buffer it may take over, since one step makes it from that and no later one reads that
	late            []bool    // of each output: no check can stop a run once that is written
	sharding        *sharding // nil without groups
	deferral        *deferral // nil if a run reads its witnesses
	updates         [][2]int  // an output that starts out as an input; see update.go

	producers map[int]*foldedStep // of each buffer that comes from constant inputs alone
	constants []int               // those of them that the steps read

	described *profile.Run // nil unless it was compiled for a profile
}

type slot struct {
	device *device.Device
	bytes  int
	scalar bool // it is an input that is bound to a number
	arena  int  // or -1 for an output or an input that is a buffer
	offset int
}

type step struct {
	device     *device.Device
	name       string
	code       *device.Kernel // nil for a copy, a collective, a loop or a routine
	loop       *loop
	host       *graph.Node
	args       []int
	collective Collective        // the first of its two steps starts it, and the second waits for it
	recording  *device.Recording // of the consecutive launches that end here; nil if the device makes none
}

// newPlan compiles a subgraph. It returns an open plan in place of an exact one if it finds a pattern in the samples, which may be nil.
func newPlan(g *Subgraph, samples [][]int, profiled bool) (*Plan, *openPlan) {
	start := time.Now()
	job := compiler.Job{Target: device.TargetOf, Profiled: profiled, Tune: tuner(), Dump: debugLog(debugPasses)}
	var nodes []*graph.Node
	nodes, job.Inputs, job.Outputs = g.graph()
	p, pattern := &Plan{compiled: new(compiled)}, patternOf(nodes, samples)
	inputs := p.shard(&job, g)
	if p.sharding == nil {
		job.Replaces = g.replaces
		inputs = append(slices.Clip(inputs), p.deferAsserts(&job, g)...)
	}
	if job.Constant = g.constant; pattern != nil {
		more, arrays := pattern.Apply(nodes)
		for i := range more {
			inputs = append(slices.Clip(inputs), Input{Scalar: i < len(more)-arrays})
		}
		job.Inputs, job.Symbols, p.inputs, p.symbolArrays = append(job.Inputs, more...), arrays, len(inputs), arrays
	}
	program := compiler.Compile(job)
	lowered := time.Now()

	for i, b := range program.Buffers {
		p.slots = append(p.slots, slot{device: device.Of(b.Device), bytes: b.Bytes.Typical(), scalar: i < len(inputs) && inputs[i].Scalar, arena: -1})
	}
	steps := p.arrange(program, g, job.Replaces)
	stats.Plans.Add(1)
	if debugLevel() >= debugPlans {
		fmt.Fprintf(os.Stderr, "plan of %d nodes in %d steps%v: lowered in %v, loaded in %v\n",
			len(g.entries), len(p.steps), pattern, lowered.Sub(start).Round(time.Microsecond), time.Since(lowered).Round(time.Microsecond))
	}
	if pattern == nil {
		if p.layOut(); profiled {
			p.described = p.describe(steps)
		}
		return p, nil
	}
	opened, work := &openPlan{Plan: p, pattern: pattern, layouts: cache[Plan]{generation: minLayouts}}, 0
	for _, b := range program.Buffers {
		opened.bytes = append(opened.bytes, b.Bytes)
	}
	eachStep(steps, func(s compiler.Step, times size.Size) {
		if s.Kernel != nil {
			work += s.Kernel.Work * times.Typical()
		}
	})
	if pattern.LengthCount() > 0 && work > 0 {
		opened.payoff = payoffOf(len(nodes)+4*len(steps), work)
	}
	return nil, opened
}

// arrange gives the plan the steps of a program, with their code, and returns those that each run does.
func (p *Plan) arrange(program *compiler.Program, g *Subgraph, replaces [][2]int) []compiler.Step {
	witnesses := len(g.Failures)
	if p.deferral.hasRecord() {
		witnesses = 1
	}
	isWitness := func(b int) bool { return p.inputs <= b && b < p.inputs+witnesses }
	steps, folded := p.splitConstant(g.constant, program.Steps)
	steps = overlap(steps, isWitness)
	if replaces != nil {
		steps = p.updateInPlace(program, steps, checkedBy(steps, isWitness), replaces)
	}
	if g.replayed {
		copyByKernels(program.Buffers, steps)
	}
	if p.deferral == nil {
		p.checked = checkedBy(steps, isWitness)
	}
	p.steps = p.load(slices.Concat(steps, folded))
	for i, s := range p.steps {
		if s.code != nil {
			p.steps[i].recording = s.device.NewRecording()
		}
	}
	p.steps = p.keepFolded(folded)
	p.late = slices.Repeat([]bool{true}, p.outputs)
	lastUse := p.lastUses()
	for i, s := range p.steps {
		for _, b := range s.args {
			if i < p.checked && p.inputs <= b && b < p.inputs+p.outputs {
				p.late[b-p.inputs] = false
			}
		}
		pairs := steps[i].InPlace
		if s.device.Asynchronous() {
			continue // it has updates
		} else if isCopy(steps[i]) {
			pairs = [][2]int{[2]int(s.args)}
		}
		for _, pair := range pairs {
			if dst, src := pair[0], pair[1]; i >= p.checked && src < p.inputs && lastUse[src] == i && dst < p.inputs+p.outputs && p.slots[src].device == p.slots[dst].device {
				p.heirs = append(p.heirs, [2]int{dst - p.inputs, src})
			}
		}
	}
	return steps
}

// checkedBy returns how many of the steps it takes to compute the witnesses, and to run the routines that may fail.
func checkedBy(steps []compiler.Step, isWitness func(buffer int) bool) (count int) {
	for i, s := range steps {
		if slices.ContainsFunc(s.Args, isWitness) || mayFail(s) {
			count = i + 1
		}
	}
	return count
}

// lastUses returns for each buffer the last step that has it among its arguments.
func (p *Plan) lastUses() []int {
	last := make([]int, len(p.slots))
	for i, s := range p.steps {
		for _, b := range s.args {
			last[b] = i
		}
	}
	return last
}

// load returns steps with their code, compiling each device's new kernels together.
func (p *Plan) load(steps []compiler.Step) []step {
	byDevice := map[*device.Device][]*ir.Kernel{}
	eachStep(steps, func(s compiler.Step, _ size.Size) {
		if d := p.slots[s.Args[0]].device; s.Kernel != nil {
			byDevice[d] = append(byDevice[d], s.Kernel)
		}
	})
	kernels := map[*device.Device][]*device.Kernel{}
	for d, sources := range byDevice {
		kernels[d] = d.Kernels(sources, debugLog(debugCode))
	}
	return p.withCode(steps, kernels)
}

// withCode returns steps that have taken their kernels off the front of each device's list.
func (p *Plan) withCode(steps []compiler.Step, kernels map[*device.Device][]*device.Kernel) []step {
	loaded := make([]step, len(steps))
	for i, s := range steps {
		d := p.slots[s.Args[0]].device
		switch loaded[i] = (step{device: d, name: "copy", args: s.Args}); {
		case s.Kernel != nil:
			loaded[i].name, loaded[i].code, kernels[d] = s.Kernel.Name, kernels[d][0], kernels[d][1:]
		case s.Loop != nil:
			loaded[i].name, loaded[i].loop = "loop", &loop{s.Loop.Course, p.withCode(s.Loop.Body, kernels), p.withCode(s.Loop.After, kernels)}
		case s.Host != nil:
			loaded[i].name, loaded[i].host = s.Host.Call().Name+" on the host", s.Host
		case s.Collective != 0:
			loaded[i].name, loaded[i].collective = "collective", collectiveOf(s.Collective)
		}
	}
	return loaded
}

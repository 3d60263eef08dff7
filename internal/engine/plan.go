package engine

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/compiler"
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

	described *profile.Run // nil unless it was compiled for a profile
}

type planSlot struct {
	device *device
	bytes  int
	arena  int // or -1 for an output or an input that is a buffer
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

// The plan cache has two generations. A plan that is not used while the young one fills is dropped.
var plans struct {
	sync.Mutex
	young, old map[string]*cachedPlan
}

const plansPerGeneration = 512

type cachedPlan struct {
	sync.Mutex
	plan *plan
}

// planFor returns the plan of an outline, compiling it if its structure is new.
func planFor(o *outline) *plan {
	profiled := profile.On()
	key := o.planKey(profiled)
	plans.Lock()
	cached := plans.young[string(key)]
	if cached == nil {
		if cached = plans.old[string(key)]; cached == nil {
			cached = new(cachedPlan)
		}
		if plans.young == nil || len(plans.young) >= plansPerGeneration {
			plans.young, plans.old = map[string]*cachedPlan{}, plans.young
		}
		plans.young[string(key)] = cached
	}
	plans.Unlock()

	cached.Lock()
	defer cached.Unlock()
	if cached.plan == nil {
		cached.plan = newPlan(o, profiled)
	}
	return cached.plan
}

func newPlan(o *outline, profiled bool) *plan {
	start := time.Now()
	job := compiler.Job{Target: TargetOf, Profiled: profiled, Tune: tuner()}
	if job.Inputs, job.Outputs = o.graph(); debugLevel() >= debugPasses {
		job.Dump = os.Stderr
	}
	p := new(plan)
	inputs := p.spreadOver(&job, o)
	job.Steady = o.steady
	program := compiler.Compile(job)
	lowered := time.Now()

	for _, b := range program.Buffers {
		p.slots = append(p.slots, planSlot{device: deviceOf(b.Device), bytes: b.Bytes, arena: -1})
	}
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
	if p.layOut(inputs, steps); profiled {
		p.described = p.describe(steps)
	}
	stats.plans.Add(1)
	if debugLevel() >= debugPlans {
		fmt.Fprintf(os.Stderr, "plan of %d nodes in %d steps: lowered in %v, loaded in %v\n",
			len(o.entries), len(p.steps), lowered.Sub(start).Round(time.Microsecond), time.Since(lowered).Round(time.Microsecond))
	}
	return p
}

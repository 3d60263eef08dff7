package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An input of a jitted function is steady if the function captures it and does not write it, as with the weights
// of a model that is not being trained. Steps that read only steady inputs, such as packing a weight, leave the plan.
// Their results are derived once, and again when one of those inputs is another buffer or number. That is enough,
// since a buffer that a replay has read through a handle is never overwritten.
const (
	minSteadyBytes = 4 << 10
	maxSteadyBytes = 128 << 20 // since what is derived takes about as much memory again
	maxGrowth      = 4         // of a step's results over what it reads
)

// markSteady marks the steady inputs of a capture's outline, if there is anything to gain.
func (c *capture) markSteady(o *outline, slots []slot, kind captureKind) {
	bytes, steady, args := 0, make([]bool, len(o.inputs)), kind.arguments()
	for i, src := range c.sources {
		if src.slot >= 0 {
			steady[i] = !slots[src.slot].written && placeOf(slots[src.slot].handle, args).captured != nil
		} else if src.made != nil {
			steady[i] = kind.frozen || src.made.Op == graph.Scalar
		}
		if steady[i] && !o.inputs[i].scalar {
			bytes += o.inputs[i].node.Bytes()
		}
	}
	// If no input varies, what would be kept is the function's results.
	if !slices.Contains(steady, false) || bytes < minSteadyBytes || bytes > maxSteadyBytes || o.hasGroups() {
		return
	}
	o.steady = steady
	for _, is := range steady {
		o.key = append(o.key, byte(graph.BoolBits(is)))
	}
}

// setApart sorts steps into those to run each time, and those that need only steady inputs.
func (p *plan) setApart(steadyInputs []bool, all []compiler.Step) (steps, apart []compiler.Step) {
	if steadyInputs == nil {
		return all, nil
	}
	steady, writers := make([]bool, len(p.slots)), make([]int, len(p.slots))
	copy(steady, steadyInputs)
	for _, s := range all {
		for i, b := range s.Args {
			if s.Writes(i) {
				writers[b]++
			}
		}
	}
	for _, s := range all {
		ok, read, written := s.Kernel != nil, minSteadyBytes, 0
		for i, b := range s.Args {
			if s.Writes(i) {
				ok, written = ok && writers[b] == 1 && b >= p.inputs+p.outputs, written+p.slots[b].bytes
			} else {
				ok, read = ok && steady[b], read+p.slots[b].bytes
			}
		}
		ok = ok && written <= maxGrowth*read
		for _, b := range s.Args {
			if ok {
				steady[b] = true
			} else if b >= p.inputs && steady[b] && !slices.Contains(p.derived, b) {
				p.derived = append(p.derived, b)
			}
		}
		if ok {
			apart = append(apart, s)
		} else {
			steps = append(steps, s)
		}
	}
	return steps, apart
}

// A recipe is a step that was set apart.
type recipe struct {
	step
	hash    ir.Hash
	results []int
}

// keepRecipes makes recipes of the last of the plan's steps, and returns the others.
func (p *plan) keepRecipes(apart []compiler.Step) []step {
	p.recipes = map[int]*recipe{}
	count := len(p.steps) - len(apart)
	for i, s := range apart {
		r := &recipe{step: p.steps[count+i], hash: s.Kernel.Hash()}
		for arg, b := range s.Args {
			if s.Writes(arg) {
				p.recipes[b], r.results = r, append(r.results, b)
			}
		}
	}
	return p.steps[:count]
}

// A derivation is what the recipes of a plan made of some inputs.
type derivation struct {
	stamps  map[int]uint64 // of the inputs that went into it
	sources []weak.Pointer[buffer]
	results []binding
}

// derive returns the derived buffers of the capture's plan for the given inputs.
func (c *capture) derive(inputs []binding) []binding {
	if c.plan.derived == nil {
		return nil
	}
	if last := c.derivation.Load(); last != nil && last.isOf(inputs) && !slices.ContainsFunc(last.results, binding.isLost) {
		return last.results
	}
	d := deriver{c.plan, inputs, &derivation{stamps: map[int]uint64{}}, map[int]string{}}
	for _, b := range c.plan.derived {
		d.results = append(d.results, binding{buffer: d.buffer(b)})
	}
	for i := range d.stamps {
		if b := inputs[i].buffer; b != nil {
			d.sources = append(d.sources, weak.Make(b))
		}
	}
	c.derivation.Store(d.derivation)
	return d.results
}

func (d *derivation) isOf(inputs []binding) bool {
	for i, stamp := range d.stamps {
		if inputs[i].stamp() != stamp {
			return false
		}
	}
	return true
}

// stamp tells one value of an input from all others.
func (b binding) stamp() uint64 {
	if b.buffer == nil {
		return b.bits
	}
	return b.buffer.serial
}

// dropStaleDerivation frees what was derived from weights that are gone. A capture that is not replayed again would keep it.
func (c *capture) dropStaleDerivation() {
	if d := c.derivation.Load(); d != nil && slices.ContainsFunc(d.sources, func(b weak.Pointer[buffer]) bool { return b.Value() == nil }) {
		c.derivation.CompareAndSwap(d, nil)
	}
}

// derivedBuffers holds weak pointers by name, so that captures for several shapes share one packed copy of a weight.
var derivedBuffers sync.Map

type deriver struct {
	plan   *plan
	inputs []binding
	*derivation
	names map[int]string
}

// name returns a name for the contents of one of the plan's buffers.
func (d deriver) name(b int) string {
	switch r := d.plan.recipes[b]; {
	case d.names[b] != "":
	case r != nil:
		text := fmt.Append(r.hash[:], r.device.name, slices.Index(r.results, b))
		for _, arg := range r.args {
			if !slices.Contains(r.results, arg) {
				text = fmt.Append(text, " ", d.name(arg))
			}
		}
		d.names[b] = fmt.Sprintf("%x", sha256.Sum256(text))
	default:
		d.stamps[b] = d.inputs[b].stamp()
		d.names[b] = fmt.Sprint(d.inputs[b].buffer == nil, d.stamps[b])
	}
	return d.names[b]
}

// buffer returns one of the plan's steady buffers, which it computes unless something still holds it.
func (d deriver) buffer(b int) *buffer {
	r := d.plan.recipes[b]
	if r == nil {
		return d.input(b)
	}
	if known, ok := derivedBuffers.Load(d.name(b)); ok {
		if held := known.(weak.Pointer[buffer]).Value(); held != nil && !(binding{buffer: held}).isLost() {
			return held
		}
	}
	buffers, launch := map[int]*buffer{}, accel.Launch{Code: r.code.Code}
	for _, arg := range r.args {
		if slices.Contains(r.results, arg) {
			buffers[arg] = r.device.newBuffer(d.plan.slots[arg].bytes)
			r.device.renew(buffers[arg].span)
		} else {
			buffers[arg] = d.buffer(arg)
		}
		launch.Args = append(launch.Args, buffers[arg].span)
	}
	check(r.device.Run([]accel.Launch{launch}))
	stats.launches.Add(1)
	for _, result := range r.results {
		entry := weak.Make(buffers[result])
		derivedBuffers.Store(d.name(result), entry)
		runtime.AddCleanup(buffers[result], func(name string) { derivedBuffers.CompareAndDelete(name, entry) }, d.name(result))
	}
	return buffers[b]
}

func (d deriver) input(b int) *buffer {
	in := d.inputs[b]
	if in.buffer != nil {
		return in.buffer
	}
	scalar := d.plan.slots[b].device.newBuffer(scalarBytes)
	check(scalar.device.Write(scalar.span, func(data []byte) error {
		binary.LittleEndian.PutUint64(data, in.bits)
		return nil
	}))
	return scalar
}

package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
)

// Constant folding. An input is constant if it is likely to be the same in the next run, as are the weights of a model that is
// not being trained. Steps that read only constant inputs, such as packing a weight, leave the plan. Their results are computed
// once, and again when one of those inputs is another buffer or number. So a constant input's buffer must never be overwritten.
const (
	minFoldedBytes = 4 << 10
	maxFoldedBytes = 128 << 20 // since what is folded takes about as much memory again
	maxGrowth      = 4         // of a step's results over what it reads
)

// MarkConstant says which of the inputs are constant. It does nothing unless there is something to gain.
func (g *Subgraph) MarkConstant(constant []bool) {
	bytes := 0
	for i, in := range g.Inputs {
		if constant[i] && !in.Scalar {
			bytes += in.Node.Bytes()
		}
	}
	// If no input varies, what would be kept is the results themselves.
	if !slices.Contains(constant, false) || bytes < minFoldedBytes || bytes > maxFoldedBytes || g.hasGroups() {
		return
	}
	g.constant = constant
	for _, is := range constant {
		g.signature = append(g.signature, byte(graph.BoolBits(is)))
	}
}

// splitConstant sorts steps into those to run each time, and those that need only constant inputs.
func (p *Plan) splitConstant(constantInputs []bool, all []compiler.Step) (steps, folded []compiler.Step) {
	if constantInputs == nil {
		return all, nil
	}
	constant, writers := make([]bool, len(p.slots)), make([]int, len(p.slots))
	copy(constant, constantInputs)
	for _, s := range all {
		for i, b := range s.Args {
			if s.Writes(i) {
				writers[b]++
			}
		}
	}
	for _, s := range all {
		ok, read, written := s.Kernel != nil, minFoldedBytes, 0
		for i, b := range s.Args {
			if s.Writes(i) {
				ok, written = ok && writers[b] == 1 && b >= p.inputs+p.outputs, written+p.slots[b].bytes
			} else {
				ok, read = ok && constant[b], read+p.slots[b].bytes
			}
		}
		ok = ok && written <= maxGrowth*read
		for _, b := range s.Args {
			if ok {
				constant[b] = true
			} else if b >= p.inputs && constant[b] && !slices.Contains(p.constants, b) {
				p.constants = append(p.constants, b)
			}
		}
		if ok {
			folded = append(folded, s)
		} else {
			steps = append(steps, s)
		}
	}
	return steps, folded
}

// A foldedStep is a step that needs only constant inputs.
type foldedStep struct {
	step
	hash    ir.Hash
	results []int
}

// keepFolded takes out the last of the plan's steps, which are the folded ones, and returns the others.
func (p *Plan) keepFolded(folded []compiler.Step) []step {
	p.producers = map[int]*foldedStep{}
	count := len(p.steps) - len(folded)
	for i, s := range folded {
		r := &foldedStep{step: p.steps[count+i], hash: s.Kernel.Hash()}
		for arg, b := range s.Args {
			if s.Writes(arg) {
				p.producers[b], r.results = r, append(r.results, b)
			}
		}
	}
	return p.steps[:count]
}

// Constants holds what a plan has folded from its latest inputs. That does not depend on any size that is open.
type Constants struct {
	program  *compiled
	last     atomic.Pointer[folding]
	foldings atomic.Int64
}

// Constants returns a place for the constants of p, which may be nil. That is other, if other is for p at any size.
func (p *Plan) Constants(other *Constants) *Constants {
	switch {
	case p == nil:
		return new(Constants)
	case other != nil && other.program == p.compiled:
		return other
	}
	return &Constants{program: p.compiled}
}

// A folding is what the folded steps of a plan made of some inputs.
type folding struct {
	stamps  map[int]uint64 // of the inputs that went into it
	sources []weak.Pointer[device.Buffer]
	results []*device.Buffer
}

// of returns the constants that the steps of p read, for the given inputs.
func (c *Constants) of(p *Plan, inputs []Binding) []*device.Buffer {
	if p.constants == nil {
		return nil
	}
	if last := c.last.Load(); last != nil && last.isOf(inputs) {
		return last.results
	}
	f := folder{p, inputs, &folding{stamps: map[int]uint64{}}, map[int]string{}}
	for _, b := range p.constants {
		f.results = append(f.results, f.buffer(b))
	}
	for i := range f.stamps {
		if b := inputs[i].Buffer; b != nil {
			f.sources = append(f.sources, weak.Make(b))
		}
	}
	c.last.Store(f.folding)
	c.foldings.Add(1)
	return f.results
}

// Foldings returns how often the constants have been computed.
func (c *Constants) Foldings() int64 { return c.foldings.Load() }

// DropStale frees what was folded from weights that are gone. A plan that is not run again would keep it.
func (c *Constants) DropStale() {
	if f := c.last.Load(); f != nil && slices.ContainsFunc(f.sources, func(b weak.Pointer[device.Buffer]) bool { return b.Value() == nil }) {
		c.last.CompareAndSwap(f, nil)
	}
}

func (f *folding) isOf(inputs []Binding) bool {
	for i, stamp := range f.stamps {
		if inputs[i].stamp() != stamp {
			return false
		}
	}
	return !slices.ContainsFunc(f.results, (*device.Buffer).IsLost)
}

// stamp tells one value of an input from all others.
func (b Binding) stamp() uint64 {
	if b.Buffer == nil {
		return b.Bits
	}
	return b.Buffer.Serial
}

// sharedConstants holds weak pointers by name, so that several plans share one packed copy of a weight.
var sharedConstants sync.Map

// A folder makes a folding.
type folder struct {
	plan   *Plan
	inputs []Binding
	*folding
	names map[int]string
}

// name returns a name for the contents of one of the plan's buffers.
func (f folder) name(b int) string {
	switch r := f.plan.producers[b]; {
	case f.names[b] != "":
	case r != nil:
		text := fmt.Append(r.hash[:], r.device.Name, slices.Index(r.results, b))
		for _, arg := range r.args {
			if !slices.Contains(r.results, arg) {
				text = fmt.Append(text, " ", f.name(arg))
			}
		}
		f.names[b] = fmt.Sprintf("%x", sha256.Sum256(text))
	default:
		f.stamps[b] = f.inputs[b].stamp()
		f.names[b] = fmt.Sprint(f.inputs[b].Buffer == nil, f.stamps[b])
	}
	return f.names[b]
}

// buffer returns one of the plan's constant buffers, which it computes unless something still holds it.
func (f folder) buffer(b int) *device.Buffer {
	r := f.plan.producers[b]
	if r == nil {
		return f.input(b)
	}
	if known, ok := sharedConstants.Load(f.name(b)); ok {
		if held := known.(weak.Pointer[device.Buffer]).Value(); held != nil && !held.IsLost() {
			return held
		}
	}
	buffers, launch := map[int]*device.Buffer{}, accel.Launch{Code: r.code.Code}
	for _, arg := range r.args {
		if slices.Contains(r.results, arg) {
			buffers[arg] = r.device.NewBuffer(f.plan.slots[arg].bytes)
			r.device.Renew(buffers[arg].Span)
		} else {
			buffers[arg] = f.buffer(arg)
		}
		launch.Args = append(launch.Args, buffers[arg].Span)
	}
	device.Check(r.device.Run([]accel.Launch{launch}))
	stats.Launches.Add(1)
	for _, result := range r.results {
		entry := weak.Make(buffers[result])
		sharedConstants.Store(f.name(result), entry)
		runtime.AddCleanup(buffers[result], func(name string) { sharedConstants.CompareAndDelete(name, entry) }, f.name(result))
	}
	return buffers[b]
}

func (f folder) input(b int) *device.Buffer {
	in := f.inputs[b]
	if in.Buffer != nil {
		return in.Buffer
	}
	scalar := f.plan.slots[b].device.NewBuffer(scalarBytes)
	device.Check(scalar.Device.Write(scalar.Span, func(data []byte) error {
		binary.LittleEndian.PutUint64(data, in.Bits)
		return nil
	}))
	return scalar
}

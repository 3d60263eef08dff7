// Package compiler turns a graph into kernels and the order in which to launch them. It opens no device.
package compiler

import (
	"fmt"
	"io"
	"os"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/partition"
	"github.com/tinyrepl/tinyrepl/compiler/schedule"
	"github.com/tinyrepl/tinyrepl/compiler/simplify"
	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/compiler/tile"
)

// A Program computes outputs from inputs. One of those that is on a group has a buffer for each device.
type Program struct {
	Buffers []Buffer // the inputs, then the outputs, which are all row-major, then the intermediates
	Steps   []Step
}

// A Buffer is memory that a program needs.
type Buffer struct {
	Device string
	Bytes  size.Size
}

// A Step launches a kernel on some of the program's buffers. Without a kernel, a loop or a host node, it copies Args[1] to Args[0].
type Step struct {
	Kernel *ir.Kernel
	Loop   *Loop
	Host   *graph.Node // whose routine makes Args[0] of the others, which are its sources that are not empty
	Args   []int

	InPlace [][2]int // an output and an input that may be one buffer, if no later step reads the input

	Collective uint64 // if not 0, the number of the collective that takes the copy's place
	Work              // if the job is profiled
}

// Writes reports whether the step writes one of its Args.
func (s Step) Writes(arg int) bool {
	switch {
	case s.Kernel != nil:
		return s.Kernel.Params[arg].Written
	case s.Loop != nil:
		return arg < s.Loop.Written
	}
	return arg == 0
}

// A Job is a graph to compile.
type Job struct {
	Inputs   []*graph.Node // its Input nodes
	Outputs  []*graph.Node // with no marks, Data or Scalar nodes under them
	Constant []bool        // if set, for each input, whether work on it and others like it is done once for many runs
	Replaces [][2]int      // an output and the input that it is the next value of, as in an optimizer's step
	Symbols  int           // how many of the Inputs, at their end, hold the values of the symbols in open sizes: one for each device
	Target   func(device string) ir.Target
	Dump     io.Writer // if set, gets a listing after each pass

	Profiled bool
	Tune     func(*Piece) (choices []int) // if set, says how to plan each piece; nil leaves it to the rules
}

// A unit is a job on its way through the passes.
type unit struct {
	Job
	grouped   bool // some node was on a group of devices
	nests     *nest.Program
	unplanned []*nest.Nest // copies of the nests, for a search to plan again
	planned   *tile.Schedule
	kernels   []*loop.Tree
	program   *Program
}

// A pass takes a unit from one form to the next. The package of each shows an example.
type pass struct {
	name string
	run  func()
}

// passes lists them in their order.
func (u *unit) passes() []pass {
	return []pass{
		// From graph to graph:
		{"partition", func() {
			if u.grouped = partition.Applies(u.Outputs); u.grouped {
				u.Inputs, u.Outputs = partition.Graph(u.Inputs, u.Outputs)
			}
		}},
		{"stream", func() {
			u.Outputs = simplify.Stream(u.Outputs, func(a graph.Attention) bool { return tile.CanStream(a, u.Target(a.Query.Device)) })
		}},
		{"decompose", func() { u.Outputs = simplify.Decompose(u.Outputs, u.Target) }},
		{"adapt", func() { u.Outputs = simplify.Adapt(u.Outputs, u.Target) }},
		{"simplify", func() { u.Outputs = simplify.Graph(u.Outputs) }},
		// To nests:
		{"schedule", u.schedule},
		{"rounds", func() {
			if u.grouped {
				partition.Rounds(u.nests)
			}
		}},
		{"fuse", func() { schedule.Fuse(u.nests) }},
		{"limit", func() { schedule.Limit(u.nests) }},
		{"hoist", u.hoist},
		// To loop trees:
		{"tile", u.tile},
		{"group", func() { u.kernels = u.planned.Group() }},
		{"tune", u.tune},
		{"overwrite", u.overwrite},
		// To kernel IR:
		{"lower", func() { u.program = lowerAll(u.Job, u.nests, u.kernels) }},
	}
}

func (u *unit) schedule() {
	u.nests = schedule.Nests(u.Inputs, u.Outputs, u.Target)
	for i, constant := range u.Constant {
		u.nests.Inputs[i].Constant = constant
	}
	u.nests.Symbols = u.nests.Inputs[len(u.Inputs)-u.Symbols:]
}

func (u *unit) hoist() {
	replaced := map[*nest.Buffer]bool{}
	for _, pair := range u.Replaces {
		replaced[u.nests.Inputs[pair[1]]] = true
	}
	if !u.grouped { // whose rounds have an order
		schedule.Hoist(u.nests, replaced)
	}
}

func (u *unit) tile() {
	if u.Tune != nil {
		u.unplanned = nest.Clone(u.nests.Nests)
	}
	u.planned = tile.Plan(u.nests, u.Target, nil)
	u.kernels = u.planned.Kernels
}

// overwrite lets kernels store outputs over the inputs that they replace. See [loop.Tree.Overwrite].
func (u *unit) overwrite() {
	if u.Replaces == nil {
		return
	}
	writers := map[*nest.Buffer][]*loop.Tree{}
	for _, t := range u.kernels {
		for _, b := range t.Root.Produced() {
			writers[b] = append(writers[b], t)
		}
	}
	for _, pair := range u.Replaces {
		if output := u.nests.Outputs[pair[0]]; len(writers[output]) == 1 {
			writers[output][0].Overwrite(output, u.nests.Inputs[pair[1]])
		}
	}
}

// Compile compiles a job.
func Compile(job Job) *Program {
	u := &unit{Job: job}
	for _, pass := range u.passes() {
		pass.run()
		if job.Dump != nil {
			fmt.Fprintf(job.Dump, "== after %s\n%v", pass.name, u)
		}
		if isVerifying() {
			if err := u.verify(); err != nil {
				panic(fmt.Sprintf("compiler: after %s: %v\n%v", pass.name, err, u))
			}
		}
	}
	return u.program
}

func isVerifying() bool { return os.Getenv("TINY_VERIFY") != "" }

func (u *unit) verify() error {
	switch {
	case u.program != nil:
		for _, step := range u.program.Steps {
			if step.Kernel == nil {
				continue
			}
			if err := step.Kernel.Verify(); err != nil {
				return fmt.Errorf("%s: %w", step.Kernel.Name, err)
			}
		}
	case u.kernels != nil:
		return loop.Verify(u.nests, u.kernels)
	case u.nests != nil:
		return u.nests.Verify()
	}
	return nil
}

// String lists the latest form of the job.
func (u *unit) String() string {
	var text []byte
	switch {
	case u.program != nil:
		for _, step := range u.program.Steps {
			if text = fmt.Appendf(text, "on buffers %v: ", step.Args); step.Loop != nil {
				text = append(text, "loop\n"...)
			} else if step.Host != nil {
				text = fmt.Appendln(text, step.Host.Call().Name, "on the host")
			} else if step.Kernel == nil {
				text = append(text, "copy\n"...)
			} else {
				text = append(text, step.Kernel.String()...)
			}
		}
	case u.kernels != nil:
		for _, t := range u.kernels {
			text = fmt.Appendf(text, "%s:\n%v", t.Name, t)
		}
	case u.nests != nil:
		return u.nests.String()
	default:
		return graph.Listing(u.Outputs)
	}
	return string(text)
}

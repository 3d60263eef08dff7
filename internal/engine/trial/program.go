package trial

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A problem is a graph and the values of its inputs. It compiles to kernels alone: no output is an input or another output.
type problem struct {
	inputs, outputs []*graph.Node
	values          []func(i int) float64
	names           []string // of the outputs
}

func (p *problem) input(dtype graph.DType, value func(i int) float64, shape ...int) *graph.Node {
	n := &graph.Node{Op: graph.Input, DType: dtype, Shape: shape, Device: "trial"}
	p.inputs, p.values = append(p.inputs, n), append(p.values, value)
	return n
}

// data adds an input of multiples of 1/8 from -2 to 2, whose products and sums are exact in any order, even in TF32.
func (p *problem) data(shape ...int) *graph.Node {
	seed := uint64(len(p.inputs))
	return p.input(graph.Float32, func(i int) float64 { return float64(graph.Threefry(seed, uint64(i))%33)/8 - 2 }, shape...)
}

func (p *problem) output(name string, nodes ...*graph.Node) {
	p.outputs, p.names = append(p.outputs, nodes...), append(p.names, slices.Repeat([]string{name}, len(nodes))...)
}

// A program is a problem that has been compiled for a device.
type program struct {
	*problem
	*compiler.Program
	device accel.Device
	codes  []accel.Code
	blocks []accel.Block
}

func (p *problem) compile(d accel.Device) (*program, error) {
	compiled := compiler.Compile(compiler.Job{Inputs: p.inputs, Outputs: p.outputs, Target: func(string) ir.Target { return d.Target() }})
	var kernels []*ir.Kernel
	for _, s := range compiled.Steps {
		kernels = append(kernels, s.Kernel)
	}
	codes, err := d.Compile(kernels)
	return &program{problem: p, Program: compiled, device: d, codes: codes}, err
}

// bind gives the program new memory with the inputs in it, and returns its launches and outputs there.
func (p *program) bind() (launches []accel.Launch, outputs []accel.Span, err error) {
	var spans []accel.Span
	for _, b := range p.Buffers {
		block, err := p.device.Alloc((b.Bytes.Fixed() + 63) &^ 63)
		if err != nil {
			return nil, nil, err
		}
		p.blocks, spans = append(p.blocks, block), append(spans, accel.Span{Block: block, Size: b.Bytes.Fixed()})
	}
	for i, n := range p.inputs {
		err = cmp.Or(err, p.device.Write(spans[i], func(data []byte) error {
			for j := range n.Size() {
				n.DType.Put(data, j, n.DType.FromFloat(p.values[i](j)))
			}
			return nil
		}))
	}
	for i, s := range p.Steps {
		l := accel.Launch{Code: p.codes[i]}
		for _, b := range s.Args {
			l.Args = append(l.Args, spans[b])
		}
		launches = append(launches, l)
	}
	return launches, spans[len(p.inputs):][:len(p.outputs)], err
}

func (p *program) free() {
	for _, block := range p.blocks {
		p.device.Free(block)
	}
}

// results runs a problem in the ways that the engine would: directly and, if the device can, as a recording that moves to other memory.
func (p *problem) results(d accel.Device) (results [][]byte, _ error) {
	program, err := p.compile(d)
	if err != nil {
		return nil, err
	}
	defer program.free()
	launches, outputs, err := program.bind()
	if err != nil {
		return nil, err
	}
	if err := d.Run(launches); err != nil {
		return nil, err
	}
	if recorder, ok := d.(accel.Recorder); ok {
		recording, err := recorder.Record(launches)
		if err != nil {
			return nil, err
		}
		defer recording.Free()
		launches, replayed, err := program.bind()
		if err != nil {
			return nil, err
		}
		if err := recording.Run(launches); err != nil {
			return nil, err
		}
		outputs = append(outputs, replayed...)
	}
	for _, output := range outputs {
		err = cmp.Or(err, d.Read(output, func(data []byte) error {
			results = append(results, slices.Clone(data))
			return nil
		}))
	}
	return results, err
}

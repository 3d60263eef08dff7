package remote

import (
	"errors"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A flatKernel is a kernel with numbers in place of the pointers that it shares. It holds the IR's own types, so
// package gob carries every other field, also one that is added later.
type flatKernel struct {
	Head   ir.Kernel   // without its Body
	Instrs []flatInstr // in the order of ir.Walk
	Units  []*ir.MatrixUnit
	Hash   ir.Hash // by which the far side knows that it has the same kernel
}

type flatInstr struct {
	Plain   ir.Instr // without its pointers
	Args    []int    // how many instructions back each is
	Body    int      // how many instructions are directly in it
	Buffers []int    // for each of buffersOf, up to the last that is not nil: 0, or one more than its place among the parameters and locals
	Unit    int      // 0, or one more than its place among the Units
}

// buffersOf returns the fields of an instruction that point to a buffer.
func buffersOf(in *ir.Instr) []**ir.Buffer { return []**ir.Buffer{&in.Buffer, &in.Into} }

func flatten(k *ir.Kernel) flatKernel {
	flat := flatKernel{Hash: k.Hash(), Head: *k, Instrs: make([]flatInstr, 0, k.NumVals)}
	flat.Head.Body = nil
	buffers, places := slices.Concat(k.Params, k.Locals), make(map[*ir.Instr]int, k.NumVals)
	ir.Walk(k.Body, func(in *ir.Instr) {
		f, place := flatInstr{Plain: *in, Body: len(in.Body)}, len(flat.Instrs)
		for _, arg := range in.Args {
			f.Args = append(f.Args, place-places[arg])
		}
		for i, field := range buffersOf(&f.Plain) {
			if *field != nil {
				f.Buffers = append(append(f.Buffers, make([]int, i-len(f.Buffers))...), 1+slices.Index(buffers, *field))
				*field = nil
			}
		}
		if in.Unit != nil && !slices.Contains(flat.Units, in.Unit) {
			flat.Units = append(flat.Units, in.Unit)
		}
		f.Unit = 1 + slices.Index(flat.Units, in.Unit)
		f.Plain.Args, f.Plain.Body, f.Plain.Unit = nil, nil, nil
		places[in], flat.Instrs = place, append(flat.Instrs, f)
	})
	return flat
}

var errDamaged = errors.New("a kernel has not arrived as it was sent")

// kernel undoes flatten.
func (flat flatKernel) kernel() (*ir.Kernel, error) {
	k := flat.Head
	k.Body = nil
	buffers := slices.Concat([]*ir.Buffer{nil}, k.Params, k.Locals)
	units := slices.Concat([]*ir.MatrixUnit{nil}, flat.Units)
	instrs := make([]ir.Instr, len(flat.Instrs))
	var open []int // the loops whose bodies are not yet whole
	for i, f := range flat.Instrs {
		in := &instrs[i]
		*in = f.Plain
		fields := buffersOf(in)
		if in.Args != nil || in.Body != nil || len(f.Buffers) > len(fields) || !within(f.Unit, len(units)) {
			return nil, errDamaged
		}
		in.Unit = units[f.Unit]
		for _, back := range f.Args {
			if !within(back-1, i) {
				return nil, errDamaged
			}
			in.Args = append(in.Args, &instrs[i-back])
		}
		for j, b := range f.Buffers {
			if !within(b, len(buffers)) {
				return nil, errDamaged
			}
			*fields[j] = buffers[b]
		}

		body := &k.Body
		if last := len(open) - 1; last >= 0 {
			if body = &instrs[open[last]].Body; len(*body)+1 == flat.Instrs[open[last]].Body {
				open = open[:last]
			}
		}
		if *body = append(*body, in); f.Body > 0 {
			open = append(open, i)
		}
	}
	if k.NumVals != len(instrs) || k.Hash() != flat.Hash {
		return nil, errDamaged
	}
	return &k, nil
}

func within(i, count int) bool { return 0 <= i && i < count }

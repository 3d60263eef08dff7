package ir

import "math"

// Scalarize returns a kernel in which each lane is a value of its own, as GPUs want. The only vectors
// left are those of aligned, contiguous loads and stores of whole 32-bit words, and of LoadMatrices, with the Extracts and Joins that serve them.
func Scalarize(k *Kernel) *Kernel {
	s := scalarizer{NewBuilder(k.Name, Target{}), k, map[*Instr][]*Instr{}, map[*Buffer]bool{}}
	Walk(k.Body, func(in *Instr) {
		if (in.Op == Load || in.Op == LoadMatrices) && in.Buffer.Written {
			s.reread[in.Buffer] = true
		}
	})
	s.kernel.Params, s.kernel.Locals = k.Params, k.Locals
	s.body(k.Body)
	return s.Finish(k.Work)
}

type scalarizer struct {
	*Builder
	old    *Kernel
	lanes  map[*Instr][]*Instr
	reread map[*Buffer]bool // those that are both written and read
}

// staysWhole reports whether an instruction is an access that a GPU does at once. Narrow elements then go
// as words, which a C compiler takes to be other memory than the elements: so not where it matters which comes first.
func (s scalarizer) staysWhole(in *Instr) bool {
	if !in.Aligned || in.Stride != 1 || in.Args[len(in.Args)-1].Lanes > 1 {
		return false
	}
	size := in.Buffer.Elem.Size()
	return size == 4 || size < 4 && size*in.Lanes >= 4 && !s.reread[in.Buffer]
}

// lane returns what became of a lane of a value, which may be a scalar.
func (s scalarizer) lane(in *Instr, i int) *Instr { return s.lanes[in][min(i, in.Lanes-1)] }

func (s scalarizer) body(body []*Instr) {
	for _, in := range body {
		loop := func(i *Instr) {
			s.lanes[in] = []*Instr{i}
			s.body(in.Body)
		}
		switch {
		case in.Op == Tasks:
			s.Tasks(s.old.Tasks, s.old.Threads, loop)
		case in.Op == Loop:
			s.Loop(s.lane(in.Args[0], 0), s.lane(in.Args[1], 0), loop)
		case in.Op == LoadMatrices:
			s.lanes[in] = s.LoadMatrices(Address{Buffer: in.Buffer, Index: s.lane(in.Args[0], 0)}, in.Lanes, in.Bits != 0)
		case s.staysWhole(in):
			s.wholeAccess(in)
		default:
			for i := range in.Lanes {
				s.lanes[in] = append(s.lanes[in], s.scalar(in, i))
			}
		}
	}
}

// scalar writes one lane of an instruction.
func (s scalarizer) scalar(in *Instr, i int) *Instr {
	args := make([]*Instr, len(in.Args))
	for j, arg := range in.Args {
		args[j] = s.lane(arg, i)
	}
	c := Instr{Op: in.Op, Type: Type{in.Kind, 1}, Bits: in.Bits, Buffer: in.Buffer, Into: in.Into, Unit: in.Unit}
	switch in.Op {
	case Ramp:
		return s.Int(I32, i)
	case Splat:
		return args[0]
	case Extract:
		return s.lane(in.Args[0], int(in.Bits)+i)
	case Join:
		return args[i]
	case Zip:
		return s.lane(in.Args[i%2], int(in.Bits)+i/2)
	case Load, Store:
		index := &args[0]
		if in.Op == Store {
			index = &args[1]
		}
		if in.Buffer.Size > math.MaxInt32 {
			*index = s.Convert(*index, I64) // the first lane's may fit in an I32 where the others' do not
		}
		*index = s.Do(Add, *index, s.Int((*index).Kind, i*in.Stride))
		return s.here(c, args...)
	case Var, Get, Set, Shuffle, Barrier, MatrixMulAdd, CopyAsync, CommitCopies, AwaitCopies, KeepOrder:
		return s.here(c, args...)
	}
	return s.pure(c, args...)
}

func (s scalarizer) wholeAccess(in *Instr) {
	var args []*Instr
	for j, arg := range in.Args {
		if args = append(args, s.lane(arg, 0)); j == 0 && in.Op == Store {
			args[0] = s.Join(s.lanes[arg])
		}
	}
	c := s.here(Instr{Op: in.Op, Type: in.Type, Buffer: in.Buffer, Stride: 1, Aligned: true}, args...)
	for i := 0; i < in.Lanes && in.Op == Load; i++ {
		s.lanes[in] = append(s.lanes[in], s.Lane(c, i))
	}
}

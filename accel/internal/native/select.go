package native

import (
	"encoding/binary"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Selector collects the instructions of a kernel. Those whose results go unused are dropped later,
// so an ISA may take an operand's own operands into a larger instruction without more ado.
type Selector struct {
	isa       ISA
	machine   Machine
	insts     []Inst
	virtuals  []virtual // by Reg; the arguments come first
	pool      []byte
	constants map[string]Reg
	shared    map[Inst]Reg
	depth     int
	changes   int // how many stores and loops there have been
}

// A virtual is a register before allocation.
type virtual struct {
	class  Class
	bytes  uint8
	space  Space // where it is kept when not in a register
	offset int32
}

// minBytes is the least that is kept of a vector register, so that an instruction on a short vector can read it from memory.
const minBytes = 16

func selectAll(body []*Value, count int, isa ISA) *Selector {
	s := &Selector{
		isa: isa, machine: isa.Machine(), insts: make([]Inst, 0, count), virtuals: make([]virtual, 1, count),
		constants: map[string]Reg{}, shared: map[Inst]Reg{},
	}
	for range arguments {
		s.New(addressType)
	}
	s.body(body)
	return s
}

func (s *Selector) body(body []*Value) {
	for _, v := range body {
		switch v.Op {
		case ir.Const, ir.Ramp: // Reg sees to them
		case argument:
			v.reg = Reg(1 + v.Bits)
		case ir.Var, ir.Get:
			v.reg = s.Give(v.Type, Inst{Role: Copy, Tied: true, Regs: [slots]Reg{A: s.Reg(v.Args[0])}})
		case ir.Set:
			s.Emit(Inst{Role: Copy, Tied: true, Regs: [slots]Reg{Def: v.Args[0].reg, A: s.Reg(v.Args[1])}})
		case ir.Loop:
			s.Emit(Inst{Role: begin, Imm: int64(v.Bits)})
			s.depth++
			s.body(v.body)
			s.depth--
			s.Emit(Inst{Role: end})
		default:
			v.changes, v.reg = s.changes, s.isa.Select(s, v)
		}
		if v.Op == ir.Store || v.Op == ir.Loop {
			s.changes++
		}
		for _, arg := range v.Args {
			if arg != nil {
				arg.left--
			}
		}
	}
}

// New returns a new register.
func (s *Selector) New(t Type) Reg {
	v := virtual{class: Vector, bytes: uint8(max(t.Bytes(), minBytes))}
	switch {
	case t.General():
		v = virtual{class: General, bytes: 8}
	case t.Mask && s.machine.Registers[Masks] != 0:
		v = virtual{class: Masks, bytes: 8}
	}
	s.virtuals = append(s.virtuals, v)
	return Reg(len(s.virtuals) - 1)
}

// Emit appends an instruction.
func (s *Selector) Emit(in Inst) { s.insts = append(s.insts, in) }

// Feed appends an instruction that only sets the flags for the next one.
func (s *Selector) Feed(in Inst) {
	in.Feeds = true
	s.Emit(in)
}

// Give appends an instruction with a new register for its result, and returns that.
func (s *Selector) Give(t Type, in Inst) Reg {
	in.Regs[Def] = s.New(t)
	s.Emit(in)
	return in.Regs[Def]
}

// Shared is Give for a step that several values with the same operands have in common. It is emitted once.
func (s *Selector) Shared(t Type, in Inst) Reg {
	if s.shared[in] == 0 {
		s.shared[in] = s.Give(t, in)
	}
	return s.shared[in]
}

// Reg returns the register of a value that has been selected. It emits nothing.
func (s *Selector) Reg(v *Value) Reg {
	if v.reg == 0 {
		v.reg = s.Constant(v.Type, func(lane int) uint64 { return v.Bits + uint64(Either(v.Op == ir.Ramp, lane, 0)) })
	}
	return v.reg
}

// Constant returns a register with the given lanes. It is loaded from the pool wherever it is needed.
func (s *Selector) Constant(t Type, bits func(lane int) uint64) Reg {
	r := s.New(t)
	v := &s.virtuals[r]
	key := append(make([]byte, 0, 2*Alignment), byte(v.class))
	for lane := 0; len(key) <= int(v.bytes); lane++ {
		key = binary.LittleEndian.AppendUint64(key, bits(lane))[:len(key)+t.Kind.Size()]
	}
	if known := s.constants[string(key)]; known != 0 {
		return known
	}
	s.pool = append(s.pool, make([]byte, -len(s.pool)&int(v.bytes-1))...)
	v.space, v.offset = Pool, int32(len(s.pool))
	s.pool, s.constants[string(key)] = append(s.pool, key[1:]...), r
	return r
}

// Near reports whether a value is computed in the same loop as the one being selected.
func (s *Selector) Near(v *Value) bool { return v.depth == s.depth && v.Op != ir.Const }

// Dies reports whether the value being selected is the last to use v, so that it may as well overwrite it.
func (s *Selector) Dies(v *Value) bool { return s.Near(v) && v.left == 1 }

// Sole reports whether the value being selected is the only one to use v, and in the same loop.
func (s *Selector) Sole(v *Value) bool { return s.Near(v) && v.uses == 1 }

// Folds reports whether v is a plain load of such elements that its user may as well do itself.
func (s *Selector) Folds(v *Value, elem ir.Kind) bool {
	index := v.Args[IndexArg]
	return v.Op == ir.Load && s.Sole(v) && v.changes == s.changes &&
		v.Elem == elem && v.Args[MaskArg] == nil && (index == nil || index.Lanes == 1)
}

// At returns an instruction with the address of a load or store as its memory operand.
func (s *Selector) At(in Inst, access *Value) Inst {
	in.Space, in.Regs[Base], in.Offset, in.Fold = Addressed, s.Reg(access.Args[BaseArg]), int32(access.Bits), 0
	if index := access.Args[IndexArg]; index != nil {
		in.Regs[Index], in.Scale = s.Reg(index), access.Scale
	}
	return in
}

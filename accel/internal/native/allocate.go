package native

import "math/bits"

// An allocator gives out real registers in one pass over the instructions. When it needs one and none is free, it takes
// that of the value whose next use is farthest. A loop pins the outer values that it uses most, as far as its own leave room;
// they are in the same registers at both its ends, and all others are then in memory.
//
// A copy from a value that dies only renames the register, so a variable that is read, changed and set costs no move.
type allocator struct {
	liveness
	machine Machine
	values  []state // by Reg
	holders holders
	free    [classes]uint32
	locked  [classes]uint32 // by the instruction in hand
	pins    *pins           // of the innermost open loop
	out     []Inst
	at      int32 // the position in hand
	frame   int32
	spare   map[uint8][]int32 // places in the frame that can be used again, by size
}

// A state is where a value is now.
type state struct {
	virtual
	reg   Reg  // real, or 0
	dirty bool // memory does not have it
	next  int32
	goal  Reg // a variable that it is copied to
}

// holders gives the value in each real register.
type holders [1 + 32*classes]Reg

// allocate returns the instructions with real registers, and the size of the frame.
func allocate(s *Selector) (insts []Inst, frame int) {
	insts = sweep(s.insts, len(s.virtuals))
	a := &allocator{
		liveness: analyse(insts, s.virtuals), machine: s.machine, values: make([]state, len(s.virtuals)),
		free: s.machine.Registers, pins: new(pins), out: make([]Inst, 0, len(insts)*5/4), spare: map[uint8][]int32{},
	}
	for r, v := range s.virtuals {
		a.values[r] = state{virtual: v, next: a.first[r]}
	}
	for i := range insts {
		if in := &insts[i]; in.Role == Copy {
			a.values[in.Regs[A]].goal = in.Regs[Def]
		}
	}
	for i, number := range s.machine.Arguments {
		a.define(Reg(1+i), Real(General, number), a.first[1+i])
	}
	for i := range insts {
		switch a.at, a.locked = int32(i), [classes]uint32{}; insts[i].Role {
		case begin:
			a.enter(a.loops[i])
			a.out = append(a.out, insts[i])
		case end:
			a.leave(a.loops[i])
			a.out = append(a.out, insts[i])
		default:
			a.instruction(insts[i], &a.next[i])
		}
	}
	return a.out, roundUp(int(a.frame), Alignment)
}

func (a *allocator) instruction(in Inst, next *[slots]int32) {
	a.locked[General] = in.Clobbers
	for set := in.Clobbers; set != 0; set &= set - 1 {
		a.evict(a.holders[Real(General, bits.TrailingZeros32(set))])
	}
	a.fold(&in, next)
	values := in.Regs
	borrowed := in.Tied && a.values[values[A]].reg == 0 // so memory has it too
	for _, v := range values[A:] {
		a.lock(a.values[v].reg)
	}
	for slot := A; slot < slots; slot++ {
		if v := values[slot]; v != 0 {
			in.Regs[slot] = a.lock(a.fetch(v))
		}
	}
	operands := a.locked
	for slot := A; slot < slots; slot++ {
		if v := values[slot]; v != 0 {
			a.advance(v, next[slot])
		}
	}

	def := values[Def]
	a.release(def)
	switch {
	case def == 0:
	case in.Tied && (borrowed || a.holders[in.Regs[A]] == 0):
		a.release(values[A])
		in.Regs[Def] = in.Regs[A]
	case in.Tied:
		in.Regs[Def] = a.take(def)
		a.move(in.Regs[Def], in.Regs[A], values[A])
		in.Regs[A] = in.Regs[Def]
	case values[Temp] != 0:
		in.Regs[Def] = a.lock(a.take(def))
	default:
		for class := range classes {
			a.locked[class] = operands[class] &^ a.free[class]
		}
		in.Regs[Def] = a.take(def)
	}
	if values[Temp] != 0 {
		in.Regs[Temp] = a.take(values[Temp])
	}
	if def != 0 {
		a.define(def, in.Regs[Def], next[Def])
	}
	if in.Role != Copy {
		a.out = append(a.out, in)
	}
	for _, v := range values {
		a.retire(v)
	}
}

// fold has an instruction read an operand from memory, if it can and the operand is not in a register.
func (a *allocator) fold(in *Inst, next *[slots]int32) {
	slot := in.Fold
	if slot == 0 {
		return
	}
	if in.Commutes && a.values[in.Regs[slot-1]].reg == 0 {
		in.Regs[slot-1], in.Regs[slot], next[slot-1], next[slot] = in.Regs[slot], in.Regs[slot-1], next[slot], next[slot-1]
	}
	if v := in.Regs[slot]; a.values[v].reg == 0 {
		in.Regs[slot], a.values[v].next = 0, next[slot]
		*in = a.inMemory(*in, v)
	}
}

func (a *allocator) lock(r Reg) Reg {
	if r != 0 {
		a.locked[r.Class()] |= 1 << r.Number()
	}
	return r
}

// take returns a free register that is not locked for a value, making one if need be.
func (a *allocator) take(v Reg) Reg {
	class := a.values[v].class
	free := a.free[class] &^ a.locked[class]
	if free == 0 {
		r := a.victim(class)
		a.evict(a.holders[r])
		return r
	}
	for set := free & a.pins.set[class]; set != 0; set &= set - 1 {
		if r := Real(class, bits.TrailingZeros32(set)); a.pins.holders[r] == v || a.pins.holders[r] == a.values[v].goal {
			return r
		}
	}
	if unpinned := free &^ a.pins.set[class]; unpinned != 0 {
		free = unpinned
	}
	return Real(class, bits.Len32(free)-1) // the low ones are those that instructions clobber
}

// victim returns the register that is least missed.
func (a *allocator) victim(class Class) (best Reg) {
	farthest := int64(-never)
	for set := a.machine.Registers[class] &^ a.locked[class]; set != 0; set &= set - 1 {
		r := Real(class, bits.TrailingZeros32(set))
		v := a.holders[r]
		if distance := int64(a.values[v].next) - Either[int64](a.pins.holders[r] == v, never, 0); distance >= farthest {
			best, farthest = r, distance
		}
	}
	return best
}

// fetch returns the register of a value, loading it if need be.
func (a *allocator) fetch(v Reg) Reg {
	if a.values[v].reg == 0 {
		a.reload(v, a.take(v))
	}
	return a.values[v].reg
}

func (a *allocator) reload(v, r Reg) {
	a.out = append(a.out, a.inMemory(Inst{Role: Reload, Bytes: a.values[v].bytes, Regs: [slots]Reg{Def: r}}, v))
	a.hold(v, r)
}

func (a *allocator) move(to, from, v Reg) {
	a.out = append(a.out, Inst{Role: Copy, Bytes: a.values[v].bytes, Regs: [slots]Reg{Def: to, A: from}})
}

func (a *allocator) hold(v, r Reg) {
	a.values[v].reg, a.holders[r] = r, v
	a.free[r.Class()] &^= 1 << r.Number()
}

func (a *allocator) define(v, r Reg, next int32) {
	a.hold(v, r)
	a.values[v].dirty = true
	a.advance(v, next)
}

// advance notes the next use of a value, and frees its register if there is none.
func (a *allocator) advance(v Reg, next int32) {
	if a.values[v].next = next; next == never {
		a.release(v)
	}
}

// release frees the register of a value, if it has one.
func (a *allocator) release(v Reg) {
	if r := a.values[v].reg; r != 0 {
		a.values[v].reg, a.holders[r] = 0, 0
		a.free[r.Class()] |= 1 << r.Number()
	}
}

// evict leaves a value in memory alone.
func (a *allocator) evict(v Reg) {
	if s := &a.values[v]; s.reg != 0 && s.dirty {
		s.dirty = false
		a.out = append(a.out, a.inMemory(Inst{Role: Spill, Bytes: s.bytes, Regs: [slots]Reg{A: s.reg}}, v))
	}
	a.release(v)
}

// inMemory returns an instruction with the place of a value as its memory operand.
func (a *allocator) inMemory(in Inst, v Reg) Inst {
	s := &a.values[v]
	if spare := a.spare[s.bytes]; s.space == Nowhere && len(spare) > 0 {
		s.space, s.offset, a.spare[s.bytes] = Frame, spare[len(spare)-1], spare[:len(spare)-1]
	} else if s.space == Nowhere {
		s.space, s.offset = Frame, int32(roundUp(int(a.frame), int(s.bytes)))
		a.frame = s.offset + int32(s.bytes)
	}
	in.Space, in.Offset = s.space, s.offset
	return in
}

// retire gives back a value's place in the frame, if it is never needed again.
func (a *allocator) retire(v Reg) {
	if s := &a.values[v]; s.space == Frame && a.last[v] <= a.at {
		s.space, a.spare[s.bytes] = Nowhere, append(a.spare[s.bytes], s.offset)
	}
}

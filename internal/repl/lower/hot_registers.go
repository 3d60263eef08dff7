package lower

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

// hotRegisters gives SSA values their registers. A value that lives inside one block hands its register on,
// which keeps frames small.
type hotRegisters struct {
	registers map[ssa.Value][]rt.Register // several for a tuple
	kept      []ssa.Value                 // those whose registers are not handed on, until dead has found them
	constants map[any]rt.Register
	places    map[ssa.Value]typed.Place // of the pointers that no step computes

	instrs  []ssa.Instruction // of the current block
	now     int               // the index of the current one
	lastUse map[ssa.Value]int // in them
	folded  bool              // the current instruction has left its work to the next, which reads its operands
	loans   []loan
	free    map[reflect.Type][]rt.Register
}

// A loan is a register that is free again after an instruction of the block.
type loan struct {
	rt.Register
	until int
}

func newHotRegisters() hotRegisters {
	return hotRegisters{
		registers: map[ssa.Value][]rt.Register{}, constants: map[any]rt.Register{}, free: map[reflect.Type][]rt.Register{},
		places: map[ssa.Value]typed.Place{},
	}
}

func (h *hot) borrow(t reflect.Type, until int) (r rt.Register) {
	if free := h.free[t]; len(free) > 0 {
		r, h.free[t] = free[len(free)-1], free[:len(free)-1]
	} else {
		r = h.Register(t)
	}
	h.loans = append(h.loans, loan{r, until})
	return r
}

// scratch returns a register for the current instruction.
func (h *hot) scratch(t reflect.Type) rt.Register { return h.borrow(t, h.now) }

// release frees the registers that are dead after the ith instruction of the block.
func (h *hot) release(i int) {
	h.loans = slices.DeleteFunc(h.loans, func(l loan) bool {
		if h.folded || l.until > i {
			return false
		}
		h.free[l.Type] = append(h.free[l.Type], l.Register)
		return true
	})
}

// dead returns the registers that hold pointers which no block after from will read, on its edge into an outermost loop.
// A loop may run for long, and must not keep such as the first of the weights that it replaces.
func (h *hot) dead(from *ssa.BasicBlock) (list []rt.Register) {
	var isRead func(v ssa.Value) bool
	isRead = func(v ssa.Value) bool {
		return slices.ContainsFunc(*v.Referrers(), func(user ssa.Instruction) bool {
			switch user := user.(type) {
			case *ssa.Extract:
				return isRead(user)
			case *ssa.Phi:
				for i, pred := range user.Block().Preds {
					if user.Edges[i] == v && h.place[pred] > h.place[from] {
						return true
					}
				}
				return false
			}
			place, ordered := h.place[user.Block()]
			return !ordered || place > h.place[from]
		})
	}
	h.kept = slices.DeleteFunc(h.kept, func(v ssa.Value) bool {
		if isRead(v) {
			return false
		}
		list = append(list, h.registers[v]...)
		return true
	})
	for _, free := range h.free {
		list = append(list, free...)
	}
	return slices.DeleteFunc(list, func(r rt.Register) bool { return r.Pointers == nil })
}

// register returns the register of v.
func (h *hot) register(v ssa.Value) rt.Register {
	if extract, ok := v.(*ssa.Extract); ok {
		return h.all(extract.Tuple)[extract.Index]
	}
	return h.all(v)[0]
}

// all returns the registers of v, which are several or none if it is a tuple.
func (h *hot) all(v ssa.Value) []rt.Register {
	if list, ok := h.registers[v]; ok {
		return list
	}
	types := h.valueTypes(v)
	last, local := h.lastUse[v]
	if value := h.fixedValue(v); value.IsValid() {
		h.registers[v] = []rt.Register{h.constant(value)}
	} else if place, ok := h.places[v]; ok {
		h.registers[v] = []rt.Register{h.AddressOf(place, types[0])}
	} else if local && len(types) == 1 {
		h.registers[v] = []rt.Register{h.borrow(types[0], last)}
	} else {
		h.registers[v], h.kept = h.Registers(types), append(h.kept, v)
	}
	return h.registers[v]
}

func (h *hot) operands(values []ssa.Value) (list []rt.Register) {
	for _, v := range values {
		list = append(list, h.register(v))
	}
	return list
}

func (h *hot) constant(v reflect.Value) rt.Register {
	if !v.CanInt() && !v.CanUint() {
		return h.Constant(v)
	}
	if _, ok := h.constants[v.Interface()]; !ok {
		h.constants[v.Interface()] = h.Constant(v)
	}
	return h.constants[v.Interface()]
}

// wide returns an integer in a register of the size of t. It keeps its value, or its bits if it is that wide already.
func (h *hot) wide(v ssa.Value, t reflect.Type) rt.Register {
	r := h.register(v)
	if r.Size == t.Size() {
		return r
	}
	converted := h.scratch(t)
	h.do(typed.Convert(converted, r))
	return converted
}

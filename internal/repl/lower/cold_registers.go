package lower

import (
	"fmt"
	"go/types"
	"reflect"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// registers gives SSA values their variables. yaegi allocates every variable at every call, so a
// value that lives inside one block hands its variable on.
type registers struct {
	*compiler
	names    map[ssa.Value]string
	elements map[ssa.Value][]string // of tuples
	zeros    map[reflect.Type]string
	free     map[reflect.Type][]string
	declared []string

	lastUse   map[ssa.Value]int // in the current block, of the values that do not leave it
	now, last int               // the indices of the current instruction and of the block's last
	expires   map[int][]register
}

type register struct {
	name string
	typ  reflect.Type
}

func newRegisters(c *compiler) registers {
	return registers{
		compiler: c, names: map[ssa.Value]string{}, elements: map[ssa.Value][]string{},
		zeros: map[reflect.Type]string{}, free: map[reflect.Type][]string{}, expires: map[int][]register{},
	}
}

func (r *registers) String() string { return strings.Join(r.declared, "") }

func (r *registers) declare(name string, t reflect.Type) string {
	r.declared = append(r.declared, fmt.Sprintf("var %s %s\n", name, r.typeName(t)))
	return name
}

func (r *registers) fresh(t reflect.Type) string {
	return r.declare(fmt.Sprint("t", len(r.declared)), t)
}

// zero returns a variable that is never assigned.
func (r *registers) zero(t reflect.Type) string {
	if r.zeros[t] == "" {
		r.zeros[t] = r.fresh(t)
	}
	return r.zeros[t]
}

// plan starts a block.
func (r *registers) plan(instrs []ssa.Instruction) {
	r.lastUse, r.now, r.last = lastUses(instrs), 0, len(instrs)-1
}

// release frees the variables that are dead after the ith instruction of the block.
func (r *registers) release(i int) {
	for _, reg := range r.expires[i] {
		r.free[reg.typ] = append(r.free[reg.typ], reg.name)
	}
	delete(r.expires, i)
	r.now = i + 1
}

// borrow returns a variable that is free again after the given instruction of the block.
func (r *registers) borrow(t reflect.Type, until int) (name string) {
	if free := r.free[t]; len(free) > 0 {
		name, r.free[t] = free[len(free)-1], free[:len(free)-1]
	} else {
		name = r.fresh(t)
	}
	until = min(until, r.last)
	r.expires[until] = append(r.expires[until], register{name, t})
	return name
}

// scratch returns a variable for the current instruction.
func (r *registers) scratch(t reflect.Type) string { return r.borrow(t, r.now+1) }

// of returns the variable of v.
func (r *registers) of(v ssa.Value) string {
	if extract, ok := v.(*ssa.Extract); ok {
		return r.all(extract.Tuple)[extract.Index]
	}
	if r.names[v] == "" {
		if last, ok := r.lastUse[v]; ok {
			r.names[v] = r.borrow(r.valueType(v), last+1) // the user may be folded into the instruction after it
		} else {
			r.names[v] = r.fresh(r.valueType(v))
		}
	}
	return r.names[v]
}

// all returns the variables of v, which are several or none if it is a tuple.
func (r *registers) all(v ssa.Value) []string {
	if _, ok := v.Type().(*types.Tuple); !ok {
		return []string{r.of(v)}
	}
	if r.elements[v] == nil {
		for _, t := range r.valueTypes(v) {
			r.elements[v] = append(r.elements[v], r.fresh(t))
		}
	}
	return r.elements[v]
}

package typed

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// Assembly returns the instructions of a function whose body is machine code. That takes the parameters and then,
// from the next word on, the results, all in one record.
func (b *Builder) Assembly(code func(record pointer, results, size uintptr)) (instrs []rt.Instr) {
	var types []reflect.Type
	for _, group := range [][]register{b.Params, b.Results} {
		types = append(types, words(0))
		for _, r := range group {
			types = append(types, r.Type)
		}
	}
	all := b.Register(record(types))
	offset := func(i int) uintptr { return all.Type.Field(i).Offset }
	for i, param := range b.Params {
		instrs = append(instrs, Store(Variable(all).Field(offset(1+i)), param))
	}
	results, size := offset(1+len(b.Params)), rt.Room(all.Size)
	instrs = append(instrs, Do(func(f *frame) { code(all.In(f), results, size) }))
	for i, result := range b.Results {
		instrs = append(instrs, Load(result, Variable(all).Field(offset(2+len(b.Params)+i))))
	}
	return instrs
}

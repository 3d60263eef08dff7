package lower

import (
	"go/token"
	"go/types"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

const (
	maxLocalBytes = 1 << 10 // of a variable that lives in its frame
	lookAhead     = 64      // instructions
)

// memory emits an instruction that makes, addresses or stores a variable or reads a part of a value, and reports whether instr is one.
func (h *hot) memory(instr, next ssa.Instruction) bool {
	switch in := instr.(type) {
	case *ssa.Alloc:
		h.allocate(in, next)
	case *ssa.Store:
		h.emit(typed.Store(h.pointee(in.Addr), h.register(in.Val)))
	case *ssa.FieldAddr:
		h.addressOf(in, h.field(h.pointee(in.X), in.X.Type().Underlying().(*types.Pointer).Elem(), in.Field), next)
	case *ssa.Field:
		h.emit(typed.Load(h.register(in), h.field(typed.Variable(h.register(in.X)), in.X.Type(), in.Field)))
	case *ssa.IndexAddr:
		h.addressOf(in, h.element(in.X, in.Index, h.valueType(in).Elem().Size()), next)
	case *ssa.Index:
		h.emit(typed.Load(h.register(in), h.element(in.X, in.Index, h.valueType(in).Size())))
	default:
		return false
	}
	return true
}

func (h *hot) allocate(in *ssa.Alloc, next ssa.Instruction) {
	if madeCapacity(in) != nil {
		return
	}
	if t := h.valueType(in).Elem(); t.Size() > maxLocalBytes || escapes(in) {
		h.do(typed.Allocate(h.register(in), t))
	} else {
		variable := h.Register(t)
		h.places[in] = typed.Variable(variable)
		if store, ok := next.(*ssa.Store); !ok || store.Addr != in {
			h.do(typed.Clear(variable))
		}
	}
}

// load reads what a pointer points to. A variable of the frame is not copied if nothing is stored while its value is in use.
func (h *hot) load(in *ssa.UnOp) {
	place := h.pointee(in.X)
	last, local := h.lastUse[in]
	if place.IsVariable() && local && last-h.now < lookAhead && !slices.ContainsFunc(h.instrs[h.now:last], isStore) {
		h.registers[in] = []rt.Register{place.As(h.valueType(in))}
	} else {
		h.emit(typed.Load(h.register(in), place))
	}
}

func isStore(instr ssa.Instruction) bool {
	_, is := instr.(*ssa.Store)
	return is
}

// escapes reports whether an address is used other than to load, to store, or to append what it points to.
func escapes(address ssa.Value) bool {
	return slices.ContainsFunc(*address.Referrers(), func(user ssa.Instruction) bool {
		switch in := user.(type) {
		case *ssa.UnOp:
			return false
		case *ssa.Store:
			return in.Val == address
		case *ssa.FieldAddr, *ssa.IndexAddr:
			return escapes(in.(ssa.Value))
		case *ssa.Slice:
			return slices.ContainsFunc(*in.Referrers(), func(user ssa.Instruction) bool {
				call, ok := user.(*ssa.Call)
				return !ok || builtinName(call) != "append" || call.Call.Args[0] == in
			})
		}
		return true
	})
}

// pointee returns the place that p points to.
func (h *hot) pointee(p ssa.Value) typed.Place {
	if place, ok := h.places[p]; ok {
		return place
	}
	return typed.Pointee(h.register(p), h.fail(rt.FailNil))
}

// addressOf gives v the address of a place. If only the next instruction needs it, that one uses the place itself.
func (h *hot) addressOf(v ssa.Value, place typed.Place, next ssa.Instruction) {
	folds := false
	switch in := next.(type) {
	case *ssa.UnOp:
		folds = in.Op == token.MUL
	case *ssa.Store:
		folds = in.Addr == v
	case *ssa.FieldAddr:
		folds = !isBlank(in)
	}
	h.folded = folds && onlyUser(v, next)
	if h.folded || place.IsVariable() {
		h.places[v] = place
	} else {
		h.emit(typed.Address(h.register(v), place))
	}
}

// field returns the ith field of the struct at a place. That of a compiled type may be promoted from others, which scripts do not see.
func (h *hot) field(place typed.Place, t types.Type, i int) typed.Place {
	if f := t.Underlying().(*types.Struct).Field(i); f.Name() == "_" { // it stays zero, so that == ignores it
		return typed.Variable(h.Register(h.reflectType(f.Type())))
	}
	outer := h.reflectType(t)
	for _, index := range h.storedField(t, i).Index {
		if outer.Kind() == reflect.Pointer {
			embedded := h.scratch(outer)
			h.emit(typed.Load(embedded, place))
			place, outer = typed.Pointee(embedded, h.fail(rt.FailNil)), outer.Elem()
		}
		place, outer = place.Field(outer.Field(index).Offset), outer.Field(index).Type
	}
	return place
}

// sequence returns x as typed.Element takes it, and its length.
func (h *hot) sequence(x ssa.Value) (elements, length rt.Register) {
	elements = h.register(x)
	switch t := elements.Type; t.Kind() {
	case reflect.Array:
		return h.AddressOf(typed.Variable(elements), reflect.PointerTo(t)), h.register(intConstant(int64(t.Len())))
	case reflect.Pointer:
		if mayBeNil(x) {
			h.emit(typed.Address(h.scratch(t), h.pointee(x)))
		}
		return elements, h.register(intConstant(int64(t.Elem().Len())))
	}
	return elements, typed.Len(elements)
}

// element returns x[index].
func (h *hot) element(x, index ssa.Value, size uintptr) typed.Place {
	if t := h.valueType(x); t.Kind() == reflect.Pointer {
		if c, ok := index.(*ssa.Const); ok && c.Uint64() < uint64(t.Elem().Len()) {
			return h.pointee(x).Field(uintptr(c.Uint64()) * size)
		}
	}
	elements, length := h.sequence(x)
	return typed.Element(elements, h.wide(index, intType), length, size, h.fail(rt.FailIndex, h.register(index), length))
}

package rt

import (
	"reflect"
	"runtime"
	"sync/atomic"
	"unsafe"
)

// A MapUse guards an operation on a map. Go ends the process when it sees a write meet another operation, so here the later one
// panics before it begins. A guard has the address of the map that is in use and the kind of that use. Maps that share one take turns.
type MapUse struct {
	state atomic.Uintptr
	_     [56]byte // the rest of its cache line
}

var mapUses [256]MapUse

// The kinds of use.
const Reading, Writing = 1, 2

// Use begins an operation on the map m.
func Use(m unsafe.Pointer, kind uintptr) *MapUse {
	u := &mapUses[uint64(uintptr(m))*0x9e3779b97f4a7c15>>56]
	for !u.state.CompareAndSwap(0, uintptr(m)|kind) {
		switch other := u.state.Load() ^ uintptr(m); {
		case m == nil: // nothing changes a nil map
		case other == Writing && kind == Writing:
			panic(runtimeError("concurrent map writes"))
		case other == Writing, other == Reading && kind == Writing:
			panic(runtimeError("concurrent map read and map write"))
		}
		runtime.Gosched()
	}
	return u
}

// End ends the operation.
func (u *MapUse) End() { u.state.Store(0) }

// MakeMap is make(t).
func MakeMap(t reflect.Type) Op {
	return func([]reflect.Value) []reflect.Value { return one(reflect.MakeMap(t)) }
}

// Lookup is m[key]. It returns the element and whether it was there.
func Lookup(args []reflect.Value) []reflect.Value {
	defer Use(args[0].UnsafePointer(), Reading).End()
	v := args[0].MapIndex(hashable(args[1]))
	if !v.IsValid() {
		return []reflect.Value{reflect.Zero(args[0].Type().Elem()), reflect.ValueOf(false)}
	}
	return []reflect.Value{v, reflect.ValueOf(true)}
}

// Update is m[key] = element.
func Update(args []reflect.Value) []reflect.Value {
	setElement(args[0], args[1], args[2])
	return nil
}

// setElement deletes the key if element is the zero Value.
func setElement(m, key, element reflect.Value) {
	defer Use(m.UnsafePointer(), Writing).End()
	m.SetMapIndex(hashable(key), element)
}

// empty is clear(x).
func empty(x reflect.Value) {
	if x.Kind() == reflect.Map {
		defer Use(x.UnsafePointer(), Writing).End()
	}
	x.Clear()
}

// hashable returns key, or panics with the declared name of its type.
func hashable(key reflect.Value) reflect.Value {
	if key.Kind() == reflect.Interface {
		if b, ok := AsBox(key.Interface()); ok && !b.Type.Reflect.Comparable() {
			panic(runtimeError("runtime error: hash of unhashable type " + b.Type.Name))
		}
	}
	return key
}

// Package rt is the run time of interpreted programs: what the Go runtime does for compiled code
// and yaegi does differently or not at all. It holds interface values, defer and recover,
// goroutines that can be stopped, the operations that can panic, and the frames of the code that package typed builds.
//
// The types that a script declares do not exist for reflect. A value of such a type is stored as
// its underlying type, and travels in an interface as a [Box], which carries the declared [Type].
package rt

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Type describes a type as the script sees it. Identical types share one Type.
type Type struct {
	Name    string       // as %T prints it
	Reflect reflect.Type // how values are stored
	Exact   bool         // Reflect is the type itself, so its values need no Box

	Key, Elem *Type
	Fields    []Field

	Needs []Method      // of an interface: its methods, without Func
	Proxy func(Box) any // of a compiled interface: makes a Box implement it

	methods atomic.Pointer[methodTable]
	itabs   sync.Map // of a compiled interface: the first word of its values, by that of an any with the same dynamic type
}

// Field is a field of a struct type.
type Field struct {
	Name               string
	Type               *Type
	Exported, Embedded bool
}

// Method is a member of a method set.
type Method struct {
	Name      string   // if it is unexported, after the path of its package and a dot
	Signature *Type    // without the receiver
	Func      *Closure // takes the receiver first, and variadic arguments as a slice

	Pointee *Method // if Func only loads its receiver for another method: that one
	Loads   bool    // it is such a one
}

// on returns the method to run for a receiver.
func (m *Method) on(receiver any) *Method {
	if m.Pointee != nil && split(receiver).data != nil {
		return m.Pointee
	}
	return m
}

func (m *Method) setReceiver(f *Frame, receiver any) {
	if r := f.fn.Params[0]; m.Loads {
		r.Copy(r.In(f), split(receiver).data)
	} else {
		r.Unpack(r.In(f), receiver)
	}
}

// A methodSet is searched from its start, which for a few names is quicker than hashing.
type methodSet []Method

func (methods methodSet) find(name string) *Method {
	for i := range methods {
		if other := methods[i].Name; len(other) == len(name) && other[0] == name[0] && other == name {
			return &methods[i]
		}
	}
	return &noMethod
}

var noMethod Method

type methodTable struct {
	all  methodSet
	wrap func(Box) any // see wrapper
}

// SetMethods replaces the method set of t, also for values that are already boxed.
func (t *Type) SetMethods(methods []Method) {
	t.methods.Store(&methodTable{methods, wrapper(methods)})
}

// Method returns the method of this name, or nil.
func (t *Type) Method(name string) *Closure { return t.methodSet().find(name).Func }

// HasMethods reports whether t has any methods.
func (t *Type) HasMethods() bool { return len(t.methodSet()) > 0 }

func (t *Type) methodSet() methodSet {
	if methods := t.methods.Load(); methods != nil {
		return methods.all
	}
	return nil
}

// has reports whether t has a method with this name and the signature F.
func has[F any](t *Type, name string) bool { return includes[F](t.methodSet(), name) }

func includes[F any](methods methodSet, name string) bool {
	m := methods.find(name)
	return m.Func != nil && m.Signature.Reflect == reflect.TypeFor[F]()
}

// Box is an interface value whose dynamic type the script declared. Two boxes are equal when
// Go's interface values would be, so they work as map keys too.
type Box struct {
	IValue any
	Type   *Type
}

// box is promoted to the proxies, which embed a Box.
func (b Box) box() Box { return b }

// AsBox returns the Box that v is, or that the proxy v holds.
func AsBox(v any) (Box, bool) {
	switch b := v.(type) {
	case Box:
		return b, true
	case interface{ box() Box }:
		return b.box(), true
	}
	return Box{}, false
}

// Unbox returns the value in v without its declared type.
func Unbox(v any) any {
	if b, ok := AsBox(v); ok {
		return b.IValue
	}
	return v
}

// Hold stores the dynamic value v in a variable of the interface type t.
func (t *Type) Hold(variable unsafe.Pointer, v any) {
	if b, ok := AsBox(v); ok {
		t.HoldBox(variable, b)
	} else {
		t.store(variable, v)
	}
}

// HoldBox is Hold of a Box.
func (t *Type) HoldBox(variable unsafe.Pointer, b Box) {
	if t.Proxy != nil {
		t.store(variable, withOptional(t.Proxy(b), b, t.Reflect))
	} else {
		t.store(variable, b.plain())
	}
}

func (t *Type) store(variable unsafe.Pointer, v any) {
	if t.Reflect == anyType || v == nil {
		*(*any)(variable) = v
	} else if itab, ok := t.itabs.Load(split(v).record); ok {
		*(*any)(variable) = eface{itab.(unsafe.Pointer), split(v).data}.join()
	} else {
		reflect.NewAt(t.Reflect, variable).Elem().Set(reflect.ValueOf(v))
		t.itabs.Store(split(v).record, (*eface)(variable).record)
	}
}

// hold returns the dynamic value v as a value of the interface type t.
func (t *Type) hold(v any) reflect.Value {
	held := reflect.New(t.Reflect)
	t.Hold(held.UnsafePointer(), v)
	return held.Elem()
}

// MakeInterface converts a value of the concrete type from to the interface type to.
func MakeInterface(from, to *Type) Op {
	if from.Exact {
		return ChangeInterface(to)
	}
	return func(args []reflect.Value) []reflect.Value {
		return one(to.hold(Box{args[0].Interface(), from}))
	}
}

// ChangeInterface converts a value of one interface type to another.
func ChangeInterface(to *Type) Op {
	return func(args []reflect.Value) []reflect.Value { return one(to.hold(args[0].Interface())) }
}

// Assert is x.(to) for an x of the type from. It returns the value, and with commaOk whether it held.
func Assert(from, to *Type, commaOk bool) Op {
	return func(args []reflect.Value) []reflect.Value {
		x := args[0].Interface()
		v, ok := to.assert(x)
		switch {
		case commaOk:
			return []reflect.Value{v, reflect.ValueOf(ok)}
		case ok:
			return one(v)
		case typeName(x) == to.Name:
			panic(runtimeError(fmt.Sprintf("interface conversion: %s is %s, not %[2]s (types from different scopes)", from.Name, to.Name)))
		case to.Reflect.Kind() != reflect.Interface:
			panic(runtimeError(fmt.Sprintf("interface conversion: %s is %s, not %s", from.Name, typeName(x), to.Name)))
		case x == nil:
			panic(runtimeError("interface conversion: interface is nil, not " + to.Name))
		}
		name := to.missing(x)
		name = name[strings.LastIndexByte(name, '.')+1:]
		panic(runtimeError(fmt.Sprintf("interface conversion: %s is not %s: missing method %s", typeName(x), to.Name, name)))
	}
}

func (t *Type) assert(x any) (reflect.Value, bool) {
	b, boxed := AsBox(x)
	switch {
	case x == nil:
	case t.Reflect.Kind() == reflect.Interface:
		if t.Accepts(x) {
			return t.hold(x), true
		}
	case boxed && b.Type == t:
		return reflect.ValueOf(b.IValue), true
	case t.Exact && reflect.TypeOf(x) == t.Reflect:
		return reflect.ValueOf(x), true
	}
	return reflect.Zero(t.Reflect), false
}

// Accepts reports whether x can be asserted to the interface t.
func (t *Type) Accepts(x any) bool { return x != nil && t.missing(x) == "" }

// missing names a method of the interface t that x lacks, if there is one.
func (t *Type) missing(x any) string {
	b, boxed := AsBox(x)
	if !boxed && t.Exact && reflect.TypeOf(x).Implements(t.Reflect) {
		return ""
	}
	for _, need := range t.Needs {
		if boxed {
			if b.Type.methodSet().find(need.Name).Signature != need.Signature {
				return need.Name
			}
		} else if m := reflect.ValueOf(x).MethodByName(need.Name); !m.IsValid() || !need.Signature.Exact || m.Type() != need.Signature.Reflect {
			return need.Name
		}
	}
	return ""
}

func typeName(x any) string {
	if b, ok := AsBox(x); ok {
		return b.Type.Name
	}
	if x == nil {
		return "nil"
	}
	return reflect.TypeOf(x).String()
}

// Invoke calls the named method of the interface value that is its first argument.
func Invoke(name string) Op {
	var compiled sync.Map // reflect.Type to Op
	return func(args []reflect.Value) []reflect.Value {
		x := args[0].Interface()
		if x == nil {
			panic(errNil)
		}
		args = append(one(reflect.ValueOf(Unbox(x))), args[1:]...)
		if b, ok := AsBox(x); ok {
			return b.Type.Method(name).Call(args)
		}
		op, ok := compiled.Load(args[0].Type())
		if !ok {
			op, _ = compiled.LoadOrStore(args[0].Type(), Apply(CompiledMethod(args[0].Type(), name)))
		}
		return op.(Op)(args)
	}
}

// CompiledMethod returns what scripts call for a method of a compiled type. It takes the receiver first.
func CompiledMethod(t reflect.Type, name string) reflect.Value {
	if standIn, ok := StandIn(fmt.Sprintf("(%s).%s", t, name)); ok {
		return reflect.ValueOf(standIn)
	}
	m, _ := t.MethodByName(name)
	return m.Func
}

// Compare is == if want is true, and != otherwise.
func Compare(want bool) Op {
	return func(args []reflect.Value) []reflect.Value {
		x, y := args[0], args[1]
		if x.Kind() != reflect.Interface && y.Kind() != reflect.Interface {
			y = reinterpret(y, x.Type()) // one is assignable to the other, as channels of two directions are
		}
		return one(reflect.ValueOf(Equal(x.Interface(), y.Interface()) == want))
	}
}

// Equal is == on two dynamic values.
func Equal(x, y any) bool {
	a, aBoxed := AsBox(x)
	b, bBoxed := AsBox(y)
	if !aBoxed || !bBoxed {
		return x == y
	}
	if a.Type == b.Type && !a.Type.Reflect.Comparable() {
		panic(runtimeError("runtime error: comparing uncomparable type " + a.Type.Name))
	}
	return a == b
}

package typed

import (
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// MakeInterface is z = to(x), for an x of the concrete type from.
func MakeInterface(z, x register, to, from *rt.Type) step {
	if from.Exact {
		return ChangeInterface(z, x, to)
	}
	return func(f *frame) { to.HoldBox(z.In(f), rt.Box{IValue: x.Pack(x.In(f)), Type: from}) }
}

// ChangeInterface is z = to(x), for an x that is an interface or needs no Box.
func ChangeInterface(z, x register, to *rt.Type) step {
	return func(f *frame) { to.Hold(z.In(f), x.Pack(x.In(f))) }
}

// Assert is z, ok = x.(to). Unless it is nil, fail is run when that does not hold.
func Assert(z, ok, x register, to *rt.Type, fail step) step {
	isInterface := to.Reflect.Kind() == reflect.Interface
	return func(f *frame) {
		v, holds := x.Borrow(x.In(f)), true
		switch b, boxed := rt.AsBox(v); {
		case isInterface && to.Accepts(v):
			to.Hold(z.In(f), v)
		case boxed && b.Type == to:
			z.Unpack(z.In(f), b.IValue)
		case to.Exact && z.Holds(v):
			z.Unpack(z.In(f), v)
		case fail != nil:
			fail(f)
		default:
			z.Clear(z.In(f))
			holds = false
		}
		*rt.At[bool](f, ok.Offset) = holds
	}
}

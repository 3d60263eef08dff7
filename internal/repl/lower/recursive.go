package lower

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/tools/go/types/typeutil"
)

// reflect cannot make a type that mentions itself. Such a type is made with a stand-in of the same
// layout for the part that does, and the part is corrected in place once the type exists.

// reaches reports whether the storage of from mentions target.
func (l *Linker) reaches(from, target types.Type, throughStructs bool) bool {
	var seen typeutil.Map
	var visit func(t types.Type) bool
	visit = func(t types.Type) bool {
		if t = types.Unalias(t); types.Identical(t, target) {
			return true
		}
		switch t := t.(type) {
		case *types.Named:
			return !l.isCompiled(t) && seen.Set(t, true) == nil && visit(t.Underlying())
		case *types.Struct:
			return throughStructs && slices.ContainsFunc(parts(t), visit)
		}
		return slices.ContainsFunc(parts(t), visit)
	}
	return visit(from)
}

// sameLayout returns a type that is stored and compared as t is, but mentions no other type.
func (l *Linker) sameLayout(t types.Type) reflect.Type {
	switch u := t.Underlying().(type) {
	case *types.Pointer, *types.Chan:
		return reflect.TypeFor[*byte]()
	case *types.Map, *types.Signature:
		return reflect.TypeFor[func()]()
	case *types.Slice:
		return reflect.TypeFor[[]*byte]()
	case *types.Array:
		return reflect.ArrayOf(int(u.Len()), l.sameLayout(u.Elem()))
	case *types.Struct:
		if l.compiledStruct(u) == nil {
			fields := make([]reflect.StructField, u.NumFields())
			for i := range fields {
				fields[i] = fieldHeader(u, i)
				fields[i].Type = l.sameLayout(u.Field(i).Type())
			}
			return reflect.StructOf(fields)
		}
	}
	return l.reflectType(t)
}

var recursiveTypes atomic.Int64

// uniqueTag keeps reflect from sharing a type that is about to be corrected.
func uniqueTag() reflect.StructTag {
	return reflect.StructTag(fmt.Sprintf(` recursive:"%d"`, recursiveTypes.Add(1)))
}

// recursiveType returns the storage of a type that mentions itself without a struct in between.
func (l *Linker) recursiveType(t *types.Named) (r reflect.Type) {
	standIn := func(elem types.Type) reflect.Type {
		return reflect.StructOf([]reflect.StructField{{Name: "Elem", Type: l.sameLayout(elem), Tag: uniqueTag()}})
	}
	switch u := t.Underlying().(type) {
	case *types.Signature:
		return reflect.TypeFor[func()]() // a call gives it its true type
	case *types.Slice:
		r = reflect.SliceOf(standIn(u.Elem()))
		l.reflected.Set(t, r)
		correct(word(r, 0), r.Elem(), l.reflectType(u.Elem()))
	case *types.Map:
		r = reflect.MapOf(l.reflectType(u.Key()), standIn(u.Elem()))
		l.reflected.Set(t, r)
		correct(word(r, 1), r.Elem(), l.reflectType(u.Elem()))
	default:
		refuse("type %s, which contains itself without a struct, a slice or a map in between,", t.Obj().Name())
	}
	return r
}

func setFieldType(t reflect.Type, i int, to reflect.Type) {
	type field struct { // the runtime's abi.StructField
		_   *byte
		typ unsafe.Pointer
		_   uintptr
	}
	correct(&(*(*[]field)(unsafe.Pointer(word(t, 1))))[i].typ, t.Field(i).Type, to)
}

// word returns the address of the ith word after the header of the runtime's record of a type.
func word(t reflect.Type, i int) *unsafe.Pointer {
	record := reflect.ValueOf(t)
	return (*unsafe.Pointer)(unsafe.Add(record.UnsafePointer(), record.Elem().Type().Size()+uintptr(i)*unsafe.Sizeof(uintptr(0))))
}

// correct replaces a reference to a type, having checked that it is where it should be.
func correct(reference *unsafe.Pointer, from, to reflect.Type) {
	if *reference != reflect.ValueOf(from).UnsafePointer() || from.Size() != to.Size() {
		refuse("with this version of Go, a recursive type")
	}
	*reference = reflect.ValueOf(to).UnsafePointer()
}

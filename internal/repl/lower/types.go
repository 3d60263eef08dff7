package lower

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

var (
	anyType    = reflect.TypeFor[any]()
	boolType   = reflect.TypeFor[bool]()
	defersType = reflect.TypeFor[*rt.Defers]()
	intType    = reflect.TypeFor[int]()
)

var basicTypes = map[types.BasicKind]any{
	types.Bool: false, types.String: "",
	types.Int: 0, types.Int8: int8(0), types.Int16: int16(0), types.Int32: int32(0), types.Int64: int64(0),
	types.Uint: uint(0), types.Uint8: uint8(0), types.Uint16: uint16(0), types.Uint32: uint32(0), types.Uint64: uint64(0),
	types.Uintptr: uintptr(0), types.UnsafePointer: unsafe.Pointer(nil),
	types.Float32: float32(0), types.Float64: 0.0, types.Complex64: complex64(0), types.Complex128: 0i,
	types.UntypedNil: new(byte), types.Invalid: false, // SSA gives these to values that it does not use
}

var channelDirs = map[types.ChanDir]reflect.ChanDir{
	types.SendRecv: reflect.BothDir, types.SendOnly: reflect.SendDir, types.RecvOnly: reflect.RecvDir,
}

// reflectType returns the type in which values of t are stored. A compiled type is itself. A
// script's type is its underlying type, and its interfaces are all any.
func (l *Linker) reflectType(t types.Type) reflect.Type {
	t = types.Default(types.Unalias(t))
	if named, ok := t.(*types.Named); ok && named.Obj().Name() == "deferStack" && named.Underlying() == types.Typ[types.UnsafePointer] {
		return defersType
	}
	r, ok := l.reflected.At(t).(reflect.Type)
	if !ok {
		r = l.makeType(t)
		l.reflected.Set(t, r)
	}
	return r
}

func (l *Linker) makeType(t types.Type) reflect.Type {
	switch t := t.(type) {
	case *types.Basic:
		return reflect.TypeOf(basicTypes[t.Kind()])
	case *types.Named:
		return l.namedType(t)
	case *types.Interface:
		return anyType
	case *types.Pointer:
		return reflect.PointerTo(l.reflectType(t.Elem()))
	case *types.Slice:
		return reflect.SliceOf(l.reflectType(t.Elem()))
	case *types.Array:
		return reflect.ArrayOf(int(t.Len()), l.reflectType(t.Elem()))
	case *types.Map:
		return reflect.MapOf(l.reflectType(t.Key()), l.reflectType(t.Elem()))
	case *types.Chan:
		return reflect.ChanOf(channelDirs[t.Dir()], l.reflectType(t.Elem()))
	case *types.Signature:
		return reflect.FuncOf(l.reflectTypes(t.Params()), l.reflectTypes(t.Results()), t.Variadic())
	case *types.Struct:
		return l.structType(t)
	}
	refuse("type %s", t)
	return nil
}

func (l *Linker) reflectTypes(tuple *types.Tuple) (list []reflect.Type) {
	for v := range tuple.Variables() {
		list = append(list, l.reflectType(v.Type()))
	}
	return list
}

func (c *compiler) valueType(v ssa.Value) reflect.Type {
	if _, ok := v.(*ssa.Range); ok {
		return reflect.TypeFor[typed.Iterator]()
	}
	return c.reflectType(v.Type())
}

func (c *compiler) valueTypes(v ssa.Value) []reflect.Type {
	if next, ok := v.(*ssa.Next); ok { // SSA leaves out the types of what the loop ignores
		if m, ok := next.Iter.(*ssa.Range).X.Type().Underlying().(*types.Map); ok {
			return []reflect.Type{boolType, c.reflectType(m.Key()), c.reflectType(m.Elem())}
		}
		return []reflect.Type{boolType, intType, reflect.TypeFor[rune]()}
	}
	if tuple, ok := v.Type().(*types.Tuple); ok {
		return c.reflectTypes(tuple)
	}
	return []reflect.Type{c.valueType(v)}
}

func (l *Linker) isCompiled(t *types.Named) bool {
	return l.host.Owns(t.Obj().Pkg()) && t.TypeArgs().Len() == 0 && (t.Obj().Pkg() == nil || t.Obj().Parent() == t.Obj().Pkg().Scope())
}

func (l *Linker) namedType(t *types.Named) reflect.Type {
	switch {
	case l.isCompiled(t):
		if r := l.host.Type(t.Obj()); r != nil {
			return r
		}
		refuse("type %s", t)
	case l.host.Owns(t.Obj().Pkg()) && t.NumMethods() > 0 && l.host.Twins(t.Obj().Pkg()) == nil:
		refuse("the compiled generic type %s", t)
	case l.reaches(t.Underlying(), t, false):
		return l.recursiveType(t)
	}
	return l.reflectType(t.Underlying())
}

// parts returns the types from which the storage of an unnamed type is made.
func parts(t types.Type) (list []types.Type) {
	switch t := t.(type) {
	case *types.Map:
		return []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }:
		return []types.Type{t.Elem()}
	case *types.Signature:
		return append(parts(t.Params()), parts(t.Results())...)
	case *types.Tuple:
		for v := range t.Variables() {
			list = append(list, v.Type())
		}
	case *types.Struct:
		for f := range t.Fields() {
			list = append(list, f.Type())
		}
	}
	return list
}

// fieldName returns the name under which a field is stored. yaegi can set only exported fields.
func fieldName(t *types.Struct, i int) string {
	if f := t.Field(i); f.Exported() || f.Name() == "_" {
		return f.Name()
	}
	name := "X" + t.Field(i).Name()
	for slices.ContainsFunc(slices.Collect(t.Fields()), func(f *types.Var) bool { return f.Name() == name }) {
		name += "ǀ"
	}
	return name
}

// fieldHeader returns the ith field of t without its type. A blank one stays blank, for encoding/binary to skip.
func fieldHeader(t *types.Struct, i int) reflect.StructField {
	field := reflect.StructField{Name: fieldName(t, i), Tag: fieldTag(t.Field(i), t.Tag(i))}
	if field.Name == "_" {
		field.PkgPath = "main"
	}
	return field
}

// fieldTag keeps the true name of a field for code that reflects on it, such as nn.Parameters.
func fieldTag(f *types.Var, tag string) reflect.StructTag {
	switch {
	case f.Embedded():
		tag = fmt.Sprintf(`tinyrepl:"%s,embedded" %s`, f.Name(), tag)
	case !f.Exported():
		tag = fmt.Sprintf(`json:"-" tinyrepl:"%s" %s`, f.Name(), tag)
	}
	return reflect.StructTag(tag)
}

func (l *Linker) structType(t *types.Struct) reflect.Type {
	if compiled := l.compiledStruct(t); compiled != nil {
		return l.reflectType(compiled)
	}
	fields := make([]reflect.StructField, t.NumFields())
	var recursive []int
	for i := range fields {
		f := t.Field(i)
		fields[i] = fieldHeader(t, i)
		if l.reaches(f.Type(), t, true) {
			recursive = append(recursive, i)
			fields[i].Type = l.sameLayout(f.Type())
			fields[i].Tag += uniqueTag()
			continue
		}
		fields[i].Type = l.reflectType(f.Type())
		if base := BaseType(f.Type()); f.Embedded() && base != nil {
			s, isStruct := base.Underlying().(*types.Struct)
			if fields[i].Anonymous = isStruct && l.compiledStruct(s) == nil && !l.isCompiled(base); !fields[i].Anonymous && !f.Exported() {
				fields[i].Tag = `json:"-" ` + fields[i].Tag
			}
		}
	}
	r := reflect.StructOf(fields)
	l.reflected.Set(t, r)
	for _, i := range recursive {
		setFieldType(r, i, l.reflectType(t.Field(i).Type()))
	}
	return r
}

// compiledStruct returns the compiled type whose underlying type t is, or nil.
func (l *Linker) compiledStruct(t *types.Struct) *types.Named {
	if t.NumFields() == 0 || !l.host.Owns(t.Field(0).Pkg()) {
		return nil
	}
	scope := t.Field(0).Pkg().Scope()
	for _, name := range scope.Names() {
		if named, ok := scope.Lookup(name).Type().(*types.Named); ok && named.Underlying() == t {
			return named
		}
	}
	return nil
}

package lower

import (
	"go/types"
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"golang.org/x/tools/go/ssa"
)

// Declare gives a package-level variable its storage, if it has none, and returns it.
// Its type must be one that compiled code has used.
func (l *Linker) Declare(v types.Object) reflect.Value {
	if !l.variables[v].IsValid() {
		l.variables[v] = reflect.New(l.reflectType(v.Type()))
	}
	return l.variables[v].Elem()
}

// Forget lets go of a variable. Its value lives as long as code that uses it.
func (l *Linker) Forget(v types.Object) { delete(l.variables, v) }

// address returns the address of a package-level variable.
func (c *compiler) address(g *ssa.Global) reflect.Value {
	obj := g.Object()
	switch {
	case c.host.Owns(obj.Pkg()):
		if v := host.Value(obj); v.IsValid() && v.Type() == c.reflectType(g.Type()) {
			return v
		}
		refuse("variable %s", g)
	case g.Pkg != c.pkg && !c.imported[obj.Pkg()] && !c.variables[obj].IsValid():
		refuse("generic code that uses %s from before its redefinition", obj.Name())
	}
	return c.Declare(obj).Addr()
}

// storedField returns the ith field of a struct type as it is stored.
func (l *Linker) storedField(t types.Type, i int) reflect.StructField {
	s := t.Underlying().(*types.Struct)
	stored, ok := l.reflectType(t).FieldByName(fieldName(s, i))
	if !ok || stored.Type != l.reflectType(s.Field(i).Type()) {
		refuse("field %s of %s", s.Field(i).Name(), t)
	}
	return stored
}

func isBlank(field *ssa.FieldAddr) bool {
	return field.X.Type().Underlying().(*types.Pointer).Elem().Underlying().(*types.Struct).Field(field.Field).Name() == "_"
}

func mayBeNil(pointer ssa.Value) bool {
	switch pointer.(type) {
	case *ssa.Alloc, *ssa.Global, *ssa.FieldAddr, *ssa.IndexAddr:
		return false
	}
	return true
}

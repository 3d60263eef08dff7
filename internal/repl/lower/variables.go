package lower

import (
	"go/ast"
	"go/types"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"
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
	case c.withheld[obj] != nil:
		refuse("passing %s to package reflect", runtimeName(c.withheld[obj], false))
	case g.Pkg != c.pkg && !c.imported[obj.Pkg()] && !c.variables[obj].IsValid():
		refuse("generic code that uses %s from before its redefinition", obj.Name())
	}
	return c.Declare(obj).Addr()
}

// withholdTypes leaves out the initialisers of variables such as `var nodeType = reflect.TypeOf(Node{})`. They would be refused, and
// with them the whole package, though most of it may never reflect. So the refusal waits for a use of the variable.
func (l *Linker) withholdTypes(info *types.Info) {
	info.InitOrder = slices.DeleteFunc(info.InitOrder, func(init *types.Initializer) bool {
		if v := init.Lhs[0]; len(init.Lhs) == 1 && v.Type().String() == "reflect.Type" && onlyAsksForTypes(init.Rhs, info) {
			for node := range ast.Preorder(init.Rhs) {
				if e, ok := node.(ast.Expr); ok && info.Types[e].IsType() && !l.isExact(info.TypeOf(e)) {
					l.withheld[v] = info.TypeOf(e)
				}
			}
		}
		return l.withheld[init.Lhs[0]] != nil
	})
}

// onlyAsksForTypes reports whether e calls nothing but package reflect, conversions and built-in functions.
func onlyAsksForTypes(e ast.Expr, info *types.Info) bool {
	for node := range ast.Preorder(e) {
		if call, ok := node.(*ast.CallExpr); ok && !info.Types[call.Fun].IsType() && !info.Types[call.Fun].IsBuiltin() {
			if callee, ok := typeutil.Callee(info, call).(*types.Func); !ok || callee.Pkg() == nil || callee.Pkg().Path() != "reflect" {
				return false
			}
		}
	}
	return true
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

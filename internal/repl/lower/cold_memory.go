package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// pointer returns the expression for a pointer, after the check that it is not nil.
func (f *cold) pointer(p ssa.Value) string {
	name := f.variable(p)
	if mayBeNil(p) {
		f.failIf(name+" == nil", rt.FailNil)
	}
	return name
}

// pointee returns the expression for the variable that p points to.
func (f *cold) pointee(p ssa.Value) string {
	pointer := f.pointer(p)
	if folded, ok := strings.CutPrefix(pointer, "&"); ok {
		return folded
	}
	return "*" + pointer
}

func (f *cold) store(in *ssa.Store) {
	value := f.operand(in.Val)
	f.line("%s = %s", f.pointee(in.Addr), value)
}

// addressOf gives v the address of a variable. A load or a store that follows uses the variable itself.
func (f *cold) addressOf(v ssa.Value, variable string, next ssa.Instruction) {
	load, loads := next.(*ssa.UnOp)
	store, stores := next.(*ssa.Store)
	if onlyUser(v, next) && (loads && load.Op == token.MUL || stores && store.Addr == v) {
		f.regs.names[v] = "&" + variable
	} else {
		f.assign(v, "&%s", variable)
	}
}

func (f *cold) fieldAddress(in *ssa.FieldAddr, next ssa.Instruction) {
	t := in.X.Type().Underlying().(*types.Pointer).Elem()
	if isBlank(in) { // it stays zero, so that == ignores it
		f.assign(in, "new(%s)", f.typeName(f.valueType(in).Elem()))
		return
	}
	f.addressOf(in, f.pointer(in.X)+"."+f.storedField(t, in.Field).Name, next)
}

// element returns the expression x[index], after the check of its bounds.
func (f *cold) element(x, index ssa.Value) string {
	var base, length string
	t := f.valueType(x)
	if t.Kind() == reflect.Pointer {
		t, base = t.Elem(), "("+f.pointee(x)+")"
	} else {
		base = f.variable(x)
	}
	if length = "len(" + base + ")"; t.Kind() == reflect.Array {
		if c, ok := index.(*ssa.Const); ok && c.Uint64() < uint64(t.Len()) {
			return fmt.Sprintf("%s[%d]", base, c.Uint64())
		}
		length = fmt.Sprint(t.Len())
	}
	given, indexType := f.variable(index), f.valueType(index)
	i := given
	if indexType != intType {
		i = f.regs.scratch(intType)
		f.line("%s = int(%s)", i, given)
	}
	fail := f.helper([]reflect.Type{indexType, intType}, nil, f.located(rt.FailIndex))
	f.line("if %s < 0 || %s >= %s { %s(%s, %s) }", i, i, length, fail, given, length)
	return base + "[" + i + "]"
}

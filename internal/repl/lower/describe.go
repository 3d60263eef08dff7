package lower

import (
	"fmt"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// describe returns the run-time description of t, without its method set.
func (l *Linker) describe(t types.Type) *rt.Type {
	t = types.Default(types.Unalias(t))
	if d, ok := l.described.At(t).(*rt.Type); ok {
		return d
	}
	d := &rt.Type{Name: runtimeName(t, false), Reflect: l.reflectType(t), Exact: l.isExact(t)}
	l.described.Set(t, d)
	whole := false
	defer func() {
		if !whole { // a part was refused
			l.described.Delete(t)
		}
	}()
	switch u := t.Underlying().(type) {
	case *types.Interface:
		for m := range u.Methods() {
			need := rt.Method{Name: m.Id()}
			if m.Exported() || !l.host.Owns(m.Pkg()) {
				need.Signature = l.describe(withoutReceiver(m.Signature()))
			} else {
				need.Signature = d // which no method has
			}
			d.Needs = append(d.Needs, need)
		}
		if named, ok := t.(*types.Named); ok && d.Exact && named.Obj().Pkg() != nil && !u.Empty() {
			d.Proxy = host.Proxy(named.Obj())
		}
	case *types.Map:
		d.Key, d.Elem = l.describe(u.Key()), l.describe(u.Elem())
	case interface{ Elem() types.Type }:
		d.Elem = l.describe(u.Elem())
	case *types.Struct:
		if l.compiledStruct(u) != nil {
			break
		}
		for f := range u.Fields() {
			d.Fields = append(d.Fields, rt.Field{Name: f.Name(), Type: l.describe(f.Type()), Exported: f.Exported(), Embedded: f.Embedded()})
		}
	}
	whole = true
	return d
}

func withoutReceiver(sig *types.Signature) *types.Signature {
	return types.NewSignatureType(nil, nil, nil, sig.Params(), sig.Results(), sig.Variadic())
}

// isExact reports whether t is the same type as its storage.
func (l *Linker) isExact(t types.Type) bool {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return l.isCompiled(t)
	case *types.Interface:
		return t.Empty()
	case *types.Struct:
		return t.NumFields() == 0
	default:
		return !slices.ContainsFunc(parts(t), func(part types.Type) bool { return !l.isExact(part) })
	}
}

// dynamicType describes a type that goes into an interface. Any of its methods may be called from
// there, and fmt looks for those of its parts.
func (c *compiler) dynamicType(t types.Type) *rt.Type {
	d := c.describe(t)
	if d.Exact || c.tabled[d] || types.IsInterface(t) {
		return d
	}
	c.tabled[d] = true
	c.boxed.Set(t, true)
	var methods []rt.Method
	for sel := range types.NewMethodSet(t).Methods() {
		if m := sel.Obj().(*types.Func); m.Name() != "_" && (m.Exported() || !c.host.Owns(m.Pkg())) {
			attempt(func() { // if its signature is refused, so is all that could call it
				methods = append(methods, c.method(sel))
			})
		}
	}
	c.out.install = append(c.out.install, func() { d.SetMethods(methods) })
	if len(methods) > 0 && !d.HasMethods() {
		d.SetMethods(methods) // for the checks of this compilation
	}
	if _, isFunc := t.Underlying().(*types.Signature); !isFunc {
		for _, part := range parts(t.Underlying()) {
			c.dynamicType(part)
		}
	}
	return d
}

func (c *compiler) method(sel *types.Selection) rt.Method {
	m := sel.Obj().(*types.Func)
	method := rt.Method{Name: m.Id(), Signature: c.describe(withoutReceiver(m.Signature())), Func: c.target(c.prog.MethodValue(sel))}
	if pointer, ok := sel.Recv().(*types.Pointer); ok && len(sel.Index()) == 1 && !c.host.Owns(m.Pkg()) {
		if ofValue := c.prog.MethodSets.MethodSet(pointer.Elem()).Lookup(m.Pkg(), m.Name()); ofValue != nil {
			method.Pointee = &rt.Method{Func: c.target(c.prog.MethodValue(ofValue)), Loads: true}
		}
	}
	return method
}

// runtimeName returns the name of t as %T prints it. In type arguments, packages go by their paths.
func runtimeName(t types.Type, paths bool) string {
	name := func(t types.Type) string { return runtimeName(t, paths) }
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return types.Typ[t.Kind()].Name()
	case *types.Named:
		return qualifiedName(t, paths)
	case *types.Pointer:
		return "*" + name(t.Elem())
	case *types.Slice:
		return "[]" + name(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), name(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", name(t.Key()), name(t.Elem()))
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + name(t.Elem())
	case *types.Signature:
		return "func" + signatureName(t, name)
	case *types.Struct:
		var fields []string
		for i := range t.NumFields() {
			field := name(t.Field(i).Type())
			if !t.Field(i).Embedded() {
				field = t.Field(i).Name() + " " + field
			}
			if t.Tag(i) != "" {
				field += " " + strconv.Quote(t.Tag(i))
			}
			fields = append(fields, field)
		}
		return "struct " + braced(fields)
	case *types.Interface:
		var methods []string
		for m := range t.Methods() {
			methods = append(methods, m.Id()+signatureName(m.Signature(), name))
		}
		return "interface " + braced(methods)
	}
	return t.String()
}

func qualifiedName(t *types.Named, paths bool) string {
	name := t.Obj().Name()
	if pkg := t.Obj().Pkg(); pkg != nil && paths {
		name = pkg.Path() + "." + name
	} else if pkg != nil {
		name = pkg.Name() + "." + name
	}
	var args []string
	for arg := range t.TypeArgs().Types() {
		args = append(args, runtimeName(arg, true))
	}
	if args != nil {
		name += "[" + strings.Join(args, ",") + "]"
	}
	return name
}

func signatureName(sig *types.Signature, name func(types.Type) string) string {
	var params, results []string
	for _, t := range parts(sig.Params()) {
		params = append(params, name(t))
	}
	for _, t := range parts(sig.Results()) {
		results = append(results, name(t))
	}
	if last := len(params) - 1; sig.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func braced(members []string) string {
	if len(members) == 0 {
		return "{}"
	}
	return "{ " + strings.Join(members, "; ") + " }"
}

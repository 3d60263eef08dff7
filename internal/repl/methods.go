package repl

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/host/comments"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
)

// attachMethods deals with the methods that files declare on types of earlier steps, which Go does
// not allow. Each becomes a function named "Type.Name" that takes the receiver first, and the type
// gains a method without a body. It returns those methods by their functions.
func (p *plan) attachMethods(step *step, files []*ast.File) (late map[*ast.FuncDecl]*types.Func, errs []types.Error) {
	var decls []*ast.FuncDecl
	for _, file := range files {
		decl, ok := content(file).(*ast.FuncDecl)
		if !ok || decl.Recv == nil || len(decl.Recv.List) != 1 {
			continue
		}
		receiver := comments.Receiver(decl)
		declaresReceiver := func(f *ast.File) bool { return slices.Contains(keysOf(content(f)), receiver) }
		if p.scope.objects[receiver] != nil && !slices.ContainsFunc(files, declaresReceiver) {
			asFunction(decl)
			decls = append(decls, decl)
		}
	}
	if decls == nil {
		return nil, nil
	}
	headers, errs := p.checkOnce(p.scope, files, true)
	if len(errs) > 0 {
		return nil, errs
	}
	late = map[*ast.FuncDecl]*types.Func{}
	for _, decl := range decls {
		fn := headers.Info.Defs[decl.Name].(*types.Func)
		params := slices.Collect(fn.Signature().Params().Variables())
		signature := types.NewSignatureType(params[0], nil, nil, types.NewTuple(params[1:]...), fn.Signature().Results(), fn.Signature().Variadic())
		_, name, _ := strings.Cut(fn.Name(), ".")
		method := types.NewFunc(fn.Pos(), fn.Pkg(), name, signature)
		if problem := p.cannotAttach(method); problem != "" {
			return nil, []types.Error{{Fset: p.importer.Fset, Pos: fn.Pos(), Msg: problem}}
		}
		late[decl] = method
		step.undo = append(step.undo, attach(method))
	}
	return late, nil
}

// asFunction makes the receiver of a method its first parameter.
func asFunction(decl *ast.FuncDecl) {
	decl.Name.Name = comments.Receiver(decl) + "." + decl.Name.Name
	decl.Type.Params.List, decl.Recv = named(slices.Concat(decl.Recv.List, decl.Type.Params.List)), nil
}

// named gives the blank name to the parameters in a list that have none.
func named(params []*ast.Field) []*ast.Field {
	for i, field := range params {
		if field.Names == nil {
			params[i] = &ast.Field{Names: []*ast.Ident{{NamePos: field.Pos(), Name: "_"}}, Type: field.Type}
		}
	}
	return params
}

func (p *plan) cannotAttach(method *types.Func) string {
	receiver := method.Signature().Recv().Type()
	base := lower.BaseType(receiver)
	if base == nil || !isOwn(base.Obj().Pkg()) || base.TypeArgs() != nil {
		return fmt.Sprintf("cannot define new methods on non-local type %s", typeString(receiver))
	}
	switch t := base.Underlying().(type) {
	case *types.Pointer, *types.Interface:
		return fmt.Sprintf("invalid receiver type %s (pointer or interface type)", base.Obj().Name())
	case *types.Struct:
		if slices.ContainsFunc(slices.Collect(t.Fields()), func(f *types.Var) bool { return f.Name() == method.Name() }) {
			return "field and method with the same name " + method.Name()
		}
	}
	return ""
}

// attach gives a type a method, in place of any of the same name. go/types cannot remove a
// method, so one is replaced by overwriting it, and taken back by giving it the blank name.
func attach(method *types.Func) (undo func()) {
	base := lower.BaseType(method.Signature().Recv().Type())
	for _, name := range []string{method.Name(), "_"} {
		for slot := range base.Methods() {
			if slot.Name() == name {
				old := *slot
				*slot = *method
				return func() { *slot = old }
			}
		}
	}
	slot := *method
	base.AddMethod(&slot)
	return func() { slot = *types.NewFunc(token.NoPos, method.Pkg(), "_", method.Signature()) }
}

// typeString prints a type as a cell would spell it.
func typeString(t types.Type) string { return types.TypeString(t, qualifier) }

func qualifier(pkg *types.Package) string {
	if pkg.Path() == "main" {
		return ""
	}
	return pkg.Name()
}

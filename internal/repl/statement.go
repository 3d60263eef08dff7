package repl

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
	"github.com/tinyrepl/tinyrepl/internal/repl/module"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

func body(file *ast.File) *ast.BlockStmt { return content(file).(*ast.FuncDecl).Body }

// definedBy returns the variables that a part of a cell declares.
func definedBy(p part) []*ast.Ident {
	if p.Kind != cell.Statement || len(body(p.file).List) == 0 {
		return nil
	}
	return variablesOf(body(p.file).List[0])
}

func variablesOf(statement ast.Stmt) (names []*ast.Ident) {
	switch s := statement.(type) {
	case *ast.AssignStmt:
		for _, target := range s.Lhs {
			if id, ok := target.(*ast.Ident); ok && s.Tok == token.DEFINE {
				names = append(names, id)
			}
		}
	case *ast.DeclStmt:
		if decl := s.Decl.(*ast.GenDecl); decl.Tok == token.VAR {
			for _, spec := range decl.Specs {
				names = append(names, spec.(*ast.ValueSpec).Names...)
			}
		}
	}
	return slices.DeleteFunc(names, func(id *ast.Ident) bool { return id.Name == "_" })
}

func callYield(pos token.Pos, args ...ast.Expr) *ast.ExprStmt {
	return &ast.ExprStmt{X: &ast.CallExpr{Fun: &ast.Ident{NamePos: pos, Name: yield.Name()}, Lparen: pos, Args: args, Rparen: pos}}
}

// yieldAddresses returns the statement that hands the session some variables.
func yieldAddresses(pos token.Pos, names []*ast.Ident) *ast.ExprStmt {
	var args []ast.Expr
	for _, id := range names {
		args = append(args, &ast.UnaryExpr{OpPos: pos, Op: token.AND, X: &ast.Ident{NamePos: pos, Name: id.Name}})
	}
	return callYield(pos, args...)
}

// statement compiles a statement. The variables that it declares are local to it, which makes
// declaring them again legal, and are copied into the session's when it ends.
func (p *plan) statement(next part) error {
	step, block, names := p.newStep(next.Text), body(next.file), definedBy(next)
	if len(block.List) == 0 {
		return nil
	}
	step.pos, step.quiet = block.List[0].Pos(), next.Quiet || len(p.rest) > 0
	if pos := firstOutsideFuncs[*ast.ReturnStmt](block); pos.IsValid() {
		return types.Error{Fset: p.importer.Fset, Pos: pos, Msg: "return is not in a function"}
	}
	_, isExpression := block.List[0].(*ast.ExprStmt)
	if len(names) > 0 {
		block.List = append(block.List, yieldAddresses(block.Rbrace, names))
	}
	files := []*ast.File{next.file}
	source, errs := p.check(p.scope, files)
	if isExpression {
		e := block.List[0].(*ast.ExprStmt).X
		if tv := source.Info.Types[e]; tv.IsValue() && !prints(e, source.Info) {
			if step.shown, _ = tv.Type.(*types.Tuple); step.shown == nil {
				step.shown = types.NewTuple(types.NewVar(token.NoPos, nil, "", tv.Type))
			}
			block.List[0] = callYield(e.Pos(), e)
			source, errs = p.check(p.scope, files)
		}
	}
	if len(errs) > 0 {
		return joinErrors(errs)
	}
	var err error
	if step.code, err = p.linker.Compile(source, lower.Options{Redefinable: true, Defers: cmp.Or(p.fileDefers, p.defers)}); err != nil {
		return err
	}
	if err := p.refuseRetyping(next.file, names, source.Info); err != nil {
		return err
	}
	step.source = source
	step.stales = p.changesCaptured(step)
	for _, id := range names {
		p.defineVariable(step, source.Info.Defs[id])
	}
	p.record(step, names)
	p.noteClosures(step)
	if len(step.replaces) == 0 {
		return nil
	}
	broken := map[string]bool{}
	for _, obj := range step.replaces {
		broken[obj.Name()] = true
	}
	return p.declare(nil, broken)
}

// refuseRetyping objects to a := that would give a variable a new type where Go, which only assigns
// to those that exist, keeps the old one: `x := 0.5; x, n := 1, 2`.
func (p *plan) refuseRetyping(file *ast.File, names []*ast.Ident, info *types.Info) error {
	block := body(file)
	if _, ok := block.List[0].(*ast.AssignStmt); !ok {
		return nil
	}
	existing := slices.DeleteFunc(slices.Clone(names), func(id *ast.Ident) bool {
		_, isVar := p.scope.objects[id.Name].(*types.Var)
		return !isVar
	})
	if len(existing) == len(names) { // those of earlier cells count as new
		existing = slices.DeleteFunc(existing, func(id *ast.Ident) bool {
			return !slices.ContainsFunc(p.steps, func(s *step) bool { return slices.Contains(s.defines, p.scope.objects[id.Name]) })
		})
	}
	i := slices.IndexFunc(existing, func(id *ast.Ident) bool {
		return !types.Identical(p.scope.objects[id.Name].Type(), info.Defs[id].Type())
	})
	if i < 0 {
		return nil
	}

	// The statement is valid Go if it still compiles once those variables are in its block.
	defer func(decls []ast.Decl, list []ast.Stmt) { file.Decls, block.List = decls, list }(file.Decls, block.List)
	for _, id := range existing {
		name := func() []ast.Expr { return []ast.Expr{&ast.Ident{NamePos: block.Lbrace, Name: id.Name}} }
		block.List = slices.Concat([]ast.Stmt{&ast.AssignStmt{Lhs: name(), TokPos: block.Lbrace, Tok: token.DEFINE, Rhs: name()}}, block.List)
	}
	if _, errs := p.checkOnce(p.scope, []*ast.File{file}, false); len(errs) > 0 {
		return nil
	}
	id := existing[i]
	return types.Error{Fset: p.importer.Fset, Pos: id.Pos(), Msg: fmt.Sprintf(
		"changing the type of %s to %s is not supported where Go would keep %s: give it a statement of its own",
		id.Name, typeString(info.Defs[id].Type()), typeString(p.scope.objects[id.Name].Type()))}
}

// firstOutsideFuncs returns the position of a statement of the type S in block that is in no function literal.
func firstOutsideFuncs[S ast.Stmt](block *ast.BlockStmt) (pos token.Pos) {
	ast.Inspect(block, func(node ast.Node) bool {
		if s, ok := node.(S); ok && !pos.IsValid() {
			pos = s.Pos()
		}
		_, isFunc := node.(*ast.FuncLit)
		return !isFunc
	})
	return pos
}

// prints reports whether e is a call of fmt that prints, whose count of bytes nobody wants to see.
func prints(e ast.Expr, info *types.Info) bool {
	if call, ok := e.(*ast.CallExpr); ok {
		for node := range ast.Preorder(call.Fun) {
			if id, ok := node.(*ast.Ident); ok {
				if fn, ok := info.Uses[id].(*types.Func); ok {
					return strings.HasPrefix(fn.FullName(), "fmt.Print") || strings.HasPrefix(fn.FullName(), "fmt.Fprint")
				}
			}
		}
	}
	return false
}

// defineVariable makes a local variable one of the session's. If there is one of the same name and
// type, it is that one, so functions see the new value.
func (s *Session) defineVariable(step *step, local types.Object) {
	old := step.scope.objects[local.Name()]
	if _, isVar := old.(*types.Var); isVar && types.Identical(old.Type(), local.Type()) {
		step.defines = append(step.defines, old)
		step.stales = step.stales || s.captured[old]
		return
	}
	if old != nil {
		step.replaces, step.stales = append(step.replaces, old), true
		delete(step.scope.decls, old.Name())
	}
	v := types.NewVar(local.Pos(), newPackage(), local.Name(), local.Type())
	v.Pkg().Scope().Insert(v)
	s.linker.Declare(v)
	step.scope.define(v)
	step.defines = append(step.defines, v)
}

func isTopLevel(obj types.Object) bool { return obj.Pkg() != nil && obj.Parent() == obj.Pkg().Scope() }

// execute runs a step, and returns the value that it shows.
func (s *state) execute(step *step, o observer) Result {
	module.Initialise(step.imports)
	if step.code == nil {
		return Result{}
	}
	*s.yielded = nil
	step.code.Install()
	step.code.Run(false)
	if len(*s.yielded) == 0 {
		return Result{}
	}
	values := (*s.yielded)[0]
	if o.see != nil {
		o.see(values)
	}
	for i, v := range step.defines {
		if v.Type() == errorType {
			showError(reflect.ValueOf(values[i]).Elem().Interface())
		}
	}
	if step.shown == nil {
		return Result{}
	}
	if last := len(values) - 1; step.shown.At(last).Type() == errorType {
		if showError(values[last]) {
			return Result{}
		}
		values = values[:last]
	}
	if len(values) == 0 || step.quiet || o.quiet {
		return Result{}
	}
	words := make([]string, len(values))
	for i, v := range values {
		words[i] = shownText(v, step.shown.At(i).Type())
	}
	return Result{values, strings.Join(words, " ")}
}

func isBareFunc(t types.Type) bool {
	_, ok := types.Unalias(t).(*types.Signature)
	return ok
}

var errorType = types.Universe.Lookup("error").Type()

func showError(err any) bool {
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
	}
	return err != nil
}

// bind copies the variables that a step has yielded into the session's.
func (s *Session) bind(step *step) {
	addresses := slices.Concat(*s.yielded...)
	for i, v := range step.defines[:min(len(step.defines), len(addresses))] {
		s.linker.Declare(v).Set(reflect.ValueOf(rt.Unbox(addresses[i])).Elem())
	}
	*s.yielded = nil
}

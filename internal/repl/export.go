package repl

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/printer"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"golang.org/x/tools/go/ast/astutil"
)

// exporter writes the history of a session as a program. Variables and declarations become the
// package's, and statements those of main.
type exporter struct {
	*Session
	names       map[*symbol]string
	taken       map[string]bool
	imports     map[string]string // names by path
	declared    map[*symbol]bool
	decls, main strings.Builder
}

func (s *Session) export(path string) error {
	if i := slices.IndexFunc(s.history, func(step *step) bool { return step.program != "" }); i >= 0 {
		return fmt.Errorf("exporting a session that has run the program %s is not supported", s.history[i].program)
	}
	e := &exporter{Session: s, imports: map[string]string{}, declared: map[*symbol]bool{}}
	e.names, e.taken = s.exportNames()
	for _, step := range s.history {
		if step.source == nil {
			continue
		}
		for _, file := range step.source.Files {
			if step.pos.IsValid() {
				e.statement(step, file)
			} else {
				e.declaration(step, file)
			}
		}
	}
	for _, step := range s.history {
		for _, loaded := range step.imports {
			if loaded.Path != "" && e.imports[loaded.Path] == "" { // for its init functions
				e.imports[loaded.Path] = "_"
			}
		}
	}
	text, err := e.finish()
	if err != nil {
		return fmt.Errorf("exporting these cells is not supported: %w", err)
	}
	if s.noteDefers(); path != "" {
		return s.write(path, text)
	}
	fmt.Print(text)
	return nil
}

// qualify returns the name under which the program imports a package.
func (e *exporter) qualify(path, name string) string {
	if e.imports[path] == "" {
		for e.taken[name] {
			name += "_"
		}
		e.imports[path], e.taken[name] = name, true
	}
	return e.imports[path]
}

var marked = regexp.MustCompile(`#(\d+)\.(\pL|\pN|_)+`)

// typeText prints a type with the names that the program has for its parts.
func (e *exporter) typeText(t types.Type) string {
	var own []*types.Package
	text := types.TypeString(t, func(pkg *types.Package) string {
		if !isOwn(pkg) {
			return e.qualify(pkg.Path(), pkg.Name())
		}
		own = append(own, pkg)
		return fmt.Sprint("#", len(own)-1)
	})
	return marked.ReplaceAllStringFunc(text, func(mark string) string {
		_, name, _ := strings.Cut(mark, ".")
		pkg := own[0]
		own = own[1:]
		return e.names[e.symbolOf(pkg.Scope().Lookup(name))]
	})
}

// text prints a node of a step with the program's names, and with its comments.
func (e *exporter) text(step *step, file *ast.File, node ast.Node) string {
	selected := map[*ast.Ident]bool{}
	for n := range ast.Preorder(node) {
		if selector, ok := n.(*ast.SelectorExpr); ok {
			selected[selector.Sel] = true
		}
		id, ok := n.(*ast.Ident)
		if !ok {
			continue
		}
		name := id.Name
		if pkg, ok := step.source.Info.Uses[id].(*types.PkgName); ok {
			id.Name = e.qualify(pkg.Imported().Path(), pkg.Imported().Name())
		} else if sym := step.symbols[id]; sym != nil {
			id.Name = e.names[sym]
		} else if obj := step.source.Info.Uses[id]; obj != nil && isTopLevel(obj) && !isOwn(obj.Pkg()) && !selected[id] { // of a dot import
			id.Name = e.qualify(obj.Pkg().Path(), obj.Pkg().Name()) + "." + name
		}
		defer func() { id.Name = name }()
	}
	var comments []*ast.CommentGroup
	for _, c := range writtenComments(file) {
		if node.Pos() < c.Pos() && c.Pos() < node.End() {
			comments = append(comments, &ast.CommentGroup{List: []*ast.Comment{c}})
		}
	}
	var b strings.Builder
	_ = printer.Fprint(&b, e.importer.Fset, &printer.CommentedNode{Node: node, Comments: comments}) // finish checks the result
	return b.String()
}

func (e *exporter) statement(step *step, file *ast.File) {
	text := func(node ast.Node) string { return e.text(step, file, node) }
	e.main.WriteString(leadingComments(file, step.pos))
	switch s := body(file).List[0].(type) {
	case *ast.AssignStmt:
		if s.Tok == token.DEFINE && slices.ContainsFunc(s.Lhs, func(target ast.Expr) bool { return e.mustBeLocal(step, target) }) {
			e.defineLocals(step, file, s)
			break
		}
		e.assign(step, s.Lhs, text(&ast.AssignStmt{Lhs: s.Lhs, TokPos: s.TokPos, Tok: cmp.Or(map[token.Token]token.Token{token.DEFINE: token.ASSIGN}[s.Tok], s.Tok), Rhs: s.Rhs}))
	case *ast.DeclStmt:
		for _, spec := range s.Decl.(*ast.GenDecl).Specs {
			e.variables(step, file, spec.(*ast.ValueSpec))
		}
	case *ast.ExprStmt:
		if step.shown == nil {
			fmt.Fprintln(&e.main, text(s))
			break
		}
		value, n := s.X.(*ast.CallExpr).Args[0], step.shown.Len()
		if step.quiet || n == 1 && step.shown.At(0).Type() == errorType {
			fmt.Fprintf(&e.main, "%s_ = %s\n", strings.Repeat("_, ", n-1), text(value))
		} else {
			fmt.Fprintf(&e.main, "%s.Println(%s)\n", e.qualify("fmt", "fmt"), text(value))
		}
	default:
		fmt.Fprintln(&e.main, text(s))
	}
}

// assign writes a statement of main, and declares the variables among its targets that are new.
func (e *exporter) assign(step *step, targets []ast.Expr, statement string) {
	for _, target := range targets {
		if id, ok := target.(*ast.Ident); ok && step.symbols[id] != nil && !e.declared[step.symbols[id]] {
			e.declared[step.symbols[id]] = true
			fmt.Fprintf(&e.decls, "var %s %s\n", e.names[step.symbols[id]], e.typeText(step.symbols[id].Type()))
		}
	}
	e.main.WriteString(strings.TrimPrefix(statement+"\n", "\n"))
}

// mustBeLocal reports whether a target is a new variable whose type the program cannot spell, since a package does not export it.
func (e *exporter) mustBeLocal(step *step, target ast.Expr) bool {
	sym := step.symbols[target.(*ast.Ident)]
	return sym != nil && !e.declared[sym] && unexported.MatchString(types.TypeString(sym.Type(), func(pkg *types.Package) string {
		return map[bool]string{false: "#"}[isOwn(pkg)]
	}))
}

var unexported = regexp.MustCompile(`#\.\P{Lu}`)

// defineLocals writes a := that has such a target. The others get their values through temporaries.
func (e *exporter) defineLocals(step *step, file *ast.File, s *ast.AssignStmt) {
	targets := slices.Clone(s.Lhs)
	for i, target := range s.Lhs {
		switch sym := step.symbols[target.(*ast.Ident)]; {
		case e.mustBeLocal(step, target):
			e.declared[sym] = true
		case sym != nil:
			temporary := fmt.Sprint(e.names[sym], "_at", e.main.Len())
			targets[i] = &ast.Ident{NamePos: target.Pos(), Name: temporary}
			defer e.assign(step, s.Lhs[i:i+1], e.names[sym]+" = "+temporary)
		}
	}
	fmt.Fprintln(&e.main, e.text(step, file, &ast.AssignStmt{Lhs: targets, TokPos: s.TokPos, Tok: s.Tok, Rhs: s.Rhs}))
}

func (e *exporter) variables(step *step, file *ast.File, spec *ast.ValueSpec) {
	var targets []ast.Expr
	for _, id := range spec.Names {
		targets = append(targets, id)
		if sym := step.symbols[id]; spec.Values == nil && e.declared[sym] {
			fmt.Fprintf(&e.main, "%s = *new(%s)\n", e.names[sym], e.typeText(sym.Type()))
		}
	}
	statement := ""
	if spec.Values != nil {
		statement = e.text(step, file, &ast.AssignStmt{Lhs: targets, TokPos: spec.Pos(), Tok: token.ASSIGN, Rhs: spec.Values})
	}
	e.assign(step, targets, statement)
}

// writtenComments returns the comments of a file that the user wrote.
func writtenComments(file *ast.File) (comments []*ast.Comment) {
	for _, group := range file.Comments {
		comments = append(comments, group.List...)
	}
	return slices.DeleteFunc(comments, func(c *ast.Comment) bool { return strings.HasPrefix(c.Text, "/*line ") })
}

func leadingComments(file *ast.File, before token.Pos) (text string) {
	for _, c := range writtenComments(file) {
		if c.Pos() < before {
			text += c.Text + "\n"
		}
	}
	return text
}

func (e *exporter) declaration(step *step, file *ast.File) {
	comments := leadingComments(file, content(file).Pos())
	original, ok := content(file).(*ast.FuncDecl)
	if !ok {
		decl := *content(file).(*ast.GenDecl)
		decl.Doc = nil
		fmt.Fprintf(&e.decls, "\n%s%s\n\n", comments, e.text(step, file, &decl))
		return
	}
	decl, sym := *original, step.symbols[original.Name]
	signature := *decl.Type
	decl.Doc, decl.Type = nil, &signature
	if decl.Recv == nil && sym != nil && sym.receiver() != nil { // see attachMethods
		decl.Recv, signature.Params = &ast.FieldList{List: signature.Params.List[:1]}, &ast.FieldList{List: signature.Params.List[1:]}
	}
	switch {
	case sym == nil && decl.Name.Name == "init":
		fmt.Fprintf(&e.main, "func() %s()\n", e.text(step, file, decl.Body))
	case sym == nil || sym.versions == 1:
		fmt.Fprintf(&e.decls, "\n%s%s\n\n", comments, e.text(step, file, &decl))
	default:
		e.redefinition(step, file, &decl, sym)
	}
}

// redefinition writes one of several bodies of a function. main assigns each in its turn to a
// variable, which a method calls.
func (e *exporter) redefinition(step *step, file *ast.File, decl *ast.FuncDecl, sym *symbol) {
	signature, variable := sym.Type().(*types.Signature), e.names[sym]
	params := slices.Collect(signature.Params().Variables())
	literal := &ast.FuncLit{Type: &ast.FuncType{Func: decl.Pos(), Params: &ast.FieldList{List: decl.Type.Params.List}, Results: decl.Type.Results}, Body: decl.Body}
	if decl.Recv != nil {
		variable = e.names[e.symbolOf(sym.receiver())] + "_" + variable
		params = slices.Insert(params, 0, signature.Recv())
		literal.Type.Params.List = named(slices.Concat(decl.Recv.List, decl.Type.Params.List))
	}
	fmt.Fprintf(&e.main, "%s = %s\n", variable, e.text(step, file, literal))
	if e.declared[sym] {
		return
	}
	e.declared[sym] = true
	var args []string
	for i, p := range params {
		args = append(args, fmt.Sprint("arg", i))
		params[i] = types.NewParam(token.NoPos, nil, args[i], p.Type())
	}
	signatureOf := func(params []*types.Var) string {
		return e.typeText(types.NewSignatureType(nil, nil, nil, types.NewTuple(params...), signature.Results(), signature.Variadic()))
	}
	fmt.Fprintf(&e.decls, "var %s %s\n", variable, signatureOf(params))
	if decl.Recv != nil {
		call := variable + "(" + strings.Join(args, ", ") + map[bool]string{true: "..."}[signature.Variadic()] + ")"
		if signature.Results().Len() > 0 {
			call = "return " + call
		}
		fmt.Fprintf(&e.decls, "\nfunc (arg0 %s) %s%s { %s }\n\n",
			e.typeText(params[0].Type()), e.names[sym], strings.TrimPrefix(signatureOf(params[1:]), "func"), call)
	}
}

// finish returns the formatted program, once the type checker has accepted it.
func (e *exporter) finish() (string, error) {
	text := "package main\n\nimport (\n"
	for _, path := range slices.SortedFunc(maps.Keys(e.imports), func(a, b string) int { return strings.Count(a, ".") - strings.Count(b, ".") }) {
		if strings.Contains(path, ".") && !strings.Contains(text, ".") {
			text += "\n"
		}
		if !strings.HasSuffix(strings.TrimSuffix("/"+path, "/v2"), "/"+e.imports[path]) {
			text += e.imports[path]
		}
		text += fmt.Sprintf("%q\n", path)
	}
	text = strings.TrimSuffix(text+")\n\n", "import (\n)\n\n") + e.decls.String() + "\nfunc main() {\n" + e.main.String() + "}\n"
	file, err := parser.ParseFile(e.importer.Fset, "the program", text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	astutil.Apply(file, nil, func(c *astutil.Cursor) bool {
		if call, ok := c.Node().(*ast.CallExpr); ok && types.ExprString(call.Fun) == cell.Assignable {
			c.Replace(call.Args[1])
		}
		return true
	})
	_, errs := e.checkProgram(file)
	for _, err := range errs {
		if strings.Contains(err.Msg, "declared and not used") {
			markUsed(file, err.Pos)
		}
	}
	if _, errs := e.checkProgram(file); len(errs) > 0 {
		return "", errors.New(errs[0].Msg)
	}
	var b strings.Builder
	if err := format.Node(&b, e.importer.Fset, file); err != nil {
		return "", err
	}
	formatted, err := format.Source([]byte(b.String()))
	return string(formatted), err
}

// markUsed adds `_ = x` for the variable x that is declared at pos. Cells may leave one unused.
func markUsed(file *ast.File, pos token.Pos) {
	path, _ := astutil.PathEnclosingInterval(file, pos, pos+1)
	id, ok := path[0].(*ast.Ident)
	for i := 1; ok && i < len(path); i++ {
		var list *[]ast.Stmt
		switch node := path[i].(type) {
		case *ast.BlockStmt:
			list = &node.List
		case *ast.CaseClause:
			list = &node.Body
		case *ast.CommClause:
			list = &node.Body
		case *ast.IfStmt:
			list = &node.Body.List
		case *ast.ForStmt:
			list = &node.Body.List
		case *ast.RangeStmt:
			list = &node.Body.List
		case *ast.SwitchStmt:
			list = firstCase(node.Body)
		case *ast.TypeSwitchStmt:
			list = firstCase(node.Body)
		default:
			continue
		}
		use := &ast.AssignStmt{Lhs: []ast.Expr{ast.NewIdent("_")}, Tok: token.ASSIGN, Rhs: []ast.Expr{ast.NewIdent(id.Name)}}
		*list = slices.Insert(*list, 1+slices.IndexFunc(*list, func(s ast.Stmt) bool { return s == path[i-1] }), ast.Stmt(use))
		return
	}
}

func firstCase(block *ast.BlockStmt) *[]ast.Stmt {
	if len(block.List) == 0 {
		block.List = []ast.Stmt{&ast.CaseClause{}}
	}
	return &block.List[0].(*ast.CaseClause).Body
}

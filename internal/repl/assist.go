package repl

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
)

func inName(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// Complete returns what code[start:cursor] may become: names, fields, methods, commands or files.
// Offsets count bytes. It runs nothing.
func (s *Session) Complete(code string, cursor int) (start int, candidates []string) {
	before := code[:min(max(cursor, 0), len(code))]
	start = len(strings.TrimRightFunc(before, inName))
	name, rest, isCommand := cell.Command(before[strings.LastIndexByte(before, '\n')+1:])
	switch {
	case isCommand && rest == "" && name != "?":
		start--
		for _, c := range commands() {
			candidates = append(candidates, "%"+c.name)
		}
	case name == "load" || name == "save" || name == "export":
		start = len(before) - len(strings.TrimSpace(rest))
		candidates, _ = filepath.Glob(before[start:] + "*") // a bad pattern matches nothing
	case strings.HasSuffix(before[:start], "."):
		candidates = s.members(before[:start-1])
	default:
		candidates = slices.Concat(slices.Collect(maps.Keys(s.scope.objects)), slices.Collect(maps.Keys(s.scope.imports)),
			slices.Collect(maps.Keys(host.Paths())), types.Universe.Names())
		for tok := token.BREAK; tok <= token.VAR; tok++ {
			candidates = append(candidates, tok.String())
		}
		tokens, _ := cell.Scan(before[:start])
		for _, t := range tokens {
			if t.Token == token.IDENT && !strings.HasSuffix(before[:t.Start], ".") {
				candidates = append(candidates, before[t.Start:t.End])
			}
		}
	}
	candidates = slices.DeleteFunc(candidates, func(c string) bool { return !strings.HasPrefix(c, before[start:]) || c == "_" })
	slices.Sort(candidates)
	return start, slices.Compact(candidates)
}

// members returns the names that may follow the operand with which code ends, and a dot.
func (s *Session) members(code string) (names []string) {
	obj, t := s.resolve(code)
	if pkg, ok := obj.(*types.PkgName); ok {
		return slices.DeleteFunc(pkg.Imported().Scope().Names(), func(name string) bool { return !token.IsExported(name) })
	}
	if t == nil {
		return nil
	}
	seen := map[types.Type]bool{}
	var add func(t types.Type)
	add = func(t types.Type) {
		if pointer, ok := t.Underlying().(*types.Pointer); ok {
			t = pointer.Elem()
		}
		if seen[t] {
			return
		}
		seen[t] = true
		for _, receiver := range []types.Type{t, types.NewPointer(t)} {
			for sel := range types.NewMethodSet(receiver).Methods() {
				names = append(names, sel.Obj().Name())
			}
		}
		if fields, ok := t.Underlying().(*types.Struct); ok {
			for f := range fields.Fields() {
				if names = append(names, f.Name()); f.Embedded() {
					add(f.Type())
				}
			}
		}
	}
	add(t)
	return slices.DeleteFunc(names, func(name string) bool {
		member, _, _ := types.LookupFieldOrMethod(t, true, newPackage(), name)
		return member == nil
	})
}

// resolve returns the type of the operand with which code ends, and its object if it ends in a name.
// It closes the brackets that are open, so that it sees the parameters and variables around it.
func (s *Session) resolve(code string) (obj types.Object, t types.Type) {
	defer func() { _ = recover() }() // the code is unfinished, and nothing depends on the answer
	const mark = "_mark"
	if _, rest, ok := cell.Command(code); ok {
		code = rest
	}
	tokens, _ := cell.Scan(code)
	tokens = slices.DeleteFunc(tokens, func(t cell.Token) bool { return t.Start == t.End && t.Start == len(code) })
	closers, operand := "", len(code)
	for i, depth, inOperand := len(tokens)-1, tokens[len(tokens)-1].Depth, true; i >= 0; i-- {
		t := tokens[i]
		if t.Depth < depth {
			closers, depth = closers+(t.Token+token.RPAREN-token.LPAREN).String(), t.Depth
			inOperand = false
		}
		inOperand = inOperand && (t.Depth > depth || t.IsLiteral() && (operand == len(code) || !tokens[i+1].IsLiteral()) || strings.Contains(".()[]", t.String()))
		if inOperand {
			operand = t.Start
		}
	}
	for _, text := range []string{code + "." + mark + closers, code[operand:] + "." + mark} {
		file, err := s.parseLoosely(text)
		if err != nil {
			continue
		}
		source, _ := s.check(s.scope, []*ast.File{file})
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && selector.Sel.Name == mark {
				name, _ := selector.X.(*ast.Ident)
				if inner, ok := selector.X.(*ast.SelectorExpr); ok {
					name = inner.Sel
				}
				if obj, t = source.Info.Uses[name], source.Info.TypeOf(selector.X); obj == nil {
					obj = memberOf(selector.X, source.Info)
				}
			}
		}
		if obj != nil || t != nil {
			break
		}
	}
	return obj, t
}

// memberOf finds the member that Type.name means, also where Go would want (*Type).name.
func memberOf(e ast.Expr, info *types.Info) types.Object {
	if selector, ok := e.(*ast.SelectorExpr); ok && info.TypeOf(selector.X) != nil {
		member, _, _ := types.LookupFieldOrMethod(info.TypeOf(selector.X), true, newPackage(), selector.Sel.Name)
		return member
	}
	return nil
}

// parseLoosely returns a file for the last declaration of code, or else for all its statements.
func (s *Session) parseLoosely(code string) (*ast.File, error) {
	chunk := cell.Chunk{Source: cell.Source{Line: 1, Column: 1}}
	for _, c := range cell.Split(cell.Source{Line: 1, Column: 1, Text: code}) {
		if c.Kind == cell.PackageClause {
			continue
		} else if c.Kind == cell.Statement && chunk.Kind == cell.Statement {
			chunk.Text += c.Text
		} else {
			chunk = c
		}
	}
	file, err := chunk.Parse(s.importer.Fset)
	if err != nil {
		return nil, err
	}
	if decl, ok := content(file).(*ast.FuncDecl); ok && decl.Recv != nil {
		asFunction(decl)
	}
	return file, nil
}

// Inspect returns the signature and the comment of the name at the cursor, or of the function whose
// arguments the cursor is in. It is empty if there is none.
func (s *Session) Inspect(code string, cursor int) string {
	end := min(max(cursor, 0), len(code))
	for r, size := utf8.DecodeRuneInString(code[end:]); inName(r); r, size = utf8.DecodeRuneInString(code[end:]) {
		end += size
	}
	if text, err := s.describe(code[:end]); err == nil {
		return text
	}
	tokens, _ := cell.Scan(code[:end] + " x")
	for _, t := range slices.Backward(tokens) {
		if t.Token == token.LPAREN && t.Depth < tokens[len(tokens)-1].Depth {
			text, _ := s.describe(code[:t.Start])
			return text
		}
	}
	return ""
}

// ownerOf returns the name of the struct type that has a field.
func ownerOf(field *types.Var) string {
	scope := field.Pkg().Scope()
	for _, name := range scope.Names() {
		fields, ok := scope.Lookup(name).Type().Underlying().(*types.Struct)
		if _, isType := scope.Lookup(name).(*types.TypeName); ok && isType && slices.Contains(slices.Collect(fields.Fields()), field) {
			return name
		}
	}
	return ""
}

// describe documents the name with which code ends.
func (s *Session) describe(code string) (string, error) {
	obj, _ := s.resolve(code)
	if obj == nil {
		return "", fmt.Errorf("nothing is known of %s", strings.TrimSpace(code))
	}
	if pkg, ok := obj.(*types.PkgName); ok {
		path := pkg.Imported().Path()
		return fmt.Sprintf("package %s // import %q\n\n%s", pkg.Imported().Name(), path, s.packages.Doc(path, "")), nil
	}
	key := keyOf(obj)
	if field, ok := obj.(*types.Var); ok && field.IsField() {
		key = ownerOf(field) + "." + field.Name()
	}
	if d := s.scope.decls[key]; d != nil && isOwn(obj.Pkg()) {
		return strings.TrimSpace(d.Text) + "\n", nil
	}
	text := strings.NewReplacer("; hidden struct{}", "", "; hidden [0]func()", "", "hidden struct{}", "", "hidden [0]func()", "").
		Replace(types.ObjectString(obj, qualifier)) + "\n"
	if obj.Pkg() != nil && !isOwn(obj.Pkg()) {
		if doc := s.packages.Doc(obj.Pkg().Path(), key); key != "" && doc != "" {
			text += "\n" + doc
		}
	}
	if base := lower.BaseType(obj.Type()); base != nil && base.Obj() == obj && base.NumMethods() > 0 {
		text += "\nMethods:"
		for m := range base.Methods() {
			text += " " + m.Name()
		}
		text += "\n"
	}
	return text, nil
}

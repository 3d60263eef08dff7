package cell

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// Assignable is the function that gets the target of a rewritten assignment and the value for it,
// so that the session can object. It returns the value.
const Assignable = "_assignable"

// assignment returns the call that `target op= value` stands for, or nil. For a plain assignment op
// is no operator, and only a subscript of a tensor is rewritten.
//
//	w -= g        w.Assign(w.Sub(g))
//	x[0][i] = v   x.Assign(x.Put(x.Index(0).Put(v, i), 0))
func (r *rewriter) assignment(target ast.Expr, op token.Token, pos token.Pos, value ast.Expr) ast.Expr {
	root, path := ast.Unparen(target), [][]ast.Expr{}
	for {
		base, _, args := subscripted(root)
		if base == nil || !r.isTensor(base) {
			break
		}
		root, path = ast.Unparen(base), slices.Insert(path, 0, args)
	}
	method := methods[op][0]
	if !r.isTensor(root) || len(path) == 0 && method == "" {
		return nil
	}

	// The target is spelled several times, so what has an effect in it is evaluated beforehand.
	once := &ast.FuncLit{Type: &ast.FuncType{Func: pos, Params: &ast.FieldList{}}, Body: &ast.BlockStmt{Lbrace: pos, Rbrace: pos}}
	hoist := func(e *ast.Expr) {
		if hasEffect(*e) {
			name := fmt.Sprint("_operand", len(once.Body.List))
			define := &ast.AssignStmt{Lhs: []ast.Expr{&ast.Ident{NamePos: pos, Name: name}}, TokPos: pos, Tok: token.DEFINE, Rhs: []ast.Expr{*e}}
			once.Body.List, *e = append(once.Body.List, define), &ast.Ident{NamePos: pos, Name: name}
		}
	}
	hoist(&root)
	parts := []ast.Expr{root}
	for i, args := range path {
		for j := range args {
			if i < len(path)-1 || method != "" {
				hoist(&args[j])
			}
		}
		parts = append(parts, r.call(parts[i], pos, "Index", args...))
	}
	checked := func(value ast.Expr) ast.Expr {
		return &ast.CallExpr{Fun: &ast.Ident{NamePos: pos, Name: Assignable}, Lparen: pos, Args: []ast.Expr{root, value}, Rparen: pos}
	}
	if method != "" {
		value = checked(r.call(parts[len(path)], pos, method, value)) // before Put casts it
	}
	for i, args := range slices.Backward(path) {
		value = r.call(parts[i], pos, "Put", append([]ast.Expr{value}, args...)...)
	}
	if method == "" {
		value = checked(value)
	}
	assign := r.call(root, pos, "Assign", value)
	if len(once.Body.List) == 0 {
		return assign
	}
	once.Body.List = append(once.Body.List, &ast.ExprStmt{X: assign})
	return &ast.CallExpr{Fun: once, Lparen: pos, Rparen: pos}
}

var pure = []string{TensorImport + ".Slice", TensorImport + ".Ellipsis"}

func hasEffect(e ast.Expr) bool {
	for node := range ast.Preorder(e) {
		if call, ok := node.(*ast.CallExpr); ok && !slices.Contains(pure, types.ExprString(call.Fun)) {
			return true
		} else if unary, ok := node.(*ast.UnaryExpr); ok && unary.Op == token.ARROW {
			return true
		}
	}
	return false
}

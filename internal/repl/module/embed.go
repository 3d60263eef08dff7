package module

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"path"
	"reflect"
	"slices"
	"strings"
)

// directives yields the comments of a file that begin with a name such as "//go:embed", and the text after that.
func directives(file *ast.File, name string) iter.Seq2[*ast.Comment, string] {
	return func(yield func(*ast.Comment, string) bool) {
		for _, group := range file.Comments {
			for _, c := range group.List {
				if rest, ok := strings.CutPrefix(strings.TrimSpace(c.Text), name+" "); ok && !yield(c, strings.TrimSpace(rest)) {
					return
				}
			}
		}
	}
}

// embed fills the strings and byte slices that go:embed gives a file each.
func (r *reader) embed(p *Package, l *listing) error {
	for _, file := range p.Files {
		for c, pattern := range directives(file, "//go:embed") {
			pattern = strings.TrimPrefix(strings.Trim(pattern, "\"`"), "all:")
			at := slices.IndexFunc(l.EmbedFiles, func(name string) bool { matches, _ := path.Match(pattern, name); return matches })
			v := variableAfter(c.Pos(), file, p.Info)
			if at < 0 || v == nil || !types.ConvertibleTo(types.Typ[types.String], v.Type()) || types.IsInterface(v.Type()) {
				return fmt.Errorf("%s: go:embed needs one file that exists, and a string or a []byte", r.host.Fset.Position(c.Pos()))
			}
			variable := r.linker.Declare(v)
			variable.Set(reflect.ValueOf(p.files[l.path(l.EmbedFiles[at])]).Convert(variable.Type()))
		}
	}
	return nil
}

func variableAfter(pos token.Pos, file *ast.File, info *types.Info) types.Object {
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.ValueSpec); ok && spec.Pos() > pos {
			return info.Defs[spec.Names[0]]
		}
	}
	return nil
}

package module

import (
	"fmt"
	"go/ast"
	"go/types"
	"path"
	"reflect"
	"slices"
	"strings"
)

// embed fills the strings and byte slices that go:embed gives a file each.
func (r *reader) embed(p *Package, l *listing) error {
	for _, file := range p.Files {
		for _, decl := range file.Decls {
			group, ok := decl.(*ast.GenDecl)
			for i := 0; ok && i < len(group.Specs); i++ {
				spec, isValue := group.Specs[i].(*ast.ValueSpec)
				if !isValue {
					break
				}
				pattern := embedPattern(spec.Doc) + embedPattern(group.Doc)
				if pattern == "" {
					continue
				}
				at := slices.IndexFunc(l.EmbedFiles, func(name string) bool { matches, _ := path.Match(pattern, name); return matches })
				v := p.Info.Defs[spec.Names[0]]
				if at < 0 || !types.ConvertibleTo(types.Typ[types.String], v.Type()) || types.IsInterface(v.Type()) {
					return fmt.Errorf("%s: go:embed needs one file that exists, and a string or a []byte", r.host.Fset.Position(v.Pos()))
				}
				variable := r.linker.Declare(v)
				variable.Set(reflect.ValueOf(p.files[shown(l, l.EmbedFiles[at])]).Convert(variable.Type()))
			}
		}
	}
	return nil
}

func embedPattern(doc *ast.CommentGroup) (pattern string) {
	for i := 0; doc != nil && i < len(doc.List); i++ {
		if rest, ok := strings.CutPrefix(doc.List[i].Text, "//go:embed "); ok {
			pattern += strings.Trim(rest, " \t\"`")
		}
	}
	return pattern
}

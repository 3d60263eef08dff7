package repl

import (
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/host/comments"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
)

// declaration is a declaration of types, constants, a function or a method. When something that
// it uses is redefined, it is compiled again from its text.
type declaration struct {
	cell.Chunk
	keys  []string        // "Name" for what it declares, or "Type.Name" for a method
	uses  map[string]bool // keys
	stale bool            // it uses an earlier meaning of some name

	receiver        string
	isFunc, generic bool            // a method of a generic type is generic
	header          map[string]bool // the names in a function's receiver and signature
}

func keysOf(decl ast.Decl) (keys []string) {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		keys = []string{strings.TrimPrefix(comments.Receiver(decl)+"."+decl.Name.Name, ".")}
	case *ast.GenDecl:
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				keys = append(keys, spec.Name.Name)
			case *ast.ValueSpec:
				for _, id := range spec.Names {
					keys = append(keys, id.Name)
				}
			}
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "_" || key == "init" })
}

// keyOf returns the key of an object that a declaration or a statement may define, or nothing.
func keyOf(obj types.Object) string {
	if fn, ok := obj.(*types.Func); ok && fn.Signature().Recv() != nil {
		if base := lower.BaseType(fn.Signature().Recv().Type()); base != nil {
			return base.Obj().Name() + "." + fn.Name()
		}
	} else if isTopLevel(obj) {
		return obj.Name()
	}
	return ""
}

func newDeclaration(p part) *declaration {
	d := &declaration{Chunk: p.Chunk, keys: keysOf(content(p.file))}
	if fn, ok := content(p.file).(*ast.FuncDecl); ok {
		d.isFunc, d.receiver, d.header, d.generic = true, comments.Receiver(fn), mentions(fn.Type), fn.Type.TypeParams != nil
		if d.receiver != "" {
			d.generic = len(mentions(fn.Recv.List[0].Type)) > 1
			d.header[d.receiver] = true
		}
	}
	return d
}

// batch is a set of declarations that are compiled together.
type batch struct {
	*plan
	given   []*declaration
	broken  map[string]bool // the keys whose users must be compiled again
	skipped map[*declaration]bool
}

// declare compiles new declarations, with the earlier ones that they or the broken keys affect.
func (p *plan) declare(parts []part, broken map[string]bool) error {
	b := &batch{plan: p, skipped: map[*declaration]bool{}}
	step := p.newStep("")
	for _, part := range parts {
		step.text += part.Text
		b.given = append(b.given, newDeclaration(part))
	}
	for {
		b.broken = map[string]bool{}
		maps.Copy(b.broken, broken)
		decls := b.gather()
		errs, culprit := b.check(step, decls)
		if len(errs) == 0 {
			return b.finish(step, decls)
		}
		if culprit == nil {
			return joinErrors(errs)
		}
		b.skipped[culprit] = true
		step.notes = append(step.notes, fmt.Sprintf("%s is left as it was, since it no longer compiles: %v", strings.Join(culprit.keys, ", "), errs[0]))
	}
}

// old returns the declaration that d replaces, or nil.
func (b *batch) old(d *declaration) *declaration {
	if len(d.keys) == 0 {
		return nil
	}
	return b.scope.decls[d.keys[0]]
}

// gather returns what must be compiled. A type that is declared again in the same words stays the
// same type, so that the variables that have it keep working.
func (b *batch) gather() (decls []*declaration) {
	taken := map[string]bool{}
	for _, later := range b.rest {
		for _, key := range keysOf(content(later.file)) {
			taken[key] = later.Kind == cell.Declaration
		}
	}
	for _, d := range b.given {
		for _, key := range d.keys {
			taken[key] = true
		}
	}
	candidates := slices.Clone(b.given)
	for _, key := range slices.Sorted(maps.Keys(b.scope.decls)) {
		if d := b.scope.decls[key]; key == d.keys[0] && !b.skipped[d] &&
			!slices.ContainsFunc(d.keys, func(key string) bool { return taken[key] || b.scope.decls[key] != d }) {
			candidates = append(candidates, d)
		}
	}
	for count := -1; count < len(decls)+len(b.broken); {
		count = len(decls) + len(b.broken)
		for _, d := range candidates {
			if !slices.Contains(decls, d) && b.needs(d) {
				decls = append(decls, d)
			}
		}
		for _, d := range decls {
			b.noteBroken(d)
		}
	}
	return decls
}

func (b *batch) needs(d *declaration) bool {
	old := b.old(d)
	switch {
	case old != d && (old == nil || old.stale || d.isFunc && !d.generic || old.Code(false) != d.Code(false)):
		return true
	case !d.isFunc && slices.ContainsFunc(d.keys, func(key string) bool { return b.broken[key] }):
		return true
	}
	return intersect(b.broken, old.uses)
}

func (b *batch) noteBroken(d *declaration) {
	changesHeader := intersect(b.broken, d.header)
	if old := b.old(d); !d.isFunc || d.generic || changesHeader || old != d && (old == nil || old.Code(true) != d.Code(true)) {
		for _, key := range d.keys {
			b.broken[key] = true
		}
	}
	// Such a method cannot be added to a type that exists, so the type is declared again.
	if d.receiver != "" && (d.generic || changesHeader) && b.scope.decls[d.receiver] != nil {
		b.broken[d.receiver] = true
	}
}

// check type-checks decls for step. If an earlier declaration has the errors, it is the culprit.
func (b *batch) check(step *step, decls []*declaration) (errs []types.Error, culprit *declaration) {
	step.takeBack()
	var files []*ast.File
	for _, d := range decls {
		file, _ := d.Parse(b.importer.Fset) // it has parsed before
		files = append(files, file)
	}
	late, errs := b.attachMethods(step, files)
	if len(errs) == 0 {
		step.source, errs = b.Session.check(b.scope, files)
	}
	for i, file := range files {
		inFile := func(e types.Error) bool { return file.FileStart <= e.Pos && e.Pos <= file.FileEnd }
		if at := slices.IndexFunc(errs, inFile); at >= 0 && !slices.Contains(b.given, decls[i]) {
			return errs[at : at+1], decls[i]
		}
	}
	if len(errs) == 0 {
		step.methods = map[*types.Func]*types.Func{}
		for decl, method := range late {
			step.methods[step.source.Info.Defs[decl.Name].(*types.Func)] = method
		}
	}
	return errs, nil
}

// finish lowers the checked declarations and enters them into the step's scope.
func (b *batch) finish(step *step, decls []*declaration) (err error) {
	if step.code, err = b.linker.Compile(step.source, lower.Options{Redefinable: true, Methods: step.methods}); err != nil {
		return err
	}
	for key, d := range b.scope.decls {
		if key == d.keys[0] && !d.stale && intersect(b.broken, d.uses) {
			stale := *d
			stale.stale = true
			for _, key := range d.keys {
				if b.scope.decls[key] == d {
					b.scope.decls[key] = &stale
				}
			}
		}
	}
	for i, file := range step.source.Files {
		d := *decls[i]
		d.uses, d.stale = map[string]bool{}, false
		b.noteCaptured(file, step.source.Info)
		for node := range ast.Preorder(file) {
			id, _ := node.(*ast.Ident)
			switch obj := step.source.Info.Uses[id]; obj.(type) {
			case nil:
			case *types.PkgName:
				d.uses[obj.Name()] = true
			default:
				if isOwn(obj.Pkg()) {
					d.uses[keyOf(obj)] = true
				} else if isTopLevel(obj) {
					d.uses["."+obj.Pkg().Path()] = true // as scope names a dot import
				}
			}
		}
		for _, key := range d.keys {
			step.stales = step.stales || b.scope.decls[key] != nil
			b.scope.decls[key] = &d
			if d.receiver == "" {
				b.replace(step, step.source.Types.Scope().Lookup(key))
			}
		}
	}
	b.record(step, nil)
	b.noteClosures(step)
	return nil
}

func (b *batch) replace(step *step, obj types.Object) {
	old := b.scope.objects[obj.Name()]
	b.scope.define(obj)
	if old == nil {
		return
	}
	step.replaces, step.stales = append(step.replaces, old), true
	var holders []string
	for name, v := range b.scope.objects {
		if _, isVar := v.(*types.Var); isVar && lower.BaseType(v.Type()) != nil && lower.BaseType(v.Type()).Obj() == old &&
			!b.definesLater(name) {
			holders = append(holders, name)
		}
	}
	if slices.Sort(holders); holders != nil {
		step.notes = append(step.notes, fmt.Sprintf("the earlier type %s stays the type of %s", obj.Name(), strings.Join(holders, ", ")))
	}
}

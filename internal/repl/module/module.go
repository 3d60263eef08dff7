// Package module gives a session the packages that are not compiled into the command: those of the Go module
// around the working directory, and what they depend on.
//
// The go command says which files make a package. They are then checked and lowered as cells are, against the command's own
// packages. So there is one package tensor in the process, whichever version the module asks for.
package module

import (
	"context"
	"errors"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/host/comments"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
)

// A Loader loads packages for one linker. It is a types.Importer.
type Loader struct {
	host   *host.Importer
	linker *lower.Linker
	texts  map[string][]string // each version of the files that it has read, by the names that positions give them

	visible map[string]*Package // what each path stands for
	built   map[string]*Package // the latest of each, which serves again while its files stay the same
}

// NewLoader returns a Loader with no packages.
func NewLoader(importer *host.Importer, linker *lower.Linker) *Loader {
	return &Loader{host: importer, linker: linker, texts: map[string][]string{}, visible: map[string]*Package{}, built: map[string]*Package{}}
}

// A Package is one version of a package.
type Package struct {
	*host.Source
	files   map[string]string // by path
	imports []*Package
	code    *lower.Package
	state   state
}

// An Import is the packages that one import declaration has loaded.
type Import struct {
	Path     string   // of the one that it names, unless that is the command's
	Changed  []string // the paths that stood for other versions before
	packages map[string]*Package
	graph    map[string][]string // the imports of those, and of the command's packages below them
	undo     func()
}

// Load reads the package at a path and those that it imports, unless they are the command's. It runs none of their code.
func (l *Loader) Load(ctx context.Context, path string) (*Import, error) {
	before := l.visible
	loaded := &Import{undo: func() { l.visible = before }}
	if host.Has(path) {
		return loaded, nil
	}
	r := &reader{Loader: l, ctx: ctx, done: map[string]*Package{}}
	if err := r.root(path); err != nil {
		return nil, err
	}
	l.visible, loaded.Path, loaded.packages, loaded.graph = maps.Clone(before), path, r.done, map[string][]string{}
	for path, listed := range r.listings {
		loaded.graph[path] = listed.Imports
	}
	for _, path := range slices.Sorted(maps.Keys(r.done)) {
		if l.visible[path] = r.done[path]; before[path] != nil && before[path] != r.done[path] {
			loaded.Changed = append(loaded.Changed, path)
		}
	}
	return loaded, nil
}

// Undo takes an import back.
func (i *Import) Undo() { i.undo() }

// Import returns one of the command's packages, or one that has been loaded.
func (l *Loader) Import(path string) (*types.Package, error) {
	if host.Has(path) {
		return l.host.Import(path)
	} else if p := l.visible[path]; p != nil {
		return p.Types, nil
	}
	return nil, errors.New("it has not been imported")
}

// Text returns the file that a position lies in. Of one that has changed, that is the latest version in which the position fits.
func (l *Loader) Text(pos token.Position) string {
	for _, text := range slices.Backward(l.texts[pos.Filename]) {
		if before := text[:min(pos.Offset, len(text))]; strings.Count(before, "\n") == pos.Line-1 && pos.Offset-strings.LastIndexByte(before, '\n') == pos.Column {
			return text
		}
	}
	return ""
}

// Doc returns a comment of a package, as [host.Doc] does.
func (l *Loader) Doc(path, key string) string {
	p := l.visible[path]
	if p == nil {
		return host.Doc(path, key)
	}
	for _, file := range p.Files {
		if doc := comments.Index(file)[key]; doc != "" {
			return doc
		}
	}
	return ""
}

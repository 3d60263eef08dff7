package module

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"go/version"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
	"github.com/tinyrepl/tinyrepl/internal/repl/module/assembly"
	"golang.org/x/mod/module"
)

// A reader loads one package with all that it imports.
type reader struct {
	*Loader
	ctx      context.Context
	listings map[string]*listing
	done     map[string]*Package // nil while its imports are read
}

// A SourceError has the mistakes in a package's files.
type SourceError struct {
	Path   string
	Errors []types.Error
}

func (e *SourceError) Error() string { return e.Path + " does not compile" }

func (r *reader) root(path string) (err error) {
	if strings.HasPrefix(path, ".") || filepath.IsAbs(path) {
		return notFound(r.ctx, path, "an import names a package, and not a folder")
	} else if err := module.CheckImportPath(path); err != nil {
		return err
	}
	if path == "unsafe" {
		return errors.New("not supported in a cell: put the code in a package of your module, or use `go run`")
	}
	if r.listings, err = list(r.ctx, path); err != nil {
		return err
	}
	switch l := r.listings[path]; {
	case l == nil:
		return errors.New("it is a pattern, and not a package")
	case l.Error != nil && l.Dir == "":
		return notFound(r.ctx, path, l.Error.Err)
	case l.Name == "main":
		return errors.New("it is a program: move what cells need to a package, or run its file with %load")
	case slices.Contains(strings.Split(path, "/"), "internal") && (l.Module == nil || !l.Module.Main):
		return errors.New("it is internal to another module")
	}
	_, err = r.load(path)
	return err
}

// load returns the package at a path that is not the command's.
func (r *reader) load(path string) (*Package, error) {
	if p, seen := r.done[path]; seen && p == nil {
		return nil, errors.New("the imports form a cycle")
	} else if seen {
		return p, nil
	}
	r.done[path] = nil
	l := r.listings[path]
	if err := cmp.Or(r.ctx.Err(), obstacle(path, l)); err != nil {
		return nil, err
	}
	files, err := readFiles(l)
	if err != nil {
		return nil, err
	}
	p := r.built[path]
	if p == nil || p.state == unfinished || !maps.Equal(p.files, files) || slices.ContainsFunc(p.imports, r.hasChanged) {
		if p, err = r.build(l, files); err != nil {
			return nil, err
		}
	}
	r.done[path], r.built[path] = p, p
	return p, nil
}

func (r *reader) hasChanged(p *Package) bool {
	now, err := r.load(p.Types.Path())
	if err != nil {
		delete(r.done, p.Types.Path()) // so that the error comes again
	}
	return now != p
}

// readFiles returns the text of a package's files, by path.
func readFiles(l *listing) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range slices.Concat(l.GoFiles, l.SFiles, l.EmbedFiles) {
		text, err := os.ReadFile(l.path(name))
		if err != nil {
			return nil, err
		}
		files[l.path(name)] = string(text)
	}
	return files, nil
}

// shown returns the name of a file in messages, which is short if the file is near.
func shown(path string) string {
	here, _ := os.Getwd() // without it, no path is local
	if relative, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

// build checks and lowers a package. If its assembly cannot run here, it takes the plain Go that the package has in its place.
func (r *reader) build(l *listing, files map[string]string) (*Package, error) {
	code, whole := r.assemble(l)
	p := &Package{files: files}
	if !whole {
		plain, err := listPlain(r.ctx, l.ImportPath)
		if err != nil {
			return nil, err
		}
		if other := plain[l.ImportPath]; other.Error == nil && len(other.SFiles) < len(l.SFiles) {
			if files, err = readFiles(other); err != nil {
				return nil, err
			}
			maps.Copy(plain, r.listings)
			l, r.listings = other, plain
		}
	}
	if err := r.check(p, l, files); err != nil {
		return nil, err
	}
	options := lower.Options{Redefinable: true, Imported: true, Routines: map[types.Object]lower.Routine{}}
	for name, routine := range code {
		options.Routines[p.Types.Scope().Lookup(name)] = routine
	}
	var err error
	if p.code, err = r.linker.Compile(p.Source, options); err != nil {
		mistake, _ := errors.AsType[types.Error](err) // it has no other errors
		return nil, &SourceError{l.ImportPath, []types.Error{mistake}}
	}
	p.code.Install()
	return p, r.embed(p, l)
}

// assemble returns the functions of a package's assembly that can run, and whether all can.
func (r *reader) assemble(l *listing) (code map[string]lower.Routine, whole bool) {
	if len(l.SFiles) == 0 || l.Standard || !assembly.Runs {
		return nil, len(l.SFiles) == 0
	}
	_, printed, err := goCommand(r.ctx, "build", "-asmflags="+l.ImportPath+"=-S", "--", l.ImportPath)
	if err != nil {
		return nil, false
	}
	return assembly.Load(string(printed))
}

func (r *reader) check(p *Package, l *listing, files map[string]string) error {
	p.Source = &host.Source{Info: host.NewInfo()}
	mistakes := &SourceError{Path: l.ImportPath}
	imported := map[string]*types.Package{"unsafe": types.Unsafe}
	for _, name := range l.GoFiles {
		name, text := shown(l.path(name)), files[l.path(name)]
		r.texts[name] = append(r.texts[name], text)
		file, err := parser.ParseFile(r.host.Fset, name, text, parser.ParseComments|parser.SkipObjectResolution)
		if syntax, ok := errors.AsType[scanner.ErrorList](err); ok {
			pos := file.FileStart + token.Pos(syntax[0].Pos.Offset)
			mistakes.Errors = append(mistakes.Errors, types.Error{Fset: r.host.Fset, Pos: pos, Msg: "syntax error: " + syntax[0].Msg})
			return mistakes
		}
		p.Files = append(p.Files, file)
		for _, spec := range file.Imports {
			if path, _ := strconv.Unquote(spec.Path.Value); path == "embed" && spec.Name.String() == "_" {
				imported[path] = types.NewPackage(path, path)
				imported[path].MarkComplete()
			} else if imported[path] == nil || path == "embed" {
				if imported[path], err = r.importFor(p, cmp.Or(l.ImportMap[path], path)); err != nil {
					return fmt.Errorf("it imports %s: %w", path, err)
				}
			}
		}
	}
	config := types.Config{
		Importer: host.ImporterFunc(func(path string) (*types.Package, error) { return imported[path], nil }),
		Sizes:    types.SizesFor("gc", runtime.GOARCH),
		Error: func(err error) {
			if mistake, _ := errors.AsType[types.Error](err); mistake.Msg != "missing function body" {
				mistakes.Errors = append(mistakes.Errors, mistake)
			}
		},
	}
	if l.Module != nil {
		config.GoVersion = "go" + cmp.Or(l.Module.GoVersion, "1.16")
	}
	p.Types, _ = config.Check(l.ImportPath, r.host.Fset, p.Files, p.Info) // mistakes has them all
	if len(mistakes.Errors) > 0 && usesCgo(l) {
		return errCgo
	} else if len(mistakes.Errors) > 0 {
		return mistakes
	} else if l.Error != nil {
		return errors.New(l.Error.Err)
	}
	r.honourSeed(p.Info)
	return r.misread(p.Source)
}

// honourSeed lets math/rand.Seed have its effect if a package calls it and go.mod asks for a Go in which it had one.
func (r *reader) honourSeed(info *types.Info) {
	for _, obj := range info.Uses {
		if fn, ok := obj.(*types.Func); ok && fn.Name() == "Seed" && fn.FullName() == "math/rand.Seed" {
			if _, v := mainModule(r.ctx); v != "" && version.Compare(v, "go1.24") < 0 {
				_ = os.Setenv("GODEBUG", "randseednop=0,"+os.Getenv("GODEBUG")) // the name and the value are valid
			}
			return
		}
	}
}

func (r *reader) importFor(p *Package, path string) (*types.Package, error) {
	if host.Has(path) {
		return r.host.Import(path)
	}
	other, err := r.load(path)
	if err != nil {
		return nil, err
	}
	p.imports = append(p.imports, other)
	return other.Types, nil
}

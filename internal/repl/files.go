package repl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
	"github.com/tinyrepl/tinyrepl/internal/repl/module"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// File is a Go program, a file of cells or a Jupyter notebook.
type File struct {
	Name string
	Text string
	Args []string // for the script
	Keep bool     // a program leaves its names, and the variables of its main, in the session
}

// RunFile runs a file until its first error. It prints values, like all else, to stdout.
func (s *Session) RunFile(ctx context.Context, f File, stdout, stderr io.Writer) error {
	restore, err := redirect(stdout, stderr)
	if err != nil {
		return err
	}
	defer restore()
	defer display.Settle()
	defer func(args []string, flags *flag.FlagSet) { os.Args, flag.CommandLine = args, flags }(os.Args, flag.CommandLine)
	os.Args, flag.CommandLine = append([]string{f.Name}, f.Args...), flag.NewFlagSet(f.Name, flag.ExitOnError)
	flag.CommandLine.Usage = func() { flag.Usage() }

	defer func(outer *rt.Defers) { s.fileDefers = outer }(s.fileDefers)
	s.fileDefers = nil

	source := s.remember(f.Name, f.Text)
	if filepath.Ext(f.Name) == ".ipynb" {
		return s.runNotebook(ctx, source)
	}
	if _, err := parser.ParseFile(token.NewFileSet(), "", source.Text, parser.PackageClauseOnly); err == nil {
		return s.explain(s.runProgram(ctx, source, f.Keep), token.NoPos)
	}
	return s.runCells(ctx, source)
}

// runCells runs a file of cells. A cell ends after each statement, so each shows its value, but
// what it defers waits for the end of the file.
func (s *Session) runCells(ctx context.Context, source cell.Source) (err error) {
	defers := new(rt.Defers)
	s.fileDefers = defers
	defer func() {
		if _, exited := ExitCode(err); !exited {
			err = cmp.Or(err, s.explain(defers.Finish(ctx, s.life), token.NoPos))
		}
	}()
	start, end := 0, 0
	for _, run := range cell.Lines(source) {
		end += len(run.Text)
		if end < len(source.Text) && !slices.ContainsFunc(cell.Split(run), func(c cell.Chunk) bool { return c.Kind == cell.Statement }) {
			continue
		}
		result, err := s.runCell(ctx, source.Slice(start, end))
		if err != nil {
			return err
		}
		result.print()
		start = end
	}
	return nil
}

func (s *Session) runNotebook(ctx context.Context, source cell.Source) error {
	var notebook struct {
		Cells []struct {
			Type   string          `json:"cell_type"`
			Source json.RawMessage // a string, or a list of lines
		}
	}
	if err := json.Unmarshal([]byte(source.Text), &notebook); err != nil || notebook.Cells == nil {
		return errors.Join(fmt.Errorf("%s is not a Jupyter notebook of version 4", source.Name), err)
	}
	for i, c := range notebook.Cells {
		name, lines := fmt.Sprintf("%s, cell %d", source.Name, i+1), []string{""}
		if c.Type != "code" {
			continue
		}
		if json.Unmarshal(c.Source, &lines[0]) != nil && json.Unmarshal(c.Source, &lines) != nil {
			return fmt.Errorf("%s: its source is not text", name)
		}
		result, err := s.runCell(ctx, s.remember(name, strings.Join(lines, "")))
		display.Settle()
		if err != nil {
			return err
		}
		result.print()
	}
	return nil
}

// checkProgram type-checks a file of plain Go. Its scope also holds the extra objects.
func (s *Session) checkProgram(file *ast.File, extra ...types.Object) (source *host.Source, errs []types.Error) {
	source = &host.Source{Types: newPackage(), Files: []*ast.File{file}, Info: host.NewInfo()}
	for _, obj := range extra {
		source.Types.Scope().Insert(obj)
	}
	config := types.Config{Importer: s.packages, Error: func(err error) { errs = append(errs, typeError(err)) }}
	_ = types.NewChecker(&config, s.importer.Fset, source.Types, source.Info).Files(source.Files) // errs has them all
	return source, errs
}

func (s *Session) runProgram(ctx context.Context, text cell.Source, keep bool) error {
	file, err := parser.ParseFile(s.importer.Fset, text.Name, strings.Repeat("\n", text.Line-1)+text.Text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	step := &step{text: fmt.Sprintf("%%load %s\n", text.Name), program: text.Name}
	defer step.takeBack() // unless it has become part of the session
	if err := s.loadImports(ctx, file, step); err != nil {
		return err
	}
	source, errs := s.checkProgram(file)
	main := slices.IndexFunc(file.Decls, func(d ast.Decl) bool { return slices.Equal(keysOf(d), []string{"main"}) })
	if _, ok := source.Types.Scope().Lookup("main").(*types.Func); !ok && file.Name.Name == "main" {
		errs = append(errs, types.Error{Fset: s.importer.Fset, Pos: file.Name.Pos(), Msg: "function main is undeclared in the main package"})
	} else if file.Name.Name != "main" {
		errs = []types.Error{{Fset: s.importer.Fset, Pos: file.Name.Pos(), Msg: "package " + file.Name.Name + " is not a main package"}}
	}
	if errs = slices.Concat(errs, s.missingBodies(file), s.refuseDirectives(file)); len(errs) > 0 {
		return joinErrors(errs)
	}
	var locals []*ast.Ident
	if keep {
		locals = exposeLocals(file.Decls[main].(*ast.FuncDecl).Body)
		source, _ = s.checkProgram(file, yield)
	}
	code, err := s.linker.Compile(source, lower.Options{Redefinable: keep})
	if err != nil {
		return err
	}
	code.Install()
	*s.yielded = nil
	var initialised atomic.Bool
	err = rt.Run(ctx, s.life, func() {
		module.Initialise(step.imports)
		initialised.Store(true)
		code.Run(true)
	})
	if !initialised.Load() {
		return step.failedImport(s.explain(err, token.NoPos))
	} else if keep {
		s.adopt(step, source, locals[:len(slices.Concat(*s.yielded...))])
	}
	return err
}

// refuseDirectives finds the comments that would give a compiled program more than its text says.
func (s *Session) refuseDirectives(file *ast.File) (errs []types.Error) {
	for _, group := range file.Comments {
		for _, c := range group.List {
			if strings.HasPrefix(c.Text, "//go:embed ") {
				errs = append(errs, types.Error{Fset: s.importer.Fset, Pos: c.Pos(), Msg: "go:embed is not supported"})
			}
		}
	}
	return errs
}

// exposeLocals makes the body of main yield the variables that it declares, and returns them.
func exposeLocals(block *ast.BlockStmt) (locals []*ast.Ident) {
	var list []ast.Stmt
	for _, statement := range block.List {
		list = append(list, statement)
		if names := variablesOf(statement); len(names) > 0 {
			list, locals = append(list, yieldAddresses(statement.End(), names)), append(locals, names...)
		}
	}
	block.List = list
	return locals
}

// adopt gives the session the names of a program that has run, and the variables of its main.
func (s *Session) adopt(step *step, source *host.Source, locals []*ast.Ident) {
	step.scope = s.scope.clone()
	step.scope.addImports(source.Files[0], s.packages)
	for _, name := range source.Types.Scope().Names() {
		if obj := source.Types.Scope().Lookup(name); obj != yield {
			step.scope.define(obj)
			delete(step.scope.decls, name)
		}
	}
	for _, id := range locals {
		s.defineVariable(step, source.Info.ObjectOf(id))
	}
	s.noteCaptured(source.Files[0], source.Info)
	s.commit(step)
}

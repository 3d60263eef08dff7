// Package repl runs cells and Go programs.
//
// A cell goes through package cell, which makes plain Go of it, the type checker, and package
// lower, which prepares it to run. All of a cell is compiled before any of it runs. Each of its
// statements, and each run of declarations, is a step: a small package that sees what the steps
// before it defined.
package repl

import (
	"context"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"io"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/profile"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
	"github.com/tinyrepl/tinyrepl/internal/repl/module"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// Session holds what cells have defined. Its methods must not be called at the same time, and since
// scripts share the process's standard streams, nor must those of two sessions.
type Session struct {
	importer     *host.Importer
	sources      map[string]string // the text of each cell and file, by name
	written      map[string]string // the text of each file that a command wrote, by path
	cells, loads int
	profiled     *profile.Profile // by the last %profile
	fileDefers   *rt.Defers       // of the file of cells that is running
	*state
}

// state is what %reset throws away.
type state struct {
	linker   *lower.Linker
	packages *module.Loader
	scope    scope
	captured map[types.Object]bool // the variables that some function reads
	history  []*step               // that ran to their end
	yielded  *[][]any              // the arguments of the running step's calls of yield
	guard    *types.Func           // see assignable
	symbols  map[any][]*symbol
	life     context.Context
	end      context.CancelFunc
}

// New returns an empty session.
func New() *Session {
	s := &Session{importer: host.NewImporter(), sources: map[string]string{}, written: map[string]string{}}
	s.reset()
	return s
}

func (s *Session) reset() {
	s.state = &state{linker: lower.NewLinker(s.importer), scope: newScope(), symbols: map[any][]*symbol{}, captured: map[types.Object]bool{}, yielded: new([][]any)}
	s.packages = module.NewLoader(s.importer, s.linker)
	s.life, s.end = context.WithCancel(context.Background())
	yielded := s.yielded
	s.linker.Provide(yield, func(values ...any) { *yielded = append(*yielded, values) })
}

// Close stops the goroutines that cells have left running.
func (s *Session) Close() { s.end() }

// Result is the value of a cell's last expression. It is empty if there is none to show.
type Result struct {
	Values []any
	Text   string
}

// ErrInterrupted is the error of a cell whose context ended.
var ErrInterrupted = rt.ErrInterrupted

// IsComplete reports whether code can run, as against needs more lines.
func IsComplete(code string) bool {
	runs := cell.Lines(cell.Source{Text: code})
	return len(runs) == 0 || cell.IsComplete(runs[len(runs)-1].Text)
}

// NextCell returns the number by which errors will name the next cell.
func (s *Session) NextCell() int { return s.cells + 1 }

// Run runs a cell, which stops when ctx ends. While it runs, what the process prints goes to stdout
// and stderr. The text of the error is ready to be shown.
func (s *Session) Run(ctx context.Context, code string, stdout, stderr io.Writer) (Result, error) {
	if !cell.IsBlank(code) {
		s.cells++
	}
	return s.RunAs(ctx, fmt.Sprint("cell ", s.cells), code, stdout, stderr)
}

// RunAs is Run for a caller that names the cells itself, each differently.
func (s *Session) RunAs(ctx context.Context, name, code string, stdout, stderr io.Writer) (Result, error) {
	restore, err := redirect(stdout, stderr)
	if err != nil {
		return Result{}, err
	}
	defer restore()
	defer display.Settle()
	if cell.IsBlank(code) {
		return Result{}, nil
	}
	return s.runCell(ctx, s.remember(name, code))
}

// Evaluate returns the value of one expression, which is no part of what %save and %export write.
func (s *Session) Evaluate(ctx context.Context, expression string, stdout, stderr io.Writer) (Result, error) {
	const name = "expression"
	if !isExpression(s.remember(name, expression)) {
		return Result{}, fmt.Errorf("%q is not an expression", expression)
	}
	defer func(steps int) { s.history = s.history[:steps] }(len(s.history))
	return s.RunAs(ctx, name, expression, stdout, stderr)
}

func isExpression(source cell.Source) bool {
	chunks := cell.Split(source)
	if len(chunks) != 1 || chunks[0].Kind != cell.Statement {
		return false
	}
	file, err := chunks[0].Parse(token.NewFileSet())
	if err != nil || len(body(file).List) != 1 {
		return false
	}
	_, is := body(file).List[0].(*ast.ExprStmt)
	return is
}

// Show runs a cell, and prints its value or its error.
func (s *Session) Show(ctx context.Context, code string, stdout, stderr io.Writer) error {
	result, err := s.Run(ctx, code, stdout, stderr)
	if err != nil {
		fmt.Fprintln(stderr, err)
	} else if result.Values != nil {
		fmt.Fprintln(stdout, result.Text)
	}
	return err
}

// remember keeps a text, so that errors can quote it.
func (s *Session) remember(name, text string) cell.Source {
	s.sources[name] = strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
	return cell.Source{Name: name, Line: 1, Column: 1, Text: s.sources[name]}
}

// runCell runs the commands of a cell and the code between them.
func (s *Session) runCell(ctx context.Context, source cell.Source) (result Result, err error) {
	for !cell.IsBlank(source.Text) && err == nil {
		result.print()
		runs, end := cell.Lines(source), 0
		for _, run := range runs {
			if _, _, isCommand := cell.Command(run.Text); isCommand {
				break
			}
			end += len(run.Text)
		}
		if end > 0 {
			result, err = s.runCode(ctx, source.Slice(0, end), observer{})
		} else {
			if end = len(runs[0].Text); slices.Contains([]string{"%time", "%profile"}, strings.TrimSpace(runs[0].Text)) { // it takes the rest of the cell
				end = len(source.Text)
			}
			result, err = s.runCommand(ctx, source.Slice(0, end))
		}
		source = source.Slice(end, len(source.Text))
	}
	return result, err
}

func (r Result) print() {
	if r.Values != nil {
		fmt.Println(r.Text)
	}
}

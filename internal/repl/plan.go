package repl

import (
	"context"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"os"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
	"github.com/tinyrepl/tinyrepl/internal/repl/module"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// step is a compiled part of a cell.
type step struct {
	text    string // what the user wrote for it
	pos     token.Pos
	scope   scope        // after it
	source  *host.Source // nil for imports
	code    *lower.Package
	imports []*module.Import
	methods map[*types.Func]*types.Func // see lower.Options
	undo    []func()                    // takes back what compiling it did to earlier types
	notes   []string                    // for the user, once it has run
	stales  bool                        // it may change what a captured function does

	defines  []types.Object // the variables that a statement declares
	replaces []types.Object // what loses its name
	shown    *types.Tuple   // the types of the values of an expression
	quiet    bool           // of those, only an error is shown

	symbols map[*ast.Ident]*symbol // for %export
	program string                 // the file that it came from, if it is a whole program
}

func (s *step) takeBack() {
	for _, undo := range slices.Backward(s.undo) {
		undo()
	}
	s.undo = nil
}

// part is a chunk with its syntax.
type part struct {
	cell.Chunk
	file      *ast.File
	postponed bool
}

// plan is a cell that is being compiled.
type plan struct {
	*Session
	scope  scope // after the steps so far
	rest   []part
	steps  []*step
	defers *rt.Defers
	observer
}

// observer lets a command watch the code that it was given run.
type observer struct {
	start func()             // is called when the code has been compiled
	see   func(values []any) // gets the values and the new variables of each statement
	quiet bool               // no value is shown
}

// runCode compiles code and runs it.
func (s *Session) runCode(ctx context.Context, source cell.Source, o observer) (Result, error) {
	if chunks := cell.Split(source); len(chunks) > 1 && chunks[0].Kind == cell.PackageClause &&
		slices.ContainsFunc(chunks, func(c cell.Chunk) bool { return c.Code(true) == "func main ( )" }) { // a whole program was pasted
		return Result{}, s.explain(s.runProgram(ctx, source, true), token.NoPos)
	}
	p := &plan{Session: s, scope: s.scope, defers: new(rt.Defers), observer: o}
	defer func() {
		for _, step := range slices.Backward(p.steps) { // those that did not run
			step.takeBack()
		}
	}()
	if err := p.compile(ctx, source); err != nil {
		return Result{}, s.explain(err, token.NoPos)
	}
	if o.start != nil {
		o.start()
	}
	return p.run(ctx)
}

func (p *plan) compile(ctx context.Context, source cell.Source) (err error) {
	defer func() {
		if r := recover(); r != nil { // a fault of the type checker must not end the session
			err = fmt.Errorf("%s: this code is not supported: %v", source.Name, r)
		}
	}()
	for _, chunk := range cell.Split(source) {
		file, err := chunk.Parse(p.importer.Fset)
		if err != nil {
			return err
		}
		if chunk.Kind != cell.PackageClause {
			p.rest = append(p.rest, p.ungroup(part{Chunk: chunk, file: file})...)
		}
	}
	for len(p.rest) > 0 && err == nil {
		if next := p.rest[0]; next.Kind == cell.Import {
			p.rest = p.rest[1:]
			err = p.importPart(ctx, next)
		} else if parts := p.takeDeclarations(); len(parts) > 0 {
			err = p.declareInTime(parts)
		} else {
			p.rest = p.rest[1:]
			err = p.statement(next)
		}
	}
	return err
}

// ungroup makes a part of each line of `var ( ... )`. A variable becomes the session's when its
// statement ends, and only then may a pointer or a function literal hold on to it.
func (p *plan) ungroup(whole part) (parts []part) {
	lines := whole.Ungroup()
	if len(lines) < 2 {
		return []part{whole}
	}
	for i, text := range lines {
		line := whole
		if i > 0 {
			line.file, _ = whole.Parse(p.importer.Fset) // as it did before
			line.file.Comments = nil
		}
		group := body(line.file).List[0].(*ast.DeclStmt).Decl.(*ast.GenDecl)
		line.Text, group.Specs = text, group.Specs[i:i+1]
		parts = append(parts, line)
	}
	return parts
}

func (p *plan) newStep(text string) *step {
	p.scope = p.scope.clone()
	p.steps = append(p.steps, &step{text: text, scope: p.scope})
	return p.steps[len(p.steps)-1]
}

// run runs the steps. Each one that ends becomes part of the session.
func (p *plan) run(ctx context.Context) (Result, error) {
	// The steps run on a goroutine that an interrupt may leave behind, so this one commits them.
	ran, committed, returned := make(chan Result), make(chan struct{}), make(chan struct{})
	defer close(returned)
	outcome, steps, state := make(chan error, 1), p.steps, p.state
	var result Result
	go func() {
		outcome <- rt.Run(ctx, p.life, func() {
			p.defers.Protect(func() {
				for _, step := range steps {
					value := state.execute(step, p.observer)
					rt.Poll()
					select {
					case ran <- value:
						<-committed
					case <-returned:
						return
					}
				}
			})
		})
	}()
	for {
		select {
		case result = <-ran:
			p.commit(p.steps[0])
			p.steps = p.steps[1:]
			committed <- struct{}{}
		case err := <-outcome:
			if err == nil {
				return result, nil
			} else if len(p.steps) == 0 {
				return Result{}, p.explain(err, token.NoPos)
			}
			if p.steps[0].stales {
				handle.DropCaptures()
			}
			return Result{}, p.steps[0].failedImport(p.explain(err, p.steps[0].pos))
		}
	}
}

func (s *Session) commit(step *step) {
	s.bind(step)
	s.scope, s.history = step.scope, append(s.history, step)
	for _, obj := range step.replaces {
		s.linker.Forget(obj)
	}
	if step.stales {
		handle.DropCaptures()
	}
	for _, note := range step.notes {
		fmt.Fprintln(os.Stderr, "note:", note)
	}
	step.scope, step.code, step.undo = scope{}, nil, nil // the history must not keep values alive
}

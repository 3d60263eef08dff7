package repl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	plans "github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/safefile"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// command is a line that starts with %.
type command struct {
	name, args, summary string // args is in brackets if it may be left out
	run                 func(s *Session, ctx context.Context, args cell.Source) (Result, error)
}

func commands() []command {
	return []command{
		{"help", "", "show this list", plain((*Session).help)},
		{"who", "", "list what is defined, with the shapes and sizes of tensors", (*Session).who},
		{"time", "CODE", "run code, compute its tensors, and say how long that took", (*Session).time},
		{"profile", "CODE", "run code, and list its kernels with their times, speeds and lines", (*Session).profile},
		{"graph", "[FILE]", "draw the slowest plan of the last profile, or write it as SVG", plain((*Session).graph)},
		{"timeline", "FILE", "write the last profile as a Chrome trace", plain((*Session).timeline)},
		{"kernels", "CODE", "show the kernels that would compute an expression's tensors", (*Session).kernels},
		{"device", "[NAME]", "show or set the default device", (*Session).device},
		{"load", "FILE", "run a file of cells, a notebook or a Go program, and keep its names", (*Session).load},
		{"save", "FILE", "write the cells so far, for %load or tinyrepl run", plain((*Session).save)},
		{"export", "[FILE]", "write the cells so far as a plain Go program", plain((*Session).export)},
		{"reset", "", "forget everything, and stop the goroutines that cells started", plain((*Session).forget)},
	}
}

// plain adapts a command that runs no code.
func plain(run func(s *Session, args string) error) func(*Session, context.Context, cell.Source) (Result, error) {
	return func(s *Session, _ context.Context, args cell.Source) (Result, error) {
		return Result{}, run(s, argument(args.Text))
	}
}

// argument returns the name or the path that follows a command.
func argument(text string) string {
	text = strings.Trim(strings.TrimSpace(text), `"`)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(text, "~/") {
		return filepath.Join(home, text[2:])
	}
	return text
}

func (s *Session) runCommand(ctx context.Context, line cell.Source) (Result, error) {
	name, rest, _ := cell.Command(line.Text)
	if rest = strings.TrimRight(rest, " \t\n"); name == "?" && rest == "" {
		return Result{}, s.help("")
	} else if name == "?" {
		text, err := s.describe(rest)
		fmt.Print(text)
		return Result{}, err
	}
	for _, c := range commands() {
		if c.name != name {
			continue
		}
		if !strings.HasPrefix(c.args, "[") && (rest == "") != (c.args == "") {
			return Result{}, errors.New(strings.TrimSpace("usage: %" + c.name + " " + c.args))
		}
		start := strings.Index(line.Text, name) + len(name)
		return c.run(s, ctx, line.Slice(start, start+len(rest)))
	}
	return Result{}, fmt.Errorf("there is no command %%%s; %%help lists them", name)
}

func table() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0) }

func (s *Session) help(string) error {
	fmt.Println("A cell is Go: statements and declarations. The last expression shows its value.")
	fmt.Println("Packages need no import, and tensors take operators and subscripts: a*b + 1, x[1:3, :], w -= lr*g.")
	w := table()
	fmt.Fprintln(w, "\n?NAME\tshow the signature and the comment of a package, type, function or method")
	for _, c := range commands() {
		fmt.Fprintf(w, "%%%s %s\t%s\n", c.name, c.args, c.summary)
	}
	return w.Flush()
}

func (s *Session) who(ctx context.Context, _ cell.Source) (Result, error) {
	values := map[string]reflect.Value{}
	for name, obj := range s.scope.objects {
		if _, ok := obj.(*types.Var); ok {
			values[name] = s.linker.Declare(obj)
		}
	}
	w, objects := table(), s.scope.objects
	err := rt.Run(ctx, s.life, func() { // looking inside a value may take long, or panic
		for _, name := range slices.Sorted(maps.Keys(objects)) {
			kind, what, size := typeString(objects[name].Type()), "", ""
			switch obj := objects[name].(type) {
			case *types.TypeName:
				kind = "type"
			case *types.Const:
				what = obj.Val().String()
			case *types.Var:
				if what, size = describeTensors(values[name].Interface()); what == "" {
					what = summary(values[name])
				}
			}
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", name, kind, what, size)
		}
		w.Flush()
	})
	return Result{}, err
}

// summary returns a small value, or the length of a large one.
func summary(v reflect.Value) string {
	switch kind := v.Kind(); {
	case kind <= reflect.Complex128:
		return fmt.Sprint(v)
	case kind == reflect.String && v.Len() <= 40:
		return fmt.Sprintf("%q", v)
	case kind == reflect.String, kind == reflect.Slice, kind == reflect.Map:
		return fmt.Sprint("len ", v.Len())
	}
	return ""
}

func (s *Session) time(ctx context.Context, code cell.Source) (Result, error) {
	var start time.Time
	result, err := s.runCode(ctx, code, observer{
		start: func() { start = time.Now() },
		see:   func(values []any) { handle.Realize(nodesIn(values)...) },
	})
	if err == nil {
		fmt.Println("time:", time.Since(start).Round(time.Microsecond))
	}
	return result, err
}

func (s *Session) kernels(ctx context.Context, code cell.Source) (Result, error) {
	var text string
	_, err := s.runCode(ctx, code, observer{quiet: true, see: func(values []any) { text += plans.Describe(nodesIn(values)...) }})
	if err == nil {
		fmt.Print(cmp.Or(text, "no kernels: there is no tensor that is not computed yet\n"))
	}
	return Result{}, err
}

func (s *Session) device(ctx context.Context, args cell.Source) (Result, error) {
	outcome := make(chan error, 1)
	if err := rt.Run(ctx, s.life, func() { outcome <- showOrSetDevice(argument(args.Text)) }); err != nil { // connecting to another machine may take long
		return Result{}, err
	}
	return Result{}, <-outcome
}

func showOrSetDevice(name string) error {
	if name != "" {
		if err := device.SetDefault(name); err != nil {
			return err
		}
		handle.DropCaptures()
	}
	return tensor.Try(func() { fmt.Println(device.Default()) }) // TINY_DEVICE may name one that is absent
}

// maxLoads bounds the files that are being loaded at once, since one may load itself.
const maxLoads = 32

func (s *Session) load(ctx context.Context, args cell.Source) (Result, error) {
	path := argument(args.Text)
	text, err := os.ReadFile(path)
	if err != nil {
		return Result{}, err
	}
	if s.loads >= maxLoads {
		return Result{}, fmt.Errorf("%s loads itself", path)
	}
	s.loads++
	defer func() { s.loads-- }()
	return Result{}, s.RunFile(ctx, File{Name: path, Text: string(text), Keep: true}, os.Stdout, os.Stderr)
}

func (s *Session) save(path string) error {
	var text strings.Builder
	for _, step := range s.history {
		if step.program != "" {
			if _, err := os.Stat(step.program); err != nil {
				return fmt.Errorf("saving a session that has run a program which is not a file, %s, is not supported", step.program)
			}
		}
		if code := strings.Trim(step.text, " \t\n"); code != "" {
			text.WriteString(code + "\n")
		}
	}
	s.noteDefers()
	return s.write(path, text.String())
}

// noteDefers warns of what changes when the cells so far become one file.
func (s *Session) noteDefers() {
	if slices.ContainsFunc(s.history, func(step *step) bool {
		return step.pos.IsValid() && firstOutsideFuncs[*ast.DeferStmt](body(step.source.Files[0])).IsValid()
	}) {
		fmt.Fprintln(os.Stderr, "note: a defer that ran at the end of its cell will wait for the end of the file")
	}
}

// write writes a file, but not over one that this session did not write, or that has changed since.
func (s *Session) write(path, text string) error {
	if _, err := os.Lstat(path); err == nil {
		written, ours := s.written[path]
		if !ours {
			return fmt.Errorf("%s exists; remove it, or choose another name", path)
		}
		if now, err := os.ReadFile(path); err != nil || string(now) != written {
			return fmt.Errorf("%s has changed since it was written; remove it, or choose another name", path)
		}
	}
	if err := safefile.WriteFile(path, []byte(text)); err != nil {
		return err
	}
	s.written[path] = text
	fmt.Println("wrote", path)
	return nil
}

func (s *Session) forget(string) error {
	s.end()
	s.reset()
	handle.DropCaptures()
	return nil
}

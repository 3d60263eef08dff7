package terminal

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"
	"sync"

	"github.com/reeflective/readline"
	"github.com/reeflective/readline/inputrc"
	"github.com/tinyrepl/tinyrepl/internal/repl"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"golang.org/x/term"
)

const indent = "    "

// To fit a menu on the screen, the line editor asks the terminal where the cursor is. It hangs if
// there is no answer, and loses keys that arrive with one. So it may ask only while a menu is open,
// and only once the terminal has answered a harmless query.
const (
	probe        = "cursor-position-probe"
	statusQuery  = "\x1b[5n"
	statusAnswer = `\M-[0n`
)

// editor reads cells from a terminal.
type editor struct {
	*readline.Shell
	session *repl.Session
	typed   *history
	asked   sync.Once
	answers bool
	row     int // the line of the cell on which the cursor was last drawn
}

func newEditor(session *repl.Session) *editor {
	e := &editor{Shell: readline.NewShell(inputrc.WithApp("tinyrepl")), session: session, typed: openHistory()}
	for name, value := range map[string]bool{
		"enable-bracketed-paste":       true,
		"menu-complete-display-prefix": true,
		"convert-meta":                 false, // these three let text that is not ASCII through
		"input-meta":                   true,
		"output-meta":                  true,
	} {
		_ = e.Config.Set(name, value) // it never fails
	}
	e.Prompt.Primary(func() string { // the first thing that each drawing calls
		_ = e.Config.Set(probe, e.answers && e.Keymap.Local() != "")
		return paint(green, plainPrompt(session, true))
	})
	e.AcceptMultiline = func(line []rune) bool { return repl.IsComplete(string(line)) }
	e.SyntaxHighlighter = func(line []rune) string {
		e.asked.Do(func() { fmt.Print(statusQuery) }) // by now the terminal does not echo the answer
		e.makeRoom(string(line))
		return highlight(string(line))
	}
	e.Completer = e.complete
	e.bindKeys()
	e.History.Add("history", e.typed)
	return e
}

func (e *editor) run() error {
	for {
		e.row = 0
		code, err := e.Readline()
		switch {
		case errors.Is(err, readline.ErrInterrupt):
			continue
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		e.typed.add(code)
		ctx, stop := Interrupts()
		result, err := e.session.Run(ctx, code, os.Stdout, os.Stderr)
		stop()
		endLine()
		if err != nil {
			fmt.Fprintln(os.Stderr, paint(red, err.Error()))
		} else if result.Values != nil {
			fmt.Println(result.Text)
		}
	}
}

func size() (width, height int) {
	width, height, _ = term.GetSize(int(os.Stdout.Fd())) // Run has seen it work
	return max(width, 1), max(height, 2)
}

// endLine moves to a new line unless the cursor is at the start of one, which the prompt would
// overwrite. A line's worth of spaces wraps only if something stands before it.
func endLine() {
	width, _ := size()
	fmt.Print(strings.Repeat(" ", width), "\r\x1b[K")
}

// makeRoom scrolls until there is a free row below a cell that is about to be drawn. The line
// editor needs one, and cannot tell where the screen ends without asking the terminal.
func (e *editor) makeRoom(code string) {
	width, height := size()
	rows, margin := 0, len(plainPrompt(e.session, true))
	for line := range strings.SplitSeq(code, "\n") {
		rows += 1 + (margin+len(line)+len(indent)*strings.Count(line, "\t"))/width
	}
	below := min(max(rows-e.row, 1), height-1)
	fmt.Printf("%s\x1b[%dA", strings.Repeat("\x1bD", below), below)
	e.row = max(e.Cursor().LinePos(), 0)
}

func (e *editor) complete(line []rune, cursor int) readline.Completions {
	before := string(line[:cursor])
	start, names := e.session.Complete(string(line), len(before))
	prefix := ""
	if start == len(before) && start > 0 { // to the line editor, an empty prefix means all back to a space
		start--
		prefix = before[start:]
	}
	var candidates []readline.Completion
	for _, name := range names {
		candidates = append(candidates, readline.Completion{Value: prefix + name, Display: name})
	}
	completions := readline.CompleteRaw(candidates)
	completions.PREFIX = before[start:]
	return completions
}

func (e *editor) beforeCursor() string { return string((*e.Line())[:e.Cursor().Pos()]) }

// indentLine replaces the blanks before the cursor by one indent for each open bracket but the
// last closing ones. It does nothing unless the line holds only blanks so far.
func (e *editor) indentLine(closing int) {
	before := e.beforeCursor()
	code := strings.TrimRight(before, " \t")
	tokens, _ := cell.Scan(code + "x")
	if !strings.HasSuffix(code, "\n") || len(tokens) == 0 || tokens[len(tokens)-1].Start < len(code) { // inside a raw string
		return
	}
	start := e.Cursor().Pos() - (len(before) - len(code))
	e.Line().Cut(start, e.Cursor().Pos())
	e.Cursor().Set(start)
	e.Cursor().InsertAt([]rune(strings.Repeat(indent, max(tokens[len(tokens)-1].Depth-closing, 0)))...)
}

func (e *editor) bindKeys() {
	builtin := maps.Clone(e.Keymap.Commands())
	e.Keymap.Register(map[string]func(){
		"indent-or-complete": func() {
			if before := e.beforeCursor(); before == "" || strings.TrimRight(before, " \t\n") != before {
				e.Cursor().InsertAt([]rune(indent)...)
			} else {
				builtin["complete"]()
			}
		},
		"run-or-indent": func() {
			length := e.Line().Len()
			if builtin["accept-line"](); e.Line().Len() == length+1 {
				e.indentLine(0)
			}
		},
		"note-answer": func() { e.answers = true },
		"new-line": func() {
			e.Cursor().InsertAt('\n')
			e.indentLine(0)
		},
		"self-insert": func() { // the built-in one moves the cursor too far after a wide character
			after := e.Line().Len() - e.Cursor().Pos()
			builtin["self-insert"]()
			e.Cursor().Set(e.Line().Len() - after)
		},
		"close-brace": func() {
			e.indentLine(1)
			builtin["self-insert"]()
		},
	})
	for keys, command := range map[string]string{
		"\t": "indent-or-complete", "\r": "run-or-indent", string(inputrc.Enmeta('\r')): "new-line", "}": "close-brace", statusAnswer: "note-answer",
		`\M-[A`: "up-line-or-history", `\M-OA`: "up-line-or-history", `\M-[B`: "down-line-or-history", `\M-OB`: "down-line-or-history",
	} {
		_ = e.Config.Bind("emacs", inputrc.Unescape(keys), command, false) // it never fails
	}
}

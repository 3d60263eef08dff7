// Package terminal connects a session to the process's standard streams: through a line editor
// if they are a terminal, and without prompts if the input is piped.
package terminal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl"
	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"golang.org/x/term"
)

// Interrupts returns a context that Ctrl-C ends.
func Interrupts() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt)
}

// Run runs the cells of the standard input until it ends. It reports false if the input was piped
// and one of its cells failed.
func Run(session *repl.Session) (ok bool, err error) {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return runLines(session, false)
	}
	// A Ctrl-C between two cells must not end the process.
	late := make(chan os.Signal, 1)
	signal.Notify(late, os.Interrupt)
	defer signal.Stop(late)

	fmt.Fprintln(os.Stderr, "tinyrepl: Go with tensors. %help lists the commands; Ctrl-D leaves.")
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err != nil || width == 0 || os.Getenv("TERM") == "dumb" {
		_, err := runLines(session, true)
		return true, err
	}
	return true, newEditor(session).run()
}

// runLines runs cells as their lines arrive, and reports whether each ran to its end. If they are
// typed, it prompts for the lines and keeps the cells in the history.
func runLines(session *repl.Session, typed bool) (ok bool, err error) {
	reader, code, ok := bufio.NewReader(os.Stdin), "", true
	keep := func(string) {}
	if typed {
		keep = openHistory().add
	}
	for err == nil {
		if typed {
			fmt.Fprint(os.Stderr, plainPrompt(session, code == ""))
		}
		var line string
		line, err = reader.ReadString('\n')
		if code += line; err != nil || cell.IsComplete(code) {
			keep(code)
			ctx, stop := Interrupts()
			status, _ := repl.ExitCode(session.Show(ctx, code, os.Stdout, os.Stderr))
			stop()
			code, ok = "", ok && status == 0
		}
	}
	if errors.Is(err, io.EOF) {
		return ok, nil
	}
	return false, err
}

func plainPrompt(session *repl.Session, first bool) string {
	prompt := fmt.Sprintf("[%d]> ", session.NextCell())
	if !first {
		return strings.Repeat(".", len(prompt)-1) + " "
	}
	return prompt
}

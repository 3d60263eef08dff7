package repl

import (
	"cmp"
	"errors"
	"fmt"
	"go/scanner"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
)

// maxErrors bounds the compile errors that are shown, as it does for the Go compiler.
const maxErrors = 10

// explained is an error with the text that the user reads.
type explained struct {
	text string
	error
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.error }

// explain gives err its positions and quotes the line. statement is the one that was running, if any.
func (s *Session) explain(err error, statement token.Pos) error {
	switch e := err.(type) { //nolint:errorlint // these come unwrapped
	case *rt.PanicError:
		return explained{s.explainPanic(e, s.importer.Fset.Position(statement)), err}
	case scanner.ErrorList: // after the first, the parser's errors are mostly echoes
		return explained{fmt.Sprintf("%s: syntax error: %s", e[0].Pos, s.report(e[0].Msg, e[0].Pos)), err}
	case types.Error:
		return s.explain(errors.Join(e), statement)
	case interface{ Unwrap() []error }:
		var groups [][]types.Error // an error, and the notes that follow it
		for _, err := range e.Unwrap() {
			if e := typeError(err); strings.HasPrefix(e.Msg, "\t") && groups != nil {
				groups[len(groups)-1] = append(groups[len(groups)-1], e)
			} else {
				groups = append(groups, []types.Error{e})
			}
		}
		slices.SortStableFunc(groups, func(a, b []types.Error) int { return cmp.Compare(a[0].Pos, b[0].Pos) })
		var lines []string
		for _, e := range slices.Concat(groups[:min(len(groups), maxErrors)]...) {
			pos := e.Fset.Position(e.Pos)
			lines = append(lines, fmt.Sprintf("%s: %s", pos, s.report(e.Msg, pos)))
		}
		return explained{strings.Join(slices.Compact(lines), "\n"), err}
	}
	return err
}

func (s *Session) explainPanic(p *rt.PanicError, statement token.Position) string {
	text := p.Error()
	if _, isMisuse := p.Value.(*graph.Error); isMisuse {
		text = fmt.Sprint(p.Value)
	}
	sites := slices.Clone(p.Sites)
	if statement.IsValid() && !slices.ContainsFunc(sites, func(site token.Position) bool {
		return site.Filename == statement.Filename && site.Line >= statement.Line
	}) {
		sites = append(sites, statement)
	}
	sites = slices.CompactFunc(sites, func(a, b token.Position) bool { return a.Filename == b.Filename && a.Line == b.Line })
	for i, site := range sites {
		if i == 0 {
			text = fmt.Sprintf("%s: %s%s", site, text, s.quote(site))
		} else {
			text += fmt.Sprintf("\ncalled from %s", site)
		}
	}
	return text
}

// report returns the message of a compile error, its line, and a hint if there is one.
func (s *Session) report(message string, pos token.Position) string {
	text := message + s.quote(pos)
	return text + hintFor(text)
}

// quote returns the line at pos and a mark under its column, each after a line break.
func (s *Session) quote(pos token.Position) string {
	lines := strings.Split(cmp.Or(s.sources[pos.Filename], s.packages.Text(pos)), "\n")
	if pos.Line < 1 || pos.Line > len(lines) || pos.Column < 1 || pos.Column > len(lines[pos.Line-1])+1 || len(lines[pos.Line-1]) > 160 {
		return ""
	}
	line := lines[pos.Line-1]
	before := strings.TrimLeft(line[:pos.Column-1], " \t")
	return fmt.Sprintf("\n    %s\n    %*s^", strings.ReplaceAll(strings.TrimSpace(line), "\t", " "), len([]rune(before)), "")
}

// ExitCode returns the status with which a process reports the error of a cell or a program.
// exited is true if the code asked for it through os.Exit, which leaves nothing to show.
func ExitCode(err error) (code int, exited bool) {
	if exit, ok := errors.AsType[*rt.ExitError](err); ok {
		return exit.Code, true
	}
	switch {
	case err == nil:
		return 0, false
	case errors.Is(err, ErrInterrupted):
		return 130, false
	}
	return 1, false
}

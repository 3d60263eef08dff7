package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/internal/builtin"
	"github.com/tinyrepl/tinyrepl/internal/repl"
	"github.com/tinyrepl/tinyrepl/internal/repl/terminal"
	_ "github.com/tinyrepl/tinyrepl/models/scripts" // fills builtin
)

func run(args []string) error {
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	stay := flags.Bool("i", false, "")
	if err := parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		for _, script := range builtin.Scripts() {
			fmt.Fprintf(w, "%s\t%s\n", script.Name, script.Summary)
		}
		return w.Flush()
	}
	text, err := source(flags.Arg(0))
	if err != nil {
		return err
	}
	session, file := repl.New(), repl.File{Name: flags.Arg(0), Text: text, Args: flags.Args()[1:], Keep: *stay}
	if !*stay { // Ctrl-C is the script's, as it would be a compiled program's
		return session.RunFile(context.Background(), file, os.Stdout, os.Stderr)
	}
	ctx, stop := terminal.Interrupts()
	err = session.RunFile(ctx, file, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return interact(session)
}

// source returns the text of a file, or else of the built-in script of that name. A binary file,
// such as `go build` makes of that script, does not hide it.
func source(name string) (string, error) {
	text, err := os.ReadFile(name)
	if bytes.IndexByte(text, 0) >= 0 {
		err = fmt.Errorf("%s is a binary file, not Go source or a notebook", name)
	}
	if err == nil {
		return string(text), nil
	}
	for _, script := range builtin.Scripts() {
		if script.Name == name {
			return script.Source, nil
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is neither a file nor a built-in script; `tinyrepl run` lists those", name)
	}
	return "", err
}

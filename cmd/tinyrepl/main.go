// Tinyrepl is a REPL for deep learning in Go. Run `tinyrepl help` for its commands.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/accel/ranks"
	"github.com/tinyrepl/tinyrepl/internal/repl"
	"github.com/tinyrepl/tinyrepl/internal/repl/terminal"
)

// command is a word that may follow "tinyrepl".
type command struct {
	name, args, summary string
	run                 func(args []string) error
}

func commands() []command {
	return []command{
		{"run", "[-i] FILE|NAME [ARG...]", "run a Go program, a file of cells, a notebook or a built-in script; -i stays in the REPL", run},
		{"kernel", "install [--prefix DIR]", "register the Jupyter kernel", kernel},
		{"devices", "[--check [DEVICE...]]", "list each back end's devices, or what it lacks; --check tests them against the CPU", devices},
		{"lend", "", "serve a device to another machine; the device remote:HOST runs this through ssh", lend},
		{"inspect", "FILE", "list the names, dtypes, shapes and metadata of a checkpoint", inspect},
		{"convert", "IN OUT.safetensors", "write any checkpoint as safetensors; quantised tensors become float32", convert},
		{"version", "", "say which build this is", version},
	}
}

// status is an error that has been shown already, and only sets the exit status.
type status int

func (s status) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() {
	err := dispatch(os.Args[1:])
	if code, ok := errors.AsType[status](err); ok {
		os.Exit(int(code))
	}
	code, exited := repl.ExitCode(err)
	if code == 0 { // a launcher takes it for a failure if a script has left its world open
		err = ranks.Leave()
		code, exited = repl.ExitCode(err)
	}
	if err != nil && !exited {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func usage(out *os.File) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "Usage:\n  tinyrepl\tstart the REPL, or run the cells of piped input\n  tinyrepl -e CODE\trun one cell")
	for _, c := range commands() {
		fmt.Fprintf(w, "  tinyrepl %s %s\t%s\n", c.name, c.args, c.summary)
	}
	w.Flush()
}

// parse parses the flags of a command, and shows the usage if asked or mistaken.
func parse(flags *flag.FlagSet, args []string) error {
	flags.Usage = func() {}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		usage(os.Stdout)
		return status(0)
	case err != nil:
		usage(os.Stderr)
		return status(2)
	}
	return nil
}

func dispatch(args []string) error {
	flags := flag.NewFlagSet("tinyrepl", flag.ContinueOnError)
	var cells []string
	flags.Func("e", "", func(code string) error {
		cells = append(cells, code)
		return nil
	})
	askedVersion := flags.Bool("version", false, "")
	if err := parse(flags, args); err != nil {
		return err
	}
	switch {
	case *askedVersion:
		return version(flags.Args())
	case flags.NArg() == 0 && cells == nil:
		return interact(repl.New())
	case flags.NArg() == 0:
		return evaluate(cells)
	case flags.Arg(0) == "help":
		usage(os.Stdout)
		return nil
	}
	for _, c := range commands() {
		if c.name == flags.Arg(0) && cells == nil {
			return c.run(flags.Args()[1:])
		}
	}
	fmt.Fprintf(os.Stderr, "tinyrepl: unexpected argument %q\n", flags.Arg(0))
	usage(os.Stderr)
	return status(2)
}

func evaluate(cells []string) error {
	ctx, stop := terminal.Interrupts()
	defer stop()
	session := repl.New()
	for _, code := range cells {
		result, err := session.Run(ctx, code, os.Stdout, os.Stderr)
		if err != nil {
			return err
		}
		if result.Values != nil {
			fmt.Println(result.Text)
		}
	}
	return nil
}

func interact(session *repl.Session) error {
	ok, err := terminal.Run(session)
	if err == nil && !ok {
		return status(1)
	}
	return err
}

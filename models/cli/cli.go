// Package cli is what the scripts that run a model have in common: their inputs are the arguments, or else
// the lines of standard input, and they can print a line of JSON for each.
//
//	cli.Parse("label [flags] [TEXT...]")
//	for texts := range cli.Texts(32) {
//		labels, err := model.Label(context.Background(), texts...)
//		cli.Check(err)
//		for _, l := range labels {
//			cli.PrintJSON(l)
//		}
//	}
//
// Its functions end the program with a message if they fail.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/tinyrepl/tinyrepl/internal/builtin"
)

// Parse is flag.Parse with a line of usage. It refuses a flag that comes after a text or a file, which would be taken for one.
func Parse(usage string) {
	log.SetFlags(0)
	flag.Usage = func() {
		fmt.Fprintln(flag.CommandLine.Output(), "usage:", usage)
		flag.PrintDefaults()
	}
	flag.CommandLine.Init(flag.CommandLine.Name(), flag.ContinueOnError)
	if err := flag.CommandLine.Parse(os.Args[1:]); errors.Is(err, flag.ErrHelp) {
		builtin.Exit(0)
	} else if err != nil {
		builtin.Exit(2)
	}
	if before := os.Args[:len(os.Args)-flag.NArg()]; before[len(before)-1] == "--" {
		return
	}
	for _, arg := range flag.Args() {
		if name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); strings.HasPrefix(arg, "-") && flag.Lookup(name) != nil {
			Misuse("put " + arg + " before the other arguments")
		}
	}
}

// Misuse prints what is wrong with the arguments, and the usage, and exits with status 2.
func Misuse(problem string) {
	log.Print(problem)
	flag.Usage()
	builtin.Exit(2)
}

// Check prints an error, if there is one, and exits with status 1.
func Check(err error) {
	if err != nil {
		log.Print(err)
		builtin.Exit(1)
	}
}

// Texts yields the arguments, or else the lines of standard input, up to so many at a time. It does not wait long to fill a batch,
// so a line that is typed gets its answer. An empty line is a text, which keeps the answers in step with the lines, unless no text follows.
func Texts(most int) iter.Seq[[]string] {
	if flag.NArg() > 0 {
		return slices.Chunk(flag.Args(), most)
	}
	return func(yield func([]string) bool) {
		for batch, err := range batches(os.Stdin, most) {
			if Check(err); !yield(batch) {
				return
			}
		}
	}
}

// Files yields the arguments, or else the lines of standard input that are not empty.
func Files() iter.Seq[string] {
	return func(yield func(string) bool) {
		for batch := range Texts(1) {
			if (flag.NArg() > 0 || !isBlank(batch[0])) && !yield(batch[0]) {
				return
			}
		}
	}
}

// PrintJSON prints a value as one line of JSON.
func PrintJSON(value any) {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	Check(out.Encode(value))
}

// UntilInterrupted returns a context that ends at Ctrl-C or SIGTERM. A second one ends the program at once.
func UntilInterrupted() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx
}

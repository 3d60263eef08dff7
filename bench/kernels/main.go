// Kernels records the kernels that a set of models compile to, and compares them across a change to the compiler.
// It runs no kernel, so any machine gives the same listings for every target.
//
//	go run ./bench/kernels -o before
//	go run ./bench/kernels -against before
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// caseVariable makes the program print the listing of one case, such as "mlp-train.avx2", and do nothing else.
// Each case has a process of its own, since what the engine compiles depends on what it has seen before.
const caseVariable = "KERNELS_CASE"

func main() {
	to := flag.String("o", "", "the `folder` to write the listings to")
	against := flag.String("against", "", "a `folder` of earlier listings to compare with")
	only := flag.String("only", "", "a `regexp` for the cases to keep, which are named MODEL.TARGET")
	flag.Parse()
	var err error
	switch name := os.Getenv(caseVariable); {
	case name != "":
		err = list(os.Stdout, name)
	case *to == "" && *against == "" || flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	default:
		err = run(os.Stdout, *to, *against, *only)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kernels:", err)
		os.Exit(1)
	}
}

func run(report io.Writer, to, against, only string) error {
	names, err := cases(only)
	if err != nil {
		return err
	}
	before := make([]string, len(names))
	if against != "" {
		for i, name := range names {
			text, err := os.ReadFile(fileOf(against, name))
			if err != nil {
				return fmt.Errorf("%w; record it with -o before the change, or leave it out with -only", err)
			}
			before[i] = string(text)
		}
	}
	now, err := listAll(names)
	if err != nil {
		return err
	}
	if to != "" {
		if err := save(to, names, now); err != nil {
			return err
		}
	}
	if against == "" {
		fmt.Fprintf(report, "recorded %d cases in %s\n", len(names), to)
		return nil
	}
	changed := 0
	for i, name := range names {
		if before[i] != now[i] {
			fmt.Fprintf(report, "%s: %s\n", name, difference(before[i], now[i]))
			changed++
		}
	}
	if changed > 0 {
		return fmt.Errorf("%d of %d cases differ; for all the differences, record with -o FOLDER and run diff -ru %s FOLDER", changed, len(names), against)
	}
	fmt.Fprintf(report, "all %d cases are the same\n", len(names))
	return nil
}

// cases returns the names that match a regexp.
func cases(only string) (names []string, _ error) {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	for _, model := range slices.Sorted(maps.Keys(models)) {
		for _, target := range slices.Sorted(maps.Keys(targets)) {
			if name := model + "." + target; wanted.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	if names == nil {
		return nil, fmt.Errorf("no case matches %q; the models are %v, and the targets %v", only, slices.Sorted(maps.Keys(models)), slices.Sorted(maps.Keys(targets)))
	}
	return names, nil
}

// listAll returns the listing of each case. Its processes get none of the TINY_ settings, which could change the kernels.
func listAll(names []string) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, "TINY_") })
	listings, failures := make([]string, len(names)), make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		group.Go(func() error {
			var out, complaint bytes.Buffer
			child := exec.Command(self)
			child.Env, child.Stdout, child.Stderr = slices.Concat(env, []string{caseVariable + "=" + name}), &out, &complaint
			if err := child.Run(); err != nil {
				failures[i] = fmt.Errorf("%s: %w\n%.3000s", name, err, &complaint)
			}
			listings[i] = out.String()
			return nil
		})
	}
	return listings, errors.Join(group.Wait(), errors.Join(failures...))
}

func fileOf(folder, name string) string { return filepath.Join(folder, name+".txt") }

func save(folder string, names, listings []string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	for i, name := range names {
		if err := os.WriteFile(fileOf(folder, name), []byte(listings[i]), 0o666); err != nil {
			return err
		}
	}
	return nil
}

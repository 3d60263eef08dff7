package main

import (
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
)

// loops compares the interpreter with CPython on plain loops.
func loops() error {
	command := filepath.Join(scratch, "tinyrepl.exe")
	if err := run("go", "build", "-o", command, "./cmd/tinyrepl"); err != nil {
		return err
	}
	sides := [][]string{{command, "run", "bench/loops/main.go"}, {*python, "bench/peers/loops.py"}}
	var names []string
	results, times := map[string]string{}, []map[string][]float64{{}, {}}
	for range *rounds {
		for i, side := range sides {
			output, err := exec.Command(side[0], side[1:]...).Output()
			if err != nil {
				return fmt.Errorf("%s: %w", strings.Join(side, " "), err)
			}
			for line := range strings.Lines(string(output)) {
				var name, result string
				var ms float64
				if _, err := fmt.Sscan(line, &name, &result, &ms); err != nil {
					return fmt.Errorf("%q: %w", line, err)
				}
				if results[name] == "" {
					names, results[name] = append(names, name), result
				} else if results[name] != result {
					return fmt.Errorf("%s gives both %s and %s", name, results[name], result)
				}
				times[i][name] = append(times[i][name], ms)
			}
		}
	}
	header(fmt.Sprintf("Milliseconds: the median of %d turns.", *rounds), "Loop", "`tinyrepl run`", "CPython", "Our speed")
	logs := 0.0
	for _, name := range names {
		ours, theirs := median(times[0][name]), median(times[1][name])
		logs += math.Log(theirs / ours)
		row(name, figure(ours), figure(theirs), fmt.Sprintf("%.2f×", theirs/ours))
	}
	fmt.Printf("\nThe results agree. The geometric mean is %.2f×.\n", math.Exp(logs/float64(len(names))))
	return nil
}

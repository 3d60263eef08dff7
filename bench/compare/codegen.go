package main

import "fmt"

// codegen compares the CPU's own machine code with C.
func codegen() error {
	var f field
	defer func() { f.stop() }()
	for _, env := range [][]string{{"TINY_CODEGEN=native"}, {"TINY_CODEGEN=c", "CC=gcc"}, {"TINY_CODEGEN=c", "CC=clang"}} {
		s, err := start("tinyrepl", setting{seconds: *seconds, env: env})
		if err != nil {
			return err
		}
		f = append(f, s)
	}
	header(fmt.Sprintf("Milliseconds a call: the median of %d turns of %.3g s. In brackets, the time over the faster C's.\n", *rounds, *seconds)+
		"The start is how many more milliseconds it takes to build the model and make the first three calls than to make three later ones.",
		"Workload", "`native`", "`c` by gcc", "`c` by clang", "Start of `native`")
	for _, name := range chosen(f[0].names, "workloads") {
		times, err := inTurns(f, name)
		if err != nil {
			return err
		}
		ours, gcc, clang := times[name][0], times[name][1], times[name][2]
		row(name, fmt.Sprintf("%s (%.2f)", figure(ours), ours/min(gcc, clang)), figure(gcc), figure(clang), fmt.Sprintf("%.0f", 1e3*f[0].warmUps[name]-3*ours))
	}
	return nil
}

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var quantisations = []string{"Q8_0", "Q4_0", "Q4_K_M"}

// fidelity measures what it costs to compute with quantised weights as they are, beside what it costs llama.cpp.
// The reference has the same weights in float32, so the loss from quantising those is not counted.
func fidelity() error {
	if *data == "" {
		fmt.Println("\nWithout -data, fidelity was not measured.")
		return nil
	}
	kinds := chosen(quantisations, "workloads")
	if len(kinds) == 0 || !slices.Contains(list(*peers), "llama.cpp") {
		return nil
	}
	if found, err := installed("Fidelity beside llama.cpp", "llama_cpp", "gguf"); !found {
		return err
	}
	ids := filepath.Join(*data, "fidelity-ids.txt")
	text, err := os.ReadFile(ids)
	if err != nil {
		return fmt.Errorf("%w; bench/peers/prepare_jobs.py writes it", err)
	}
	tokens := len(strings.Fields(string(text)))
	program, err := build("logits")
	if err != nil {
		return err
	}
	header(fmt.Sprintf("The mean KL divergence, in nats, of the next token's distribution from that of the same file in float32, over %d tokens.", tokens),
		"File", "tinyrepl", "llama.cpp", "Ours over llama.cpp's")
	for _, kind := range kinds {
		ours, theirs, err := divergences(program, filepath.Join(*data, "fidelity-"+kind+".gguf"), ids, tokens)
		if err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
		row(kind, figure(ours), figure(theirs), fmt.Sprintf("%.2f", ours/theirs))
	}
	return nil
}

// divergences has each side write its logits for a model, and compares ours and llama.cpp's with the reference.
func divergences(program, model, ids string, tokens int) (ours, theirs float64, _ error) {
	const script = "bench/peers/llama_logits.py"
	path := func(side string) string { return filepath.Join(scratch, side+".logits") }
	for side, command := range map[string][]string{"reference": {*python, script, "--float32"}, "ours": {program}, "theirs": {*python, script}} {
		if err := run(append(command, model, ids, path(side))...); err != nil {
			return 0, 0, err
		}
	}
	ours, err := meanDivergence(path("reference"), path("ours"), tokens)
	if err != nil {
		return 0, 0, err
	}
	theirs, err = meanDivergence(path("reference"), path("theirs"), tokens)
	return ours, theirs, err
}

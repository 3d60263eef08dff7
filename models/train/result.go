package train

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// AddOut adds the flag -out, which names the folder of [Run.SaveResult] and may change when the run resumes. Call it before flag.Parse.
func (r *Run) AddOut(what string) {
	flag.StringVar(&r.Out, "out", "", "the `folder` to write "+what+" to; by default the checkpoint's name without its extension")
	r.MayChange("out")
}

// SaveResult calls a model's Save with the folder Out, on rank 0 only. A checkpoint is for resuming, and holds the optimizer's
// state too. The result is for use.
func (r *Run) SaveResult(save func(folder string) error) error {
	if !r.Leads() {
		return nil
	}
	folder := r.Out
	if folder == "" {
		folder = strings.TrimSuffix(r.Path, filepath.Ext(r.Path))
		if info, err := os.Stat(folder); err == nil && !info.IsDir() { // such as the program itself
			folder += "-result"
		}
	}
	if err := save(folder); err != nil {
		return fmt.Errorf("%w; the training is kept in %s, so the same command with -resume tries again, also with another -out", err, r.Path)
	}
	fmt.Fprintf(os.Stderr, "saved the result in the folder %s\n", folder)
	return nil
}

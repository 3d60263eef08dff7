package train

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/safefile"
)

// AddOut adds the flag -out, which names the folder of [Run.SaveResult] and may change when the run resumes. Call it before flag.Parse.
func (r *Run) AddOut(what string) {
	flag.StringVar(&r.Out, "out", "", "the `folder` to write "+what+" to; by default the checkpoint's name without its extension")
	r.MayChange("out")
}

// SaveResult calls a model's Save with the folder Out, on rank 0 only. A checkpoint is for resuming, and holds the optimizer's
// state too. The result is for use. A model that the folder has already is kept in FOLDER.previous, as an earlier checkpoint is.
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
	kept, err := keepModel(folder)
	if err == nil {
		err = save(folder)
	}
	if err != nil {
		return fmt.Errorf("%w; the training is kept in %s, so the same command with -resume tries again, also with another -out", err, r.Path)
	}
	if kept != "" {
		fault.Note("kept the earlier model of %s in %s", folder, kept)
	}
	fault.Note("saved the result in the folder %s", folder)
	return nil
}

// keepModel gives the files of the model in a folder second names in another, and returns that. If there is no model, it returns "".
func keepModel(folder string) (kept string, err error) {
	var names []string
	entries, _ := os.ReadDir(folder) // the save reports what is wrong with it
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".safetensors", ".bin", ".json", ".txt", ".model", ".jinja"}, filepath.Ext(entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	if !slices.Contains(names, "config.json") && !slices.Contains(names, "adapter_config.json") {
		return "", nil
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return "", err
	}
	kept = folder + ".previous"
	if _, there := os.Lstat(kept); there == nil {
		err = number(kept, "")
	}
	if err == nil {
		err = os.Mkdir(kept, 0o777)
	}
	for _, name := range names {
		if err == nil {
			err = safefile.Duplicate(filepath.Join(folder, name), filepath.Join(kept, name))
		}
	}
	return kept, err
}

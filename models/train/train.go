// Package train holds what the training scripts share: a run that writes checkpoints, saves on
// Ctrl-C and resumes.
//
//	run := train.NewRun("mnist") // adds the flags -checkpoint and -resume
//	flag.Parse()
//	run.Model, run.Optimizer, run.Data = model, opt, at
//	if err := run.Start(); err != nil { ... }
//	for x, y := range data.Batches(128, datasets.At(at)) {
//		step(x, y)
//		if err := run.Stepped(); err != nil { ... }
//	}
//	err := run.Finish()
//
// [Run.Fit] and [Run.FitEpochs] are such loops, and divide the work among the ranks under a launcher.
// There only rank 0 reads and writes the checkpoint, which any number of ranks can resume.
package train

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/graph"
	"github.com/tinyrepl/tinyrepl/internal/weights"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Run keeps the checkpoint of a training run. Notes that are set before Start describe what must
// not change when it resumes, such as the classes of the data. Weights that have become NaN are
// never saved: that is an error, and the last checkpoint stays.
type Run struct {
	state.Checkpoint
	Path   string        // of the checkpoint
	Resume bool          // whether Start restores it
	Every  time.Duration // between the saves of Stepped; 0 saves at each step

	saved   time.Time
	ours    bool // whether the file at Path is of this run
	signals chan os.Signal
	world   *distributed.World // from Start to Finish
}

// NewRun returns a run that saves to NAME.safetensors once a minute. It adds the flags -checkpoint
// and -resume to the command line, so call it before flag.Parse.
func NewRun(name string) *Run {
	r := &Run{Every: time.Minute}
	flag.StringVar(&r.Path, "checkpoint", name+".safetensors", "the `file` to save to: every minute, on Ctrl-C and at the end")
	flag.BoolVar(&r.Resume, "resume", false, "go on from the checkpoint")
	return r
}

// NoteFlags adds the present values of flags to the Notes. It panics if there is no such flag.
func (r *Run) NoteFlags(names ...string) {
	for _, name := range names {
		f := flag.Lookup(name)
		if f == nil {
			panic(graph.Errorf("NoteFlags", "there is no flag -%s", name))
		}
		r.note("-"+name, f.Value.String())
	}
}

func (r *Run) note(key, value string) {
	if r.Notes == nil {
		r.Notes = map[string]string{}
	}
	r.Notes[key] = value
}

// Start checks that the checkpoint can be written, restores it if Resume is set, and takes over Ctrl-C.
// Under a launcher it joins the other ranks, and gives all of them rank 0's parts. Finish leaves them
// for good, unless the program holds a world of its own from distributed.Init.
func (r *Run) Start() (err error) {
	if r.Model == nil {
		return errors.New("the run's Model is not set, so its checkpoint would hold no weights")
	}
	if r.world, err = distributed.Init(); err != nil {
		return err
	}
	if err = r.lead(r.open); err == nil {
		err = tensor.Try(func() { r.world.Broadcast(&r.Checkpoint) })
	}
	if err != nil {
		return cmp.Or(err, r.leave())
	}
	r.saved, r.signals = time.Now(), make(chan os.Signal, 1)
	signal.Notify(r.signals, os.Interrupt, syscall.SIGTERM)
	return nil
}

func (r *Run) open() error {
	if info, err := os.Stat(r.Path); err == nil && info.IsDir() {
		return fmt.Errorf("the checkpoint %s is a folder; name a file", r.Path)
	}
	file, err := weights.Follow(r.Path)
	if err != nil {
		return fmt.Errorf("cannot write the checkpoint %s: %w", r.Path, err)
	}
	probe, err := os.CreateTemp(filepath.Dir(file), ".probe")
	if err != nil {
		return fmt.Errorf("cannot write the checkpoint %s: %w", r.Path, errors.Unwrap(err))
	}
	probe.Close()
	os.Remove(probe.Name())
	if r.Resume {
		if err := r.restore(); err != nil {
			return fmt.Errorf("cannot resume: %w", err)
		}
	}
	return nil
}

func (r *Run) restore() error {
	wanted := r.Notes
	if err := r.Restore(r.Path); err != nil {
		return err
	}
	for key, note := range wanted {
		if saved, noted := r.Notes[key]; noted && saved != note { // a checkpoint may be older than the note
			r.Notes = wanted // or a second try would pass
			return fmt.Errorf("%s was trained with %s %q, not %q", r.Path, key, saved, note)
		}
		r.Notes[key] = note
	}
	r.ours = true
	fmt.Fprintf(os.Stderr, "resuming from step %d of %s\n", r.Step, r.Path)
	return nil
}

// Stepped counts a step of the optimizer, and saves if it is time to. After Ctrl-C it saves, and
// returns an error that says how to resume.
func (r *Run) Stepped() error {
	r.Step++
	if r.sum(len(r.signals)) > 0 { // ranks get a signal at different times, and must stop at the same step
		if err := r.Finish(); err != nil {
			return err
		}
		return fmt.Errorf("interrupted at step %d; -resume goes on from there", r.Step)
	}
	if !r.Leads() || time.Since(r.saved) < r.Every {
		return nil
	}
	return r.save()
}

// Finish saves the checkpoint, and gives Ctrl-C back.
func (r *Run) Finish() error {
	defer signal.Stop(r.signals)
	display.Settle()
	err := r.lead(func() error {
		err := r.save()
		if err == nil {
			fmt.Fprintf(os.Stderr, "saved %s\n", r.Path)
		}
		return err
	})
	return cmp.Or(err, r.leave())
}

// save keeps the checkpoint of an earlier run under another name, in case -resume was forgotten.
func (r *Run) save() error {
	if r.diverged() {
		return fmt.Errorf("the weights are NaN at step %d, so they are not saved to %s; check the data, or lower the learning rate", r.Step, r.Path)
	}
	if !r.ours {
		file, err := weights.Follow(r.Path)
		if err != nil {
			return err
		}
		ext := filepath.Ext(file)
		if err := os.Rename(file, strings.TrimSuffix(file, ext)+".previous"+ext); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	r.ours, r.saved = true, time.Now()
	return r.Save(r.Path)
}

func (r *Run) diverged() bool {
	var found []*tensor.Tensor
	for _, weight := range nn.Parameters(r.Model) {
		found = append(found, weight.IsNaN().Any())
	}
	tensor.Realize(found...)
	return slices.ContainsFunc(found, func(nan *tensor.Tensor) bool { return nan.Item() != 0 })
}

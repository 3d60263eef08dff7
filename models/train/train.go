// Package train holds what the training scripts share: a run that writes checkpoints, saves on
// Ctrl-C and resumes.
//
//	run := train.NewRun("mnist") // adds the flags -checkpoint, -resume and -tensorboard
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
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/weights"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Run keeps the checkpoint of a training run, and never destroys that of another: a file that it did not
// write or resume is kept as NAME.previous.safetensors, and a second process on the same path does not start.
// Weights that have become NaN are never saved: that is an error, and the last checkpoint stays.
//
// It resumes only as it was: with the same Notes that are set before Start, such as the classes of the data,
// and, if it is from [NewRun], the same flags. See [Run.MayChange].
//
// Older checkpoints become NAME.previous-1.safetensors, -2 and so on, the oldest first, and none is ever deleted. A checkpoint
// that does not record its flags or its data is compared in what it does record.
type Run struct {
	state.Checkpoint
	Path   string        // of the checkpoint
	Resume bool          // whether Start restores it
	Every  time.Duration // between the saves of Stepped; 0 saves at each step
	Out    string        // the folder of SaveResult; by default Path without its extension
	LogDir string        // for TensorBoard, if any: it gets the weights' histograms at each save, what Log is given, and Fit's loss and learning rate

	// AfterEpoch, if set, is called by FitEpochs on every rank after the last step of each pass, before that is saved.
	AfterEpoch func()

	flags   *flag.FlagSet
	free    []string        // the flags that may change
	plain   []string        // those that are noted as written
	data    string          // the digest of NoteData
	samples *datasets.Split // of Fit

	log     runLog
	saved   time.Time
	ours    string // the weights.Sample of the file that this run last wrote or resumed
	kept    string // the name that it gave to another's
	unlock  func()
	signals chan os.Signal
	world   *distributed.World // from Start to Finish
}

// NewRun returns a run that saves to NAME.safetensors once a minute. It adds the flags -checkpoint,
// -resume and -tensorboard to the command line, so call it before flag.Parse.
func NewRun(name string) *Run {
	r := &Run{Every: time.Minute, flags: flag.CommandLine, free: []string{"checkpoint", "resume", "tensorboard", "epochs", "steps"}}
	flag.StringVar(&r.Path, "checkpoint", name+".safetensors", "the `file` to save to: every minute, on Ctrl-C and at the end")
	flag.BoolVar(&r.Resume, "resume", false, "go on from the checkpoint")
	flag.StringVar(&r.LogDir, "tensorboard", "", "a `folder` to log the loss, the learning rate and the weights to, for TensorBoard")
	return r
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
		return cmp.Or(err, r.release())
	}
	r.saved, r.signals = time.Now(), make(chan os.Signal, 1)
	signal.Notify(r.signals, os.Interrupt, syscall.SIGTERM)
	return nil
}

func (r *Run) open() error {
	if err := r.claim(); err != nil {
		return fmt.Errorf("cannot write the checkpoint %s: %w", r.Path, err)
	}
	if err := tensor.Try(r.noteSettings); err != nil {
		return err
	}
	if r.Resume {
		if err := r.restore(); err != nil {
			return fmt.Errorf("cannot resume: %w", err)
		}
	}
	return r.openLog()
}

func (r *Run) restore() error {
	r.ours = weights.Sample(r.Path)
	if err := r.checkNotes(); err != nil { // first, since another -width says more than the shapes that it changes
		return err
	}
	wanted := r.Notes
	if err := r.Restore(r.Path); err != nil {
		return err
	}
	maps.Copy(r.Notes, wanted)
	fault.Note("resuming from step %d of %s", r.Step, r.Path)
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
	display.Settle()
	err := r.lead(func() error {
		err := r.save()
		if r.kept != "" {
			fault.Note("kept the earlier %s as %s", r.Path, r.kept)
		}
		if err == nil {
			fault.Note("saved %s", r.Path)
		}
		return err
	})
	return cmp.Or(err, r.release())
}

// release gives back the checkpoint's path and Ctrl-C, and leaves the other ranks.
func (r *Run) release() error {
	err := r.closeLog()
	r.letGo()
	return cmp.Or(r.leave(), err)
}

func (r *Run) letGo() {
	_ = r.closeLog() // which has warned of any failure
	if signal.Stop(r.signals); r.unlock != nil {
		r.unlock()
	}
}

func (r *Run) save() error {
	if r.diverged() {
		return fmt.Errorf("the weights are NaN at step %d, so they are not saved to %s; check the data, or lower the learning rate", r.Step, r.Path)
	}
	r.logWeights()
	kept, err := r.keepOthers()
	if err != nil {
		return fmt.Errorf("cannot save %s, because the file that is there cannot be kept: %w", r.Path, err)
	}
	if err := r.Save(r.Path); err != nil {
		return err
	}
	r.ours, r.kept, r.saved = weights.Sample(r.Path), cmp.Or(kept, r.kept), time.Now()
	return nil
}

func (r *Run) diverged() bool {
	var found []*tensor.Tensor
	for _, weight := range nn.Parameters(r.Model) {
		found = append(found, weight.IsNaN().Any())
	}
	tensor.Realize(found...)
	return slices.ContainsFunc(found, func(nan *tensor.Tensor) bool { return nan.Item() != 0 })
}

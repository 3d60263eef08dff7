package state

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// A Checkpoint is all that a training run needs to go on as if it had never stopped. With it goes
// the state of the generator behind tensor.Rand, dropout and shuffling. Gradients are not saved,
// so save after a step of the optimizer.
//
// Each part is any value that holds tensors, or nil. The file is one of weights like any other:
// Load(path, Prefix("model")) gives the model's alone.
//
// The format is at version 1, and Restore refuses a version that it does not know. These are its tensors:
//
//	model.*                                the model's state dict
//	optimizer.lr, optimizer.step           the learning rate, and each parameter's count of updates
//	optimizer.state.N.*                    the state of parameter N, such as exp_avg
//	optimizer.scaler.*                     the state of loss scaling, if that is on
//	schedule.base_lr, schedule.last_epoch  the rate that the schedule scales, and its count of steps
//	data.epoch, data.sample                the epochs done, and the samples yielded in this one
//	data.total, data.key                   this epoch's length and random key
//
// Its metadata is text: tinyrepl.checkpoint_version, tinyrepl.step, tinyrepl.random_state (the seed and the number of keys
// drawn, with a space between) and notes.*.
type Checkpoint struct {
	Model     any
	Optimizer any
	Schedule  any // an *optim.Scheduler
	Data      any // a *datasets.Position

	Step  int               // for the training loop to count
	Notes map[string]string // anything else to keep, such as the best loss so far
}

// The metadata of a checkpoint.
const (
	versionKey = "tinyrepl.checkpoint_version"
	stepKey    = "tinyrepl.step"
	randomKey  = "tinyrepl.random_state"
	notePrefix = "notes."

	version = "1"
)

// Save writes the checkpoint as the function [Save] does. It takes [ShardSize].
func (c *Checkpoint) Save(path string, opts ...Option) error {
	s := configure("Checkpoint.Save", opts, "ShardSize")
	for _, part := range []any{c.Model, c.Optimizer, c.Schedule, c.Data} {
		if part != nil && len(find("Checkpoint.Save", part)) == 0 {
			return fmt.Errorf("cannot save %s: a part, of type %T, holds no tensors and so could not be restored", path, part)
		}
	}
	seed, drawn := handle.RandomState()
	s.metadata = map[string]string{versionKey: version, stepKey: strconv.Itoa(c.Step), randomKey: fmt.Sprint(seed, drawn)}
	for key, note := range c.Notes {
		s.metadata[notePrefix+key] = note
	}
	return save(path, Of(c), s)
}

// Restore applies a saved checkpoint to the parts, and sets Step, Notes and the random state.
// It is as strict as [Apply], and after an error nothing has changed. If nothing has been saved
// at path, the error is fs.ErrNotExist.
func (c *Checkpoint) Restore(path string, opts ...Option) error {
	s := configure("Checkpoint.Restore", opts)
	f, err := open(path, &settings{})
	if err != nil {
		return err
	}
	switch saved := f.Metadata[versionKey]; saved {
	case version:
	case nil:
		return fmt.Errorf("%s is not a training checkpoint; Load and Apply read plain weights", path)
	default:
		return fmt.Errorf("%s is a checkpoint of format version %v, and this build reads version %s", path, saved, version)
	}
	var step int
	var seed, drawn uint64
	if _, err := fmt.Sscan(fmt.Sprintln(f.Metadata[stepKey], f.Metadata[randomKey]), &step, &seed, &drawn); err != nil {
		return fmt.Errorf("%s is damaged: it lacks a valid step and random state", path)
	}
	if err := apply("Checkpoint.Restore", c, f.Tensors, s); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	handle.SetRandomState(seed, drawn)
	c.Step, c.Notes = step, map[string]string{}
	for key, note := range f.Metadata {
		if key, isNote := strings.CutPrefix(key, notePrefix); isNote {
			c.Notes[key] = fmt.Sprint(note)
		}
	}
	return nil
}

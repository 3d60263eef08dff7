package train

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"

	"github.com/tinyrepl/tinyrepl/internal/launch"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Leads reports whether this is the process that saves, and should print: rank 0 under a launcher, or else the only one.
func (r *Run) Leads() bool { return launch.Here().Rank == 0 }

func (r *Run) alone() bool { return r.world == nil || r.world.Size() == 1 }

// A report is what rank 0 tells the others after it has dealt with the checkpoint, besides tensors.
type report struct {
	Error       string
	Step        int
	Notes       map[string]string
	Seed, Drawn uint64
	SeedBefore  uint64
}

// lead has rank 0 alone do a task. Then all have its error, and its step, notes and random state.
// A rank that has been given a seed of its own keeps its difference from rank 0's.
func (r *Run) lead(task func() error) error {
	if r.alone() {
		return task()
	}
	var failure error
	var message bytes.Buffer
	seed, _ := tensor.RandomState()
	if r.Leads() {
		failure = task()
		told := report{Step: r.Step, Notes: r.Notes, SeedBefore: seed}
		if told.Seed, told.Drawn = tensor.RandomState(); failure != nil {
			told.Error = failure.Error()
		}
		_ = gob.NewEncoder(&message).Encode(told) // it takes any report
	}
	var data []byte
	if err := tensor.Try(func() { data = r.broadcast(message.Bytes()) }); err != nil || r.Leads() {
		return cmp.Or(failure, err)
	}
	var told report
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&told); err != nil {
		return err
	}
	if told.Error != "" {
		return errors.New("on rank 0: " + told.Error)
	}
	r.Step, r.Notes = told.Step, told.Notes
	tensor.SetRandomState(told.Seed^told.SeedBefore^seed, told.Drawn)
	return nil
}

// broadcast returns the data of rank 0. That of the others is empty.
func (r *Run) broadcast(data []byte) []byte {
	data = append(data, make([]byte, r.sum(len(data))-len(data))...)
	shared := tensor.New(data).To("cpu")
	r.world.Broadcast(shared)
	for i, b := range shared.Ints() {
		data[i] = byte(b)
	}
	return data
}

// sum adds up a number over the ranks. It does not wait for a GPU.
func (r *Run) sum(n int) int {
	if r.alone() {
		return n
	}
	return r.world.AllReduce(tensor.New([]int{n}).To("cpu")).Ints()[0]
}

// leave closes the run's view of the world.
func (r *Run) leave() error {
	world := r.world
	if r.world = nil; world == nil {
		return nil
	}
	return world.Close()
}

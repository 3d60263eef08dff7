package datasets

import (
	"encoding/binary"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Position is a place in the passes over one split, data set or stream. It is made of tensors, so package state
// saves and restores it like a model.
//
//	at := datasets.NewPosition()
//	for at.Epoch() < 10 {
//		for x, y := range train.Batches(128, datasets.Shuffle(), datasets.At(at)) {
//			step(x, y) // a checkpoint from here on resumes with the next batch
//		}
//	}
//
// A batch counts as soon as it is yielded, and an epoch when its loop has run out.
type Position struct {
	epoch, sample *tensor.Tensor
	key           *tensor.Tensor // decides the order and the edits of the pass under way
	total         *tensor.Tensor // its number of samples, or the mark of a Stream
}

// A place is a Position in plain numbers.
type place struct {
	epoch, sample, total int
	key                  uint64
}

// NewPosition returns the start of the first pass.
func NewPosition() *Position {
	return &Position{epoch: counter(0), sample: counter(0), key: counter(0), total: counter(0)}
}

// Epoch returns the number of passes that are complete.
func (p *Position) Epoch() int { return p.epoch.Ints()[0] }

// Sample returns how many samples of the pass under way have been yielded, to all ranks together.
func (p *Position) Sample() int { return p.sample.Ints()[0] }

// current returns where a pass starts. p may be nil.
func (p *Position) current() place {
	if jit.Tracing() {
		panic(tensor.Errorf("Batches", "cannot run inside a jitted function; pass each batch in"))
	}
	if p == nil {
		return place{}
	}
	return place{epoch: p.Epoch(), sample: p.Sample(), key: uint64(p.key.Ints()[0]), total: p.total.Ints()[0]}
}

// load is current for a pass over total samples.
func (p *Position) load(total int) place {
	at := p.current()
	if at.sample != 0 && at.total < 0 {
		panic(tensor.Errorf("Batches", "the position is in a pass over a Stream"))
	} else if at.sample != 0 && (at.total != total || at.sample < 0 || at.sample > total) {
		panic(tensor.Errorf("Batches", "the position is at sample %d of %d, but this split has %d samples", at.sample, at.total, total))
	}
	at.total = total
	return at
}

// store moves p, which may be nil.
func (p *Position) store(at place) {
	if p == nil {
		return
	}
	set := func(t *tensor.Tensor, value uint64) {
		t.Convert(func(*tensor.Tensor) *tensor.Tensor { return counter(value) })
	}
	set(p.epoch, uint64(at.epoch))
	set(p.sample, uint64(at.sample))
	set(p.key, at.key)
	set(p.total, uint64(at.total))
}

func counter(value uint64) *tensor.Tensor {
	return (&block{dtype: tensor.Int64, device: "cpu", data: binary.LittleEndian.AppendUint64(nil, value)}).tensor()
}

// Package encoder has what BERT and its kin share: batches of tokens, their embeddings, and the heads that go on top.
// Packages bert, distilbert, mpnet, deberta and modernbert each have an [Encoder], and package text does their tasks.
//
//	e := bert.New(config)
//	model := encoder.New(e, e.NewHead(encoder.Sequences, 3))
//	logits := model.Encode(ids, mask, nil)
package encoder

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Encoder gives each token a state that depends on its whole sequence.
type Encoder interface {
	// States returns transformers' hidden_states: those of the embeddings, and those after each layer. They are arranged as the
	// batch's ids, with an axis for the width added. Those at padding mean nothing. It panics if a sequence is too long.
	States(b Batch) []*tensor.Tensor
	// NewHead returns the head that transformers has for a task, with random weights. outputs is not used for Masks.
	NewHead(task Task, outputs int) *Head
	Info() Info
}

// Info is what a task must know of an encoder.
type Info struct {
	Name    string // under which its tensors are in a checkpoint with a head, such as "bert"
	Width   int    // of a state
	Context int    // the most tokens of a sequence
	Device  string
}

// A Task is a kind of head, as transformers' classes end: BertForMaskedLM, say. The zero Task is no head.
type Task string

// The tasks, and the logits that their heads give.
const (
	Sequences Task = "SequenceClassification" // (batch, classes)
	Tokens    Task = "TokenClassification"    // (batch, time, classes)
	Questions Task = "QuestionAnswering"      // (batch, time, 2): that an answer starts there, and that it ends there
	Masks     Task = "MaskedLM"               // (batch, time, vocabulary)
)

// A Model is an encoder under a head. It has the parameter names of transformers' class for the two.
type Model struct {
	Names   blocks.Names
	Encoder Encoder
	Head    *Head `state:""`
}

// New puts a head on an encoder. With a nil head, the model gives the last states.
func New(e Encoder, head *Head) *Model {
	if head == nil {
		return &Model{Names: blocks.Names{"Encoder": ""}, Encoder: e}
	}
	return &Model{Names: blocks.Names{"Encoder": e.Info().Name}, Encoder: e, Head: head}
}

// Forward maps token ids (batch, time) to logits.
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor { return m.Encode(ids, nil, nil) }

// Encode is Forward with a mask and segments, as a [Batch] has them.
func (m *Model) Encode(ids, mask, segments *tensor.Tensor) *tensor.Tensor {
	return m.Run(Batch{IDs: ids, Mask: mask, Segments: segments})
}

// Run returns the logits of a batch, with a row for each sequence.
func (m *Model) Run(b Batch) *tensor.Tensor {
	states := Last(m.Encoder, b)
	switch {
	case m.Head == nil:
		return b.Packing.Pad(states)
	case m.Head.Pool == nil:
		return b.Packing.Pad(m.Head.Forward(states))
	}
	return m.Head.Forward(m.Head.Pool(b.Packing.Pad(states), b))
}

// Last returns the last of an encoder's states.
func Last(e Encoder, b Batch) *tensor.Tensor {
	states := e.States(b)
	return states[len(states)-1]
}

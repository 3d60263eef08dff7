package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// IsLeaf reports whether t has no history. Of the tensors that require gradients, [Tensor.Backward] leaves one only for these.
func (t *Tensor) IsLeaf() bool { return handle.HistoryOf(t.handle(), t.peek()) != handle.HasHistory }

// IsParameter reports whether [Tensor.SetRequiresGrad] has ever made t a leaf that requires gradients. It may be frozen now.
func (t *Tensor) IsParameter() bool { return t != nil && t.handle().Has(handle.Parameter) }

// IsSnapshot reports whether t is the copy of a parameter that state.Of returns. Training or freezing it would not reach the model.
func (t *Tensor) IsSnapshot() bool { return t != nil && t.handle().Has(handle.Snapshot) }

// Register says that params have been listed for training. If they are those of a model that has closures among its layers,
// an [Update] of them panics when the loss also reaches a weight that a closure has used, and that nothing has registered.
func Register(params []*Tensor, hasClosures bool) {
	if slices.Contains(params, nil) {
		panic(graph.Errorf("Register", "a tensor is nil"))
	}
	for _, p := range params {
		if p.handle().Set(handle.Registered, true); hasClosures {
			p.handle().Set(handle.BesideClosure, true)
		}
	}
}

// RegisterClosure says that a closure, in which no search for parameters can look, has made y of x. See [Register].
func RegisterClosure(y, x *Tensor) { handle.NoteEnclosed(y.handle(), x.handle()) }

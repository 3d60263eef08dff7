package state

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Apply gives each tensor of a model the value that d has under its name, as [Of] names it. The
// value is read now, cast to the tensor's dtype and moved to its device. It takes [Partial], [KeepDType] and [Lazy].
//
// One error lists every name that is missing from d, unknown to the model or of another shape.
// After any error the model is as it was. Two things may be missing, as they often are from files:
// all but one of the names of a tied tensor, and a batch norm's num_batches_tracked.
// If a tied tensor is there under several names, their values must agree.
func Apply(model any, d Dict, opts ...Option) error {
	return apply("Apply", model, d, configure("Apply", opts, "Partial", "KeepDType", "Lazy"))
}

// A slot is a tensor of the model, and what the Dict has for it.
type slot struct {
	held   *handle.Var
	names  []string      // that the Dict has
	values []*graph.Node // under those
}

func apply(op string, model any, d Dict, s *settings) error {
	d, err := choose(s, d)
	if err != nil {
		return err
	}
	held := find(op, model)
	if len(held) == 0 && len(d) > 0 {
		return fmt.Errorf("the model, a %T, holds no tensors", model)
	}
	slots, err := match(slices.DeleteFunc(held, func(h walk.Found[tensor.Tensor]) bool { return s.skips(h.Name) }), d, s)
	if err != nil {
		return err
	}
	values := make([]*graph.Node, len(slots))
	for i, slot := range slots {
		if values[i], err = slot.value(s); err != nil {
			return err
		}
	}
	for i, slot := range slots {
		slot.held.Replace(values[i], slot.held.IsLeaf() && values[i].DType.IsFloat())
	}
	return nil
}

// match pairs the tensors of a model with values of their shapes.
func match(held []walk.Found[tensor.Tensor], d Dict, s *settings) ([]*slot, error) {
	var (
		slots  []*slot
		slotOf = map[*tensor.Tensor]*slot{}
		known  = map[string]bool{}
		faults mismatch
	)
	for _, h := range held {
		if _, given := d[h.Name]; !given {
			continue
		}
		known[h.Name] = true
		value, err := valueOf(d, h.Name)
		if err != nil {
			return nil, err
		}
		if want := varOf(h.Value).Peek().Shape; !slices.Equal(value.Shape, want) {
			faults.misshapen = append(faults.misshapen, fmt.Sprintf("%s is %s, and the model's is %s", h.Name, graph.Tuple(value.Shape), graph.Tuple(want)))
		}
		if slotOf[h.Value] == nil {
			slotOf[h.Value] = &slot{held: varOf(h.Value)}
			slots = append(slots, slotOf[h.Value])
		}
		slot := slotOf[h.Value]
		slot.names, slot.values = append(slot.names, h.Name), append(slot.values, value)
	}
	if !s.partial || len(slots) == 0 {
		for _, h := range held {
			if slotOf[h.Value] == nil && !strings.HasSuffix("."+h.Name, ".num_batches_tracked") {
				faults.missing = append(faults.missing, h.Name)
			}
		}
		faults.unexpected = slices.DeleteFunc(d.Names(), func(name string) bool { return known[name] })
	}
	return slots, faults.err()
}

// value reads or computes what the slot is to hold. Doing so for one slot at a time lets the memory of a cast's source be reused.
func (s *slot) value(how *settings) (*graph.Node, error) {
	value, like := s.values[0], s.held.Peek()
	for i, other := range s.values {
		if same, err := sameValue(value, other); err != nil {
			return nil, err
		} else if !same {
			return nil, fmt.Errorf("%s and %s are one tensor in the model, but have different values; Skip one of them", s.names[0], s.names[i])
		}
	}
	err := tensor.Try(func() {
		if value.DType != like.DType && !how.keepDType {
			value = transient(value).Cast(like.DType)
		}
		if value = value.Beside(like); !how.lazy {
			handle.Realize(value)
		}
	})
	return value, err
}

func sameValue(a, b *graph.Node) (bool, error) {
	if a == b || a.DType != b.DType {
		return a == b, nil
	}
	sumA, sumB := sha256.New(), sha256.New() // so that only one need be in memory
	err := errors.Join(arrayOf(a).Stream(sumA), arrayOf(b).Stream(sumB))
	return bytes.Equal(sumA.Sum(nil), sumB.Sum(nil)), err
}

// A mismatch lists how a Dict fails to fit a model.
type mismatch struct{ missing, unexpected, misshapen []string }

func (m mismatch) err() error {
	var text strings.Builder
	list := func(title, separator string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&text, "\n  %s (%d): %s", title, len(items), strings.Join(items, separator))
		}
	}
	list("missing", ", ", m.missing)
	list("unexpected", ", ", m.unexpected)
	list("of another shape", "; ", m.misshapen)
	if text.Len() == 0 {
		return nil
	}
	if prefix := m.likelyPrefix(); prefix != "" {
		fmt.Fprintf(&text, "\n  the option Prefix(%q) would find the missing ones", prefix)
	}
	return errors.New("the tensors do not fit the model:" + text.String())
}

// likelyPrefix returns a name under which the unexpected names hold all the missing ones, if there is one.
func (m mismatch) likelyPrefix() string {
	if len(m.missing) == 0 {
		return ""
	}
	for _, name := range m.unexpected {
		prefix, ends := strings.CutSuffix(name, "."+m.missing[0])
		if ends && !slices.ContainsFunc(m.missing, func(missing string) bool {
			_, found := slices.BinarySearch(m.unexpected, prefix+"."+missing)
			return !found
		}) {
			return prefix
		}
	}
	return ""
}

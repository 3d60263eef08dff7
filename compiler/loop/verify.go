package loop

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Verify checks the kernels of a program, whatever changes led to them: that no buffer is read before it is written or after it is gone,
// that no variable is used outside its loop, that no task needs another's results, and that threads and lanes add up.
func Verify(p *nest.Program, kernels []*Tree) error {
	v := verifier{written: map[*nest.Buffer]bool{}, last: map[*nest.Buffer]int{}}
	for _, b := range p.Inputs {
		v.written[b] = true
	}
	for i, t := range kernels {
		for _, b := range t.Root.Produced() {
			v.last[b] = i
		}
	}
	for i, t := range kernels {
		v.kernel = i
		if err := v.body(t.Root.Body, scope{bound: map[*index.Var]bool{}, threads: max(t.Threads, 1)}); err != nil {
			return fmt.Errorf("kernel %d, %s: %w", i, t.Name, err)
		}
	}
	if slices.ContainsFunc(p.Outputs, func(b *nest.Buffer) bool { return !v.written[b] && !b.Size().Is(0) }) {
		return errors.New("an output is never written")
	}
	return nil
}

type verifier struct {
	written map[*nest.Buffer]bool
	last    map[*nest.Buffer]int // the kernel that finishes each buffer
	kernel  int
}

// A scope is what lies around a statement.
type scope struct {
	bound            map[*index.Var]bool
	parallel         []*index.Var
	vectors, threads int // how many vector loops there are, and how many threads have yet to be told apart
}

func (s scope) with(vars ...*index.Var) scope {
	s.bound = maps.Clone(s.bound)
	for _, v := range vars {
		s.bound[v] = true
	}
	return s
}

func (v verifier) body(body []*Node, s scope) error {
	for i, n := range body {
		if err := v.node(n, s); err != nil {
			return err
		}
		if produce, is := n.Op.(*Produce); is {
			if err := verifyShares(n, body[i+1:], s); err != nil {
				return err
			}
			defer maps.DeleteFunc(v.written, func(b *nest.Buffer, _ bool) bool { return slices.Contains(produce.Local, b) })
		}
	}
	return nil
}

func (v verifier) node(n *Node, s scope) error {
	var err error
	switch op := n.Op.(type) {
	case *For:
		err = errors.Join(s.binds(n.Stage, op.From, op.To), v.reads(n.Stage, s, op.Limit))
		switch s = s.with(op.Var); op.Kind {
		case Parallel:
			s.parallel = append(slices.Clip(s.parallel), op.Var)
		case Vector:
			s.vectors++
		case Thread:
			steps := op.Steps.Fixed()
			if s.threads%steps != 0 || op.Summed && s.threads != steps {
				return errors.New("its loops over threads do not fit its group")
			}
			s.threads /= steps
		}
	case *GroupTile:
		s = s.with(op.Sides[0].Loop.Var, op.Sides[1].Loop.Var, op.Terms.Var)
	case *StreamTile:
		s = s.with(op.Rows.Var).with(n.Stage.Stream.Depths...).with(n.Stage.Over...)
		err = v.reads(n.Stage, s, n.Stage.Stream.Start, n.Stage.Stream.End, n.Stage.Stream.Seen)
	case *If:
		err = v.reads(n.Stage, s, op.Condition)
	case *Prefetch:
		err = s.binds(n.Stage, op.At...)
	case *Term:
		err = v.reads(n.Stage, s, append(n.Stage.Terms(), n.Stage.FirstTerm)...)
	case *Store:
		err = v.store(n.Stage, op, s)
	}
	if err != nil {
		return err
	}
	return v.body(n.Body, s)
}

func (v verifier) store(stage *Stage, op *Store, s scope) error {
	if s.vectors > 2 || (s.vectors == 2) != (op.Transposed != nil) {
		return errors.New("a store has the lanes of several loops")
	}
	if stage.Kind == nest.Sort {
		s = s.with(stage.Over...)
	}
	for _, store := range stage.Stores {
		place := store.Place
		if err := errors.Join(v.reads(stage, s, append(place.Operands(), store.Value, stage.FirstResult)...), s.binds(stage, place.At...)); err != nil {
			return err
		}
	}
	for _, place := range stage.Places() {
		v.written[place.Buffer] = true
	}
	return nil
}

// reads checks what it takes to compute some values, apart from their totals.
func (v verifier) reads(stage *Stage, s scope, values ...*nest.Value) (err error) {
	nest.Walk(values, false, func(x *nest.Value) {
		switch {
		case err != nil:
		case x.Kind == nest.Fallback:
			err = v.reads(stage, s.with(x.Over...), x.Args[1])
		case x.Kind == nest.Load && (!v.written[x.Buffer] || v.last[x.Buffer] > v.kernel) && !x.Buffer.Size().Is(0):
			err = errors.New("it reads a buffer that is not written yet, or is another's own")
		default:
			err = s.binds(stage, x.At...)
		}
	})
	return err
}

func (s scope) binds(stage *Stage, exprs ...index.Expr) (err error) {
	for _, e := range exprs {
		stage.InLoops(e).Atoms(func(a *index.Atom) {
			if a.Kind == index.Variable && a.Var.Def == nil && !s.bound[a.Var] {
				err = errors.New("a variable is used outside its loop")
			}
		})
	}
	return err
}

// verifyShares checks that the statements after a Produce read only what it has just stored, and that no other task stores that too.
func verifyShares(n *Node, after []*Node, s scope) error {
	produce, produced := n.Op.(*Produce), n.Produced()
	isRepeated := slices.ContainsFunc(s.parallel, func(v *index.Var) bool {
		return !v.Size.Is(1) && !n.Stages()[0].InLoops(nest.Flat(produce.Shares)).Mentions(v)
	})
	if isRepeated && len(produce.Local) < len(produced) {
		return errors.New("several tasks produce the same elements")
	}
	for _, stage := range (&Node{Body: after}).Stages() {
		for _, load := range stage.Loads() {
			if len(produce.Shares) > 0 && slices.Contains(produced, load.Buffer) && !stage.KeepsToShare(load, produce.Shares) {
				return errors.New("a step reads beyond its share of a buffer")
			}
		}
	}
	return nil
}

// Package loop holds schedules. A schedule is a tree of loops that says in what order, and by which tasks, threads and
// lanes, a nest's work is done. [New] gives the plain tree of a nest:
//
//	for i < 60
//	  for j < 64
//	    sum
//	      for k < 100
//	        term
//	    store
//
// Each method of [Tree] makes one small change, after Halide's directives of the same names. After Split(i, 6),
// Split(j, 16), a Reorder, Unroll, Vectorize and Parallelize, the same sums are done in a register tile:
//
//	parallel i0 < 10
//	  parallel j0 < 4
//	    unrolled i1 < 6
//	      vector j1 < 16
//	        sum
//	          for k < 100
//	            term
//	        store
//
// No change alters a result, but for the rounding of sums. Each checks that, and panics with an [Illegal] if it might.
// Package tile chooses the changes, and package lower writes the code of the tree.
package loop

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Tree is the schedule of a kernel. Its methods name a loop by its variable.
type Tree struct {
	Root  *Node
	Stage *Stage // the one that its methods change; others have been computed at its loops

	Name    string
	Nests   []*nest.Nest // whose work it does
	Splits  int          // among how many tasks each sum is shared
	Threads int          // that do each task together; 0 on a CPU

	table *nest.Table
}

// A Node is a statement.
type Node struct {
	Op    any // a pointer to one of the types below; nil for the root
	Stage *Stage
	Body  []*Node
}

// A For is a loop. Its variable runs from From up to To, which are 0 and its size unless the loop is one tile of them.
type For struct {
	Var      *index.Var
	Kind     Kind
	From, To index.Expr
	IsTile   bool
	Steps    size.Size // the most that it takes
	Summed   bool      // it runs over the terms of a sum

	// If Limit is set, the loop may stop once Var times Per has reached it.
	Limit *nest.Value
	Per   int
}

// A Kind says how the steps of a loop are taken.
type Kind uint8

// The kinds of loop. What is inside an unrolled or a vector loop is done for all its steps at once: "unroll and jam".
const (
	Serial   Kind = iota
	Parallel      // each step is a task
	Thread        // each is a thread of a GPU's group; those of the innermost such loop are neighbours
	Unrolled
	Vector
)

// A Sum finds the totals of its stage, in registers, from the Term in its body. One inside another is a block of it.
type Sum struct {
	Accumulators int // if not 0, the steps of the unrolled loops inside take turns with so many, and do not have one each
}

// A Term adds one term to each total.
type Term struct{}

// A Store does the stores of its stage.
type Store struct {
	Transposed []*nest.Value // are computed along the inner of two vector loops, and transposed to lie along the outer
	Side       int           // the lanes of each of those loops
}

// An If runs its body if a condition holds in some lane or unrolled step.
type If struct{ Condition *nest.Value }

// A Speculate runs its body without the fallbacks of its stage, and again with them if one was needed.
type Speculate struct{}

// A Produce runs stages whose results the statements after it read.
type Produce struct {
	Shares []*index.Var   // each step of these loops has an equal share of those buffers to itself
	Local  []*nest.Buffer // of these, only the current share is in memory
}

// A Prefetch asks for some elements of a buffer to be brought into the cache.
type Prefetch struct {
	Buffer *nest.Buffer
	At     []index.Expr
}

// An Illegal is the reason why a change to a tree is refused.
type Illegal struct{ Change, Reason string }

func (e *Illegal) Error() string { return fmt.Sprintf("loop: %s: %s", e.Change, e.Reason) }

func need(change string, holds bool, otherwise string) {
	if !holds {
		panic(&Illegal{change, otherwise})
	}
}

// New returns the tree that runs a nest one element at a time, in the order of its variables.
func New(table *nest.Table, n *nest.Nest) *Tree {
	s := &Stage{Nest: n}
	body := []*Node{s.node(&Store{})}
	switch term := s.node(&Term{}); {
	case n.Kind == nest.Serial:
		body = []*Node{s.node(&Sum{}, s.loops(n.Over, true, term, body[0])...)}
	case len(n.Values(nest.Total)) > 0:
		body = []*Node{s.node(&Sum{}, s.loops(n.Over, true, term)...), body[0]}
	}
	return &Tree{Root: s.node(nil, s.loops(n.Axes, false, body...)...), Stage: s, Nests: []*nest.Nest{n}, Splits: 1, table: table}
}

func (s *Stage) node(op any, body ...*Node) *Node { return &Node{op, s, body} }

func (s *Stage) loops(vars []*index.Var, summed bool, body ...*Node) []*Node {
	for _, v := range slices.Backward(vars) {
		f := over(v, summed)
		f.Limit = s.LimitOf(v)
		body = []*Node{s.node(f, body...)}
	}
	return body
}

// over returns a plain loop over all the values of a variable.
func over(v *index.Var, summed bool) *For {
	return &For{Var: v, To: index.Of(v.Size), Steps: v.Size, Summed: summed, Per: 1}
}

// isPlain reports whether the loop takes all the values of its variable, one after another.
func (f *For) isPlain() bool { return f.Kind == Serial && !f.IsTile }

// Loop returns the node's loop, or nil if it is another statement.
func (n *Node) Loop() *For {
	f, _ := n.Op.(*For)
	return f
}

// Is reports whether a node is a statement of some type.
func Is[T any](n *Node) bool {
	_, is := n.Op.(*T)
	return is
}

// Path returns the nodes from n down to the first one that matches, or nil if none does.
func (n *Node) Path(matches func(*Node) bool) []*Node {
	if matches(n) {
		return append(make([]*Node, 0, 16), n)
	}
	for _, child := range n.Body {
		if path := child.Path(matches); path != nil {
			return slices.Insert(path, 0, n)
		}
	}
	return nil
}

// Find returns the first node that matches, from n on down, or nil.
func (n *Node) Find(matches func(*Node) bool) *Node {
	if matches(n) {
		return n
	}
	for _, child := range n.Body {
		if found := child.Find(matches); found != nil {
			return found
		}
	}
	return nil
}

// Walk calls visit for n and for each node under it, in the order of the code.
func (n *Node) Walk(visit func(*Node)) {
	visit(n)
	for _, child := range n.Body {
		child.Walk(visit)
	}
}

// Stages returns the stages that store something in n, in their order.
func (n *Node) Stages() (stages []*Stage) {
	n.Walk(func(m *Node) {
		if Is[Store](m) {
			stages = append(stages, m.Stage)
		}
	})
	return stages
}

// At returns the node of a loop.
func (t *Tree) At(v *index.Var) *Node {
	n := t.Root.Find(t.isLoop(v))
	need("At", n != nil, "there is no such loop")
	return n
}

func (t *Tree) isLoop(v *index.Var) func(*Node) bool {
	return func(n *Node) bool { return n.Stage == t.Stage && n.Loop() != nil && n.Loop().Var == v }
}

// own returns the stage's first statement of some type, or nil.
func own[T any](t *Tree) *Node {
	return t.Root.Find(func(n *Node) bool { return n.Stage == t.Stage && Is[T](n) })
}

// wrap puts a statement around the body of n.
func (n *Node) wrap(op any) { n.Body = []*Node{n.Stage.node(op, n.Body...)} }

func ofKind(kinds ...Kind) func(*Node) bool {
	return func(n *Node) bool { return n.Loop() != nil && slices.Contains(kinds, n.Loop().Kind) }
}

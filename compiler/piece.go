package compiler

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/compiler/tile"
)

// A Piece is a kernel with those that pack for it or finish its sums. It can be planned in other ways without
// a change to the rest of the program, since all that it reads and writes keeps the layout that the rules gave it.
// Package tune times pieces. Its cache holds the choices and a hash of the kernels that they gave, so choices that have changed their meaning are never used.
type Piece struct {
	Inputs  []Operand
	Outputs []Operand

	whole   nest.Program // with this piece's inputs, outputs and nests
	target  func(device string) ir.Target
	planned []*loop.Tree // as the rules have it
}

// An Operand is a buffer that a piece reads or writes.
type Operand struct {
	Buffer
	DType    graph.DType
	Constant bool // what is made from it and its like alone is made once, not at each run
	Bound    int  // if not 0, the elements are indices into an axis of this size, or lengths along it
}

// Untuned returns the piece as the rules plan it. Its Buffers start with the Inputs and the Outputs.
func (p *Piece) Untuned() *Program { return lowerAll(Job{Target: p.target}, &p.whole, p.planned) }

// With returns the piece as planned with a choice at each of its first decisions, where 0 is what
// the rules say. It also returns the other choices that each of its decisions offers.
func (p *Piece) With(choices []int) (program *Program, options [][]int) {
	search := &tile.Search{Choices: choices}
	return lowerAll(Job{Target: p.target}, &p.whole, p.plan(search)), search.Options()
}

func (p *Piece) plan(search *tile.Search) []*loop.Tree {
	defer p.exposeOutputs()()
	part := p.whole
	part.Nests = nest.Clone(part.Nests)
	return tile.Plan(&part, p.target, search).Group()
}

// exposeOutputs makes the outputs Visible for a while. Their readers are not in the piece, so a kernel of several nests would keep them to itself.
func (p *Piece) exposeOutputs() (undo func()) {
	hidden := slices.DeleteFunc(slices.Clone(p.whole.Outputs), func(b *nest.Buffer) bool { return b.Visible })
	set := func(visible bool) {
		for _, b := range hidden {
			b.Visible = visible
		}
	}
	set(true)
	return func() { set(false) }
}

// tune lets the job plan each piece in another way.
//
//	a tile of 6 rows by 2 vectors, by the rules     becomes     4 by 3, if that was timed to be faster
func (u *unit) tune() {
	if u.Tune == nil {
		return
	}
	pieces, pieceOf := u.pieces()
	tuned := map[*Piece][]*loop.Tree{}
	for _, p := range pieces {
		if choices := u.Tune(p); choices != nil {
			tuned[p] = p.plan(&tile.Search{Choices: choices})
		}
	}
	// Nothing reads what a piece gives until the last of its kernels has run, so the new ones take the place of that.
	planned := u.kernels
	u.kernels = nil
	for _, t := range planned {
		if p := pieceOf[t]; tuned[p] == nil {
			u.kernels = append(u.kernels, t)
		} else if t == p.planned[len(p.planned)-1] {
			u.kernels = append(u.kernels, tuned[p]...)
		}
	}
}

// pieces cuts the planned program into pieces, and returns those that can be tuned. Nodes whose nests share a kernel are in the same one.
func (u *unit) pieces() (pieces []*Piece, pieceOf map[*loop.Tree]*Piece) {
	joined := map[*graph.Node]*graph.Node{}
	root := func(node *graph.Node) *graph.Node {
		for joined[node] != nil {
			node = joined[node]
		}
		return node
	}
	for _, t := range u.kernels {
		for _, n := range t.Nests {
			if first := root(t.Nests[0].Node); root(n.Node) != first {
				joined[root(n.Node)] = first
			}
		}
	}

	byNode, readers := map[*graph.Node]*Piece{}, map[*nest.Buffer][]*Piece{}
	for _, n := range u.unplanned {
		p := byNode[root(n.Node)]
		if p == nil {
			p = &Piece{whole: nest.Program{Table: u.nests.Table}, target: u.Target}
			byNode[root(n.Node)], pieces = p, append(pieces, p)
		}
		p.whole.Nests = append(p.whole.Nests, n)
		for _, load := range n.Loads() {
			readers[load.Buffer] = append(readers[load.Buffer], p)
		}
	}
	pieceOf = map[*loop.Tree]*Piece{}
	for _, t := range u.kernels {
		p := byNode[root(t.Nests[0].Node)]
		pieceOf[t], p.planned = p, append(p.planned, t)
	}
	for _, p := range pieces {
		p.findOperands(readers)
	}
	return slices.DeleteFunc(pieces, func(p *Piece) bool {
		return p.Outputs == nil || p.isReadEarly(u.kernels, pieceOf) ||
			slices.ContainsFunc(p.whole.Nests, func(n *nest.Nest) bool { return !n.IsKernel() || n.Node == nil })
	}), pieceOf
}

// isReadEarly reports whether another piece reads some of what p gives before the last of its kernels.
func (p *Piece) isReadEarly(kernels []*loop.Tree, pieceOf map[*loop.Tree]*Piece) bool {
	between := kernels[slices.Index(kernels, p.planned[0]):slices.Index(kernels, p.planned[len(p.planned)-1])]
	return slices.ContainsFunc(between, func(t *loop.Tree) bool {
		return pieceOf[t] != p && slices.ContainsFunc(t.Loads(), func(load *nest.Value) bool { return slices.Contains(p.whole.Outputs, load.Buffer) })
	})
}

func (p *Piece) findOperands(readers map[*nest.Buffer][]*Piece) {
	seen, bounds := map[*nest.Buffer]bool{}, boundsIn(p.whole.Nests)
	add := func(buffers *[]*nest.Buffer, operands *[]Operand, b *nest.Buffer) {
		*buffers, *operands = append(*buffers, b), append(*operands, Operand{Buffer{Device: b.Device, Bytes: b.Bytes()}, b.DType, b.Constant, bounds[b]})
	}
	for _, n := range p.whole.Nests {
		for _, place := range n.Places() {
			if b := place.Buffer; !seen[b] && (b.Visible || slices.ContainsFunc(readers[b], func(reader *Piece) bool { return reader != p })) {
				add(&p.whole.Outputs, &p.Outputs, b)
			}
			seen[place.Buffer] = true
		}
	}
	for _, n := range p.whole.Nests {
		for _, load := range n.Loads() {
			if !seen[load.Buffer] {
				add(&p.whole.Inputs, &p.Inputs, load.Buffer)
			}
			seen[load.Buffer] = true
		}
	}
}

// boundsIn returns for each buffer that holds indices or lengths the size of the shortest axis that they are for.
func boundsIn(nests []*nest.Nest) map[*nest.Buffer]int {
	bounds := map[*nest.Buffer]int{}
	note := func(value *nest.Value, size int) {
		nest.Walk([]*nest.Value{value}, true, func(v *nest.Value) {
			if v.Kind == nest.Load && v.DType.IsInt() && (bounds[v.Buffer] == 0 || size < bounds[v.Buffer]) {
				bounds[v.Buffer] = size
			}
		})
	}
	for _, n := range nests {
		for _, access := range n.Accesses() {
			for _, data := range access.Data {
				note(data.Def.(*nest.Value), data.Size.Fixed())
			}
		}
		for _, limit := range n.Limits {
			note(limit.End, limit.Var.Size.Fixed())
		}
		if s := n.Stream; s != nil {
			note(s.Start, s.Row.Size.Fixed())
			note(s.End, s.Column.Size.Fixed())
		}
		if n.Guard != nil && len(n.Guard.Deps) > 0 {
			note(n.Guard, slices.MaxFunc(nest.Sizes(n.Guard.Deps), size.Compare).Fixed())
		}
	}
	return bounds
}

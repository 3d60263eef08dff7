package compiler

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/compiler/tile"
)

// A Piece is a kernel with those that pack for it or finish its sums. It can be planned in other ways without
// a change to the rest of the program, since all that it reads and writes keeps the layout that the rules gave it.
type Piece struct {
	Inputs  []Operand
	Outputs []Operand

	whole          nest.Program // with this piece's inputs and outputs
	target         func(device string) ir.Target
	nests, planned []*nest.Nest
}

// An Operand is a buffer that a piece reads or writes.
type Operand struct {
	Buffer
	DType    graph.DType
	Constant bool // what is made from it and its like alone is made once, not at each run
	Bound    int  // if not 0, the elements are indices into an axis of this size, or lengths along it
}

// Untuned returns the piece as the rules plan it. Its Buffers start with the Inputs and the Outputs.
func (p *Piece) Untuned() *Program { return p.lower(p.planned) }

// With returns the piece as planned with a choice at each of its first decisions, where 0 is what
// the rules say. It also returns the other choices that each of its decisions offers.
func (p *Piece) With(choices []int) (program *Program, options [][]int) {
	search := &nest.Search{Choices: choices}
	return p.lower(p.plan(search)), search.Options()
}

func (p *Piece) plan(search *nest.Search) []*nest.Nest {
	defer p.exposeOutputs()()
	part := p.whole
	part.Nests, part.Search = nest.Clone(p.nests), search
	tile.Plan(&part, p.target)
	return part.Nests
}

func (p *Piece) lower(planned []*nest.Nest) *Program {
	defer p.exposeOutputs()()
	part := p.whole
	part.Nests = nest.Clone(planned)
	tile.Group(&part, p.target)
	return lowerAll(&part, p.target, false)
}

// exposeOutputs makes the outputs Visible for a while. Their readers are not in the piece, so a kernel of rows or slabs would keep them to itself.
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

// tile plans the nests by the rules, and then lets the job tune each piece.
func (u *unit) tile() {
	if u.Tune == nil {
		tile.Plan(u.nests, u.Target)
		return
	}
	unplanned := nest.Clone(u.nests.Nests)
	tile.Plan(u.nests, u.Target)
	tuned := map[*graph.Node][]*nest.Nest{}
	for _, p := range u.pieces(unplanned) {
		if choices := u.Tune(p); choices != nil {
			for _, n := range p.plan(&nest.Search{Choices: choices}) {
				tuned[n.Node] = append(tuned[n.Node], n)
			}
		}
	}
	// Nothing reads a node until the last of its nests has run, so the new ones take the place of that.
	last, planned := map[*graph.Node]*nest.Nest{}, u.nests.Nests
	for _, n := range planned {
		last[n.Node] = n
	}
	u.nests.Nests = nil
	for _, n := range planned {
		if tuned[n.Node] == nil {
			u.nests.Nests = append(u.nests.Nests, n)
		} else if last[n.Node] == n {
			u.nests.Nests = append(u.nests.Nests, tuned[n.Node]...)
		}
	}
}

// pieces cuts the planned program into pieces. Nodes whose nests share a kernel are in the same one.
func (u *unit) pieces(unplanned []*nest.Nest) (pieces []*Piece) {
	grouped := *u.nests
	grouped.Nests = nest.Clone(grouped.Nests)
	tile.Group(&grouped, u.Target)
	joined := map[*graph.Node]*graph.Node{}
	root := func(n *nest.Nest) *graph.Node {
		node := n.Node
		for joined[node] != nil {
			node = joined[node]
		}
		return node
	}
	for _, k := range grouped.Kernels {
		for _, n := range k.Nests {
			if first := root(k.Nests[0]); root(n) != first {
				joined[root(n)] = first
			}
		}
	}

	pieceOf, readers := map[*graph.Node]*Piece{}, map[*nest.Buffer][]*Piece{}
	for _, n := range unplanned {
		p := pieceOf[root(n)]
		if p == nil {
			p = &Piece{whole: nest.Program{Table: u.nests.Table}, target: u.Target}
			pieceOf[root(n)], pieces = p, append(pieces, p)
		}
		p.nests = append(p.nests, n)
		for _, load := range n.Loads() {
			readers[load.Buffer] = append(readers[load.Buffer], p)
		}
	}
	for _, n := range u.nests.Nests {
		pieceOf[root(n)].planned = append(pieceOf[root(n)].planned, n)
	}
	for _, p := range pieces {
		p.findOperands(readers)
	}
	return slices.DeleteFunc(pieces, func(p *Piece) bool {
		return p.Outputs == nil || slices.ContainsFunc(p.nests, func(n *nest.Nest) bool { return n.Kind == nest.Copy || n.Node == nil })
	})
}

func (p *Piece) findOperands(readers map[*nest.Buffer][]*Piece) {
	seen, bounds := map[*nest.Buffer]bool{}, boundsIn(p.nests)
	add := func(buffers *[]*nest.Buffer, operands *[]Operand, b *nest.Buffer) {
		*buffers, *operands = append(*buffers, b), append(*operands, Operand{Buffer{Device: b.Device, Bytes: b.Bytes()}, b.DType, b.Constant, bounds[b]})
	}
	for _, n := range p.nests {
		for _, place := range n.Places() {
			if b := place.Buffer; !seen[b] && (b.Visible || slices.ContainsFunc(readers[b], func(reader *Piece) bool { return reader != p })) {
				add(&p.whole.Outputs, &p.Outputs, b)
			}
			seen[place.Buffer] = true
		}
	}
	for _, n := range p.nests {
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
		if n.Guard != nil && len(n.Guard.Deps) > 0 {
			note(n.Guard, slices.MaxFunc(nest.Sizes(n.Guard.Deps), size.Compare).Fixed())
		}
	}
	return bounds
}

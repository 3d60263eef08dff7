package plan

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// A Go loop that applies the same weights many times, as over the steps of an episode, leaves a graph whose structure depends on the
// number of rounds. Each would be a long compile for one short run. So such a graph is cut into pieces, at places that are chosen by
// the ops before them alone. Every round is then cut alike, and a few small plans serve any number of rounds:
//
//	a b c a b c a b c d      becomes      a b | c a b | c a b | c d

const (
	minRounds   = 6       // products with one weight, which make a graph of large tensors an unrolled loop
	tinyBytes   = 4 << 10 // the mean result of a graph for which that need not be asked, since fusing saves it little
	maxWhole    = 3       // structures that begin alike and are compiled whole, since most loops have one
	maxCompiles = 10      // of one structure, whose offsets vary in too many ways
	minNodes    = 100     // of a graph that is cut
	maxNodes    = 20_000  // of an unrolled loop that is compiled whole
	beginning   = 128     // bytes of a signature

	minPiece, maxPiece = 8, 32 // ops; longer pieces come in so many kinds that compiling them costs more than it saves
	cutContext         = 4     // how many ops decide whether a cut follows them
	wideConcat         = 5     // sources, from which a Concat is a piece of its own
)

// wholeLoops counts the structures that have been compiled whole, by their beginning.
var wholeLoops = cache[atomic.Int32]{generation: 512}

// isVaryingLoop reports whether g is an unrolled loop that has no plan, and has needed too many.
func (g *Subgraph) isVaryingLoop() bool {
	if len(g.entries) < minNodes {
		return false
	}
	structures, known := wholeLoops.entry(g.signature[:beginning]), families.has(g.signature)
	if known && (structures.Load() <= maxWhole && families.entry(g.signature).compiles.Load() < maxCompiles || exactPlans.has(g.key(false))) {
		return false
	}
	return g.isUnrolled() && (known || len(g.entries) > maxNodes || structures.Add(1) > maxWhole)
}

// isUnrolled reports whether g can be cut, and loses little by that.
func (g *Subgraph) isUnrolled() bool {
	if g.hasGroups() || slices.ContainsFunc(g.outputs, func(i int) bool { return g.entries[i].input >= 0 }) {
		return false
	}
	products, bytes := make([]int32, len(g.entries)), 0
	for i, e := range g.entries {
		op := e.node.Op
		if e.input >= 0 || op.IsView() {
			continue
		} else if op == graph.Result || op == graph.Collective || op == graph.QuantizedProduct {
			return false
		}
		bytes += e.node.Bytes()
		for _, s := range g.sourcesOf(i) {
			for op.IsComposite() && g.entries[s].sources == 1 {
				s = g.sourcesOf(s)[0]
			}
			if g.entries[s].input >= 0 && op.IsComposite() {
				products[s]++
			}
		}
	}
	return bytes <= tinyBytes*len(g.entries) || slices.Max(products) >= minRounds
}

// A cutter runs a subgraph in pieces. Its ops are the entries that a piece may store; the others, such as views, go to each piece that reads them.
type cutter struct {
	*Subgraph
	ops     []int
	place   []int     // of each entry among the ops, or -1
	lastUse []int     // of each op: the place of the last that reads it
	values  []Binding // of the inputs, and of the ops that have been stored

	piece    Subgraph    // the current one
	start    int         // its place
	read     []int       // the entries that are its inputs
	bound    []Binding   // their values
	included []inclusion // of each entry
}

// An inclusion is the number of an entry in a piece, which goes by its start plus one.
type inclusion struct{ piece, number int }

// runInPieces does what the subgraph's plan would.
func (g *Subgraph) runInPieces(inputs []Binding) (outputs []*device.Buffer) {
	c := cutters.Get().(*cutter)
	c.begin(g)
	for i, e := range g.entries {
		if e.input >= 0 {
			c.values[i] = inputs[e.input]
		}
	}
	for start := 0; start < len(c.ops); {
		end := c.nextCut(start)
		c.run(start, end)
		start = end
	}
	for _, i := range g.outputs {
		outputs = append(outputs, c.values[i].Buffer)
	}
	c.end()
	checkWitnesses(outputs, g.Failures)
	return outputs
}

var cutters = sync.Pool{New: func() any { return new(cutter) }}

// zeroed returns n zeros, in the memory of old if that has room.
func zeroed[T any](old []T, n int) []T { return append(old[:0], make([]T, n)...) }

func (c *cutter) begin(g *Subgraph) {
	n := len(g.entries)
	c.Subgraph, c.ops = g, c.ops[:0]
	c.place, c.lastUse, c.values, c.included = zeroed(c.place, n), zeroed(c.lastUse, n), zeroed(c.values, n), zeroed(c.included, n)
	mustStore := make([]bool, n)
	for i := range g.entries {
		for _, s := range c.sourcesOf(i) {
			mustStore[s] = mustStore[s] || c.isWide(i)
		}
	}
	for _, i := range g.outputs {
		mustStore[i] = true
	}
	for i, e := range g.entries {
		if c.place[i] = -1; e.input >= 0 || !mustStore[i] && (e.sources == 0 || e.node.Op.IsView()) {
			continue
		}
		c.place[i], c.ops = len(c.ops), append(c.ops, i)
		for _, s := range c.sourcesOf(i) {
			c.lastUse[c.underViews(s)] = c.place[i]
		}
	}
	for _, i := range g.outputs {
		c.lastUse[i] = len(c.ops)
	}
}

// end keeps the cutter's memory for another run, but none of its nodes or buffers.
func (c *cutter) end() {
	clear(c.values)
	c.Subgraph, c.piece, c.bound = nil, Subgraph{}, nil
	cutters.Put(c)
}

func (c *cutter) isWide(i int) bool {
	return c.entries[i].node.Op == graph.Concat && len(c.sourcesOf(i)) >= wideConcat
}

func (c *cutter) underViews(i int) int {
	for c.place[i] < 0 && len(c.sourcesOf(i)) > 0 {
		i = c.sourcesOf(i)[0]
	}
	return i
}

// nextCut returns the end of the piece that begins at a place: the first within reach that has the least hash of the ops before it.
func (c *cutter) nextCut(start int) (end int) {
	if c.isWide(c.ops[start]) {
		return start + 1
	}
	least := ^uint64(0)
	for at := start + 1; at <= start+maxPiece; at++ {
		if at == len(c.ops) || c.isWide(c.ops[at]) {
			if end == 0 {
				return at
			}
			break
		}
		if at-start < minPiece {
			continue
		}
		var hash uint64
		for _, i := range c.ops[at-cutContext : at] {
			hash = (hash + uint64(c.entries[i].node.Op)) * 0x9e3779b97f4a7c15
		}
		if hash >>= 1; c.grows(c.ops[at-1]) {
			hash |= 1 << 63
		}
		if hash < least {
			least, end = hash, at
		}
	}
	return end
}

// grows reports whether an op is larger than all that it reads, as a product of broadcasts is before it is summed.
func (c *cutter) grows(i int) bool {
	return !slices.ContainsFunc(c.sourcesOf(i), func(s int) bool { return c.entries[c.underViews(s)].node.Size() >= c.entries[i].node.Size() })
}

// run computes the ops between two places, stores those that are read later, and frees what is not.
func (c *cutter) run(start, end int) {
	if last := c.ops[end-1]; c.isWide(last) && c.join(last) {
		c.free(c.sourcesOf(last), end)
		return
	}
	p := &c.piece
	*p = Subgraph{Inputs: p.Inputs[:0], signature: p.signature[:0], numbers: p.numbers[:0], entries: p.entries[:0], sources: p.sources[:0], outputs: p.outputs[:0], offsets: p.offsets[:0]}
	c.start, c.read, c.bound = start, c.read[:0], c.bound[:0]
	stored := make([]int, 0, maxPiece)
	for _, i := range c.ops[start:end] {
		if number := c.include(i); c.lastUse[i] >= end {
			p.outputs, stored = append(p.outputs, number), append(stored, i)
		}
	}
	p.finishSignature()
	for i, b := range p.Plan().Run(c.bound, nil, Replay{}) {
		c.values[stored[i]].Buffer = b
	}
	c.free(c.read, end)
}

// include adds an entry to the piece, with all that it needs, and returns its number there.
func (c *cutter) include(i int) int {
	if in := c.included[i]; in.piece == c.start+1 {
		return in.number
	}
	p, e := &c.piece, c.entries[i]
	var number int
	if e.input >= 0 || 0 <= c.place[i] && c.place[i] < c.start {
		number = p.appendInput(Input{Node: e.node, Scalar: c.values[i].Buffer == nil})
		c.read, c.bound = append(c.read, i), append(c.bound, c.values[i])
	} else {
		sources := make([]int, 0, 4)
		for _, s := range c.sourcesOf(i) {
			sources = append(sources, c.include(s))
		}
		p.sources = append(p.sources, sources...)
		if number = p.appendOp(e.node, len(sources)); e.node.Op == graph.Slice || e.node.Op == graph.Pad {
			p.offsets = append(p.offsets, len(p.numbers)-1)
		}
	}
	c.included[i] = inclusion{c.start + 1, number}
	return number
}

// join does a Concat as copies, which need no plan for each count, if its sources follow each other in memory.
func (c *cutter) join(i int) (done bool) {
	n := c.entries[i].node
	if graph.Count(n.Shape[:n.Ints[0]]) != 1 || n.DType.Size()%4 != 0 ||
		slices.ContainsFunc(c.sourcesOf(i), func(s int) bool { return c.values[s].Buffer == nil }) {
		return false
	}
	d := device.Of(n.Device)
	whole, offset := d.NewBuffer(n.Bytes()), 0
	d.Renew(whole.Span)
	for _, s := range c.sourcesOf(i) {
		c.values[s].Buffer.CopyTo(accel.Span{Block: whole.Span.Block, Offset: whole.Span.Offset + offset})
		whole.SetDoubts(whole.Doubts().And(c.values[s].Buffer.Doubts()))
		offset += c.entries[s].node.Bytes()
	}
	c.values[i].Buffer = whole
	return true
}

func (c *cutter) free(read []int, end int) {
	for _, i := range read {
		if b := c.values[i].Buffer; c.place[i] >= 0 && c.lastUse[i] < end && b != nil {
			b.Release()
			c.values[i].Buffer = nil
		}
	}
}

package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	chunkBytes = 16 // the most that a thread moves at once
	bankChunks = 8  // how many chunks it takes to cover all the banks of shared memory
)

// A sharedTile is a matrix in a group's shared memory. It lies as its source does, in lines of neighbouring elements,
// and a matrix unit can read it either way round:
//
//	finish := tile.fetch(source)
//	...                                      // work that hides the wait
//	l.commitCopies()
//	finish()
//	l.awaitCopies(0)
//	words := tile.fragments(unit.A, ...)
//
// Chunks of 16 bytes change places within their line, by an XOR with the line's number. Then neither a run along a line nor one
// across eight lines meets a bank twice.
type sharedTile struct {
	*lowerer
	buffer        *ir.Buffer // of words, which are U32s for a matrix unit and otherwise the elements themselves
	start         index.Expr // a multiple of a chunk
	lines, length int        // the length counts elements, and makes whole chunks
	perWord       int        // how many elements a word holds: 2 for halves, and otherwise 1
	pairsLines    bool       // a word's halves are from two lines, which suits a tile that is only read transposed, and not by LoadMatrices
	unswizzled    bool       // for a tile that is only ever read along its lines
	skippedBits   int        // if neighbouring threads take lines that are not neighbours, the low bits of the lines' numbers that they share
}

// words is how much of its buffer the tile takes.
func (t sharedTile) words() int { return t.lines * t.length / t.perWord }

// inWord returns how many lines, and how many elements of each, share a word.
func (t sharedTile) inWord() (lines, elements int) {
	if t.pairsLines {
		return t.perWord, 1
	}
	return 1, t.perWord
}

// shifted returns the tile that lies so many words further on, as another stage of a pipeline does.
func (t sharedTile) shifted(words index.Expr) sharedTile {
	t.start = t.start.Add(words)
	return t
}

// place returns the address of some words of a line of words, which must lie in one chunk.
func (t sharedTile) place(line, word index.Expr, lanes int) ir.Address {
	_, elements := t.inWord()
	perChunk, perLine := chunkBytes/t.buffer.Elem.Size(), t.length/elements
	if span := size.GCD(perLine/perChunk, bankChunks); span > 1 && !t.unswizzled {
		chunk, within := word.Div(perChunk)
		high, low := chunk.Div(span)
		// The key is the line's last three bits in reverse. Short lines need fewer, since neighbours start in different banks.
		var key index.Expr
		for bit := 1; bit < span; bit *= 2 {
			key = key.Add(bitOf(line, bankChunks/2/bit<<t.skippedBits).Times(bit))
		}
		low = t.variable(t.Do(ir.Xor, t.index(low), t.index(key)), size.Of(span))
		word = high.Times(span).Add(low).Times(perChunk).Add(within)
	}
	return t.address(t.buffer, t.start.Add(line.Times(perLine)).Add(word).Add(t.lane(lanes)))
}

// bitOf returns 1 if a number has the bit of some weight set, and otherwise 0.
func bitOf(number index.Expr, weight int) index.Expr {
	high, _ := number.Div(weight)
	_, bit := high.Div(2)
	return bit
}

// A tileSource says what to put in a sharedTile.
type tileSource struct {
	value *nest.Value // for two elements a word, a half
	lanes int         // how many neighbours in a line a thread fetches at once: a power of two, and at most a chunk
	// at returns the point at which the value is so many elements of a line, from the first on. If the mask is set and false, they are zeros.
	// Where it is, the point may stray if the value isPlainLoad, and otherwise may not.
	at func(line, first index.Expr, lanes int) (p *point, mask *ir.Instr)
}

// isPlainLoad reports whether a value is a load that needs no other, so that one mask can keep it from touching memory.
func isPlainLoad(v *nest.Value) bool {
	plain := v.Kind == nest.Load && v.Span() == 1
	nest.Walk(v.Operands(), false, func(x *nest.Value) { plain = plain && x.Kind != nest.Load })
	return plain
}

// fetch has the group start to fill the tile, which no thread may still be reading. Neighbouring threads take neighbouring elements.
// What is neither computed nor unaligned goes by asynchronous copies, if the target has them. The rest waits in registers until finish is called.
func (t sharedTile) fetch(from tileSource) (finish func()) {
	lines, elements := t.inWord()
	length := max(from.lanes, elements) // of the piece that a thread takes at a time
	pieces := size.Of(t.lines / lines * t.length / length)
	var stores []func()
	for round := range pieces.CeilDiv(t.threads).Fixed() {
		piece := t.thread.Plus(round * t.threads)
		line, first := piece.Min(pieces.Plus(-1)).Times(length).Div(t.length)
		word, _ := first.Div(elements)
		to := func(skip, words int) ir.Address {
			a := t.place(line, word.Plus(skip), words)
			a.Mask = t.below(piece, pieces)
			return a
		}
		var runs []func() *ir.Instr
		for i := range lines * length / from.lanes {
			p, mask := from.at(line.Times(lines).Plus(i%lines), first.Plus(i/lines), from.lanes)
			if t.pairsLines || !p.copyAsync(to(0, 1), from, mask) {
				runs = append(runs, p.prefetch(from.value, mask))
			}
		}
		stores = append(stores, func() {
			for i, words := range slices.Collect(slices.Chunk(t.pack(runs, from.lanes), chunkBytes/4)) {
				t.Store(to(i*len(words), len(words)), t.vector(words))
			}
		})
	}
	t.KeepOrder()
	return func() {
		t.KeepOrder()
		for _, store := range stores {
			store()
		}
	}
}

// copyAsync starts a copy of a source's lanes at this point, and reports whether it could.
func (p *point) copyAsync(to ir.Address, from tileSource, mask *ir.Instr) bool {
	bytes := from.lanes * from.value.DType.Size()
	if !p.Target.AsyncCopies || from.value.Kind != nest.Load || bytes < 4 {
		return false
	}
	a := p.place(from.value)
	if a.Mask = p.both(a.Mask, mask); a.Lanes != from.lanes || a.Lanes > 1 && (!a.Aligned || a.Stride != 1) || a.Mask != nil && a.Mask.Lanes > 1 {
		return false
	}
	if to.Mask == nil {
		p.CopyAsync(to, a, bytes)
	} else {
		p.ifAny(to.Mask, func() { p.CopyAsync(to, a, bytes) })
	}
	return true
}

// prefetch does the loads of a value, and returns what computes the rest: the value, or zero where a mask is false.
func (p *point) prefetch(v *nest.Value, mask *ir.Instr) func() *ir.Instr {
	if isPlainLoad(v) {
		a := p.place(v)
		a.Mask = p.both(a.Mask, mask)
		x := p.Load(a)
		return func() *ir.Instr { return x }
	}
	nest.Walk([]*nest.Value{v}, false, func(x *nest.Value) {
		if x.Kind == nest.Load {
			p.value(x)
		}
	})
	return func() *ir.Instr {
		x := p.value(v)
		if mask == nil {
			return x
		}
		return p.Do(ir.Select, mask, x, p.Bits(x.Kind, 0))
	}
}

// pack returns the words that hold some runs of elements. If there are two, each has a half of every word.
func (t sharedTile) pack(runs []func() *ir.Instr, lanes int) (words []*ir.Instr) {
	elements := make([]*ir.Instr, len(runs)*lanes)
	for i, run := range runs {
		x := t.Bitcast(run(), t.buffer.Elem)
		for lane := range lanes {
			elements[lane*len(runs)+i] = t.Lane(x, lane)
		}
	}
	if t.perWord == 1 {
		return elements
	}
	for both := range slices.Chunk(elements, 2) {
		words = append(words, t.pair(both[0], both[1]))
	}
	return words
}

// pair returns the word that holds two halves.
func (o ops) pair(low, high *ir.Instr) *ir.Instr { return o.Do(ir.Or, low, o.with(ir.Shl, high, 16)) }

// vector returns a value with the given lanes.
func (o ops) vector(lanes []*ir.Instr) *ir.Instr {
	if len(lanes) == 1 {
		return lanes[0]
	}
	return o.Join(lanes)
}

// commitCopies makes a batch of what has been fetched since the last one.
func (l *lowerer) commitCopies() {
	if l.Target.AsyncCopies {
		l.CommitCopies()
	}
}

// awaitCopies has the group wait until it can read all that it has fetched and finished, but for the latest few batches.
func (l *lowerer) awaitCopies(but int) {
	if l.Target.AsyncCopies {
		l.AwaitCopies(but)
	}
	l.Barrier()
}

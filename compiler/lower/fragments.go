package lower

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A matrixRow is some of a matrix unit's first or second factors, which lie in a tile at the same terms and evenly spaced positions.
type matrixRow struct {
	layout         ir.Layout  // the unit's A or B
	transposed     bool       // the tile has a line for each term, and not for each position
	position, term index.Expr // of the first element of the first; multiples of a matrix's size
	count, stride  int        // a power of two of them, so many positions apart
}

// loadedLayout is how LoadMatrices deals a matrix out to the threads.
var loadedLayout = [][2]int{{0, 1}, {0, 2}, {1, 0}, {2, 0}, {4, 0}}

// fragments returns this thread's words of each of some matrices, for MatrixMulAdd.
func (t sharedTile) fragments(m matrixRow) [][]*ir.Instr {
	all := ir.Layout{Thread: m.layout.Thread, Value: slices.Clone(m.layout.Value)}
	for bit := 1; bit < m.count; bit *= 2 {
		all.Value = append(all.Value, [2]int{bit * m.stride, 0})
	}
	load := t.loadWords
	switch isSplit := m.transposed && t.perWord == 2 && !t.pairsLines; { // a word's halves are on two lines
	case t.Target.LoadsMatrices && slices.Equal(all.Thread, loadedLayout) && (isSplit || !m.transposed):
		load = t.loadMatrices
	case isSplit:
		load = t.loadHalves
	}
	var words []*ir.Instr
	for len(words) < all.Values() {
		words = append(words, load(m, all, len(words))...)
	}
	return slices.Collect(slices.Chunk(words, m.layout.Values()))
}

// placeIn returns which element of a matrix one of this thread's values is.
func (l *lowerer) placeIn(layout ir.Layout, value int) (first, second index.Expr) {
	start := layout.Place(0, value)
	first, second = index.Const(start[0]), index.Const(start[1])
	for bit, step := range layout.Thread {
		isSet := bitOf(l.thread, 1<<bit)
		first, second = first.Add(isSet.Times(step[0])), second.Add(isSet.Times(step[1]))
	}
	return first, second
}

// valuesInLine returns how many of a thread's values, at most, are neighbours along the first or the second axis of a matrix.
func valuesInLine(layout ir.Layout, axis, most int) int {
	lanes := 1
	for _, step := range layout.Value {
		if lanes == most || step[axis] != lanes || step[1-axis] != 0 {
			break
		}
		lanes *= 2
	}
	return lanes
}

// loadMatrices loads up to four values, from one on. Each is a square of eight lines, and a thread points at one of all those lines.
func (t sharedTile) loadMatrices(m matrixRow, all ir.Layout, value int) []*ir.Instr {
	squares := all.Value[:min(2, len(all.Value))]
	pointers := ir.Layout{Thread: slices.Concat(make([][2]int, 3), squares), Value: all.Value}
	position, word := t.placeIn(pointers, value)
	line, element := m.position.Add(position), m.term.Add(word.Times(t.perWord))
	if m.transposed {
		line, element = element, line
	}
	_, within := t.thread.Div(8)
	word, _ = element.Div(t.perWord)
	return t.LoadMatrices(t.place(line.Add(within), word, 1), 1<<len(squares), m.transposed)
}

// loadWords loads the values, from one on, that are neighbours in a line.
func (t sharedTile) loadWords(m matrixRow, all ir.Layout, value int) (words []*ir.Instr) {
	position, word := t.placeIn(all, value)
	firstWord, _ := m.term.Div(t.perWord)
	line, word, axis := m.position.Add(position), firstWord.Add(word), 1
	if m.transposed {
		line, word, axis = word, line, 0
	}
	run := t.Load(t.place(line, word, valuesInLine(all, axis, chunkBytes/4)))
	for i := range run.Lanes {
		words = append(words, t.Lane(run, i))
	}
	return words
}

// loadHalves puts a value together from two lines.
func (t sharedTile) loadHalves(m matrixRow, all ir.Layout, value int) []*ir.Instr {
	position, word := t.placeIn(all, value)
	line := m.term.Add(word.Times(2))
	word, odd := m.position.Add(position).Div(2)
	shift := t.Bitcast(t.index(odd.Times(16)), ir.U32)
	half := func(line index.Expr) *ir.Instr { return t.Do(ir.Shr, t.Load(t.place(line, word, 1)), shift) }
	return []*ir.Instr{t.pair(t.with(ir.And, half(line), 0xffff), half(line.Plus(1)))}
}

package lower

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A cell is the place of an element, counted from the first that this thread has.
type cell struct{ row, column int }

// A grid is this thread's share of a matrix with all of its warp's rows.
type grid struct {
	start index.Expr // the thread's first column
	cells []cell
	at    map[cell]*ir.Instr
}

// cellsOf returns where a thread's values lie in the unit's matrix of results that starts at a cell.
func cellsOf(u *ir.MatrixUnit, first cell) []cell {
	cells := make([]cell, u.C.Values())
	for value := range cells {
		place := u.C.Place(0, value)
		cells[value] = cell{first.row + place[0], first.column + place[1]}
	}
	return cells
}

// shapeOf returns a grid of so many columns, without values.
func (s *stream) shapeOf(u *ir.MatrixUnit, columns int) *grid {
	g := &grid{}
	_, g.start = s.placeIn(u.C, 0)
	for column := 0; column < columns; column += u.Columns {
		for matrix := range s.Each {
			g.cells = append(g.cells, cellsOf(u, cell{matrix * u.Rows, column})...)
		}
	}
	return g
}

// newGrid returns a grid of Vars at zero.
func (s *stream) newGrid(u *ir.MatrixUnit, columns int) *grid {
	return s.shapeOf(u, columns).with(func(cell) *ir.Instr { return s.Var(s.Float(ir.F32, 0)) })
}

// with returns a grid of the same shape with other values.
func (g *grid) with(value func(cell) *ir.Instr) *grid {
	at := make(map[cell]*ir.Instr, len(g.cells))
	for _, c := range g.cells {
		at[c] = value(c)
	}
	return &grid{g.start, g.cells, at}
}

func (g *grid) inRow(row int) []cell {
	return slices.DeleteFunc(slices.Clone(g.cells), func(c cell) bool { return c.row != row })
}

// rows returns those of this thread's cells, which all grids share.
func (s *stream) rows() (rows []int) {
	for _, c := range s.shapeOf(&s.Scores, 1).cells {
		if !slices.Contains(rows, c.row) {
			rows = append(rows, c.row)
		}
	}
	return rows
}

// inTile returns which row of the tile a cell's is.
func (s *stream) inTile(row int) index.Expr {
	first, _ := s.placeIn(s.Scores.C, 0)
	return s.own.Add(first).Plus(row)
}

// atRow moves a point to a cell's row. Past the last, it repeats that one.
func (s *stream) atRow(p *point, row int) *point {
	return p.moved(s.Row, s.first.Add(s.inTile(row)).Min(s.Row.Size.Plus(-1)))
}

// declareTiles declares the shared memory.
func (s *stream) declareTiles() {
	ofRows, ofColumns := s.stage.StreamedFactors()
	buffer, words := s.Declare(ir.Buffer{Elem: ir.U32, Local: true, Written: true}), 0
	add := func(lines, length, perWord int) sharedTile {
		t := sharedTile{lowerer: s.lowerer, buffer: buffer, start: index.Const(words), lines: lines, length: length, perWord: perWord}
		words += t.words()
		return t
	}
	s.tiles = map[*nest.Value]sharedTile{}
	for _, factor := range ofColumns {
		t := add(s.Width, s.Padded(s.Depth(factor).Size.Fixed()), s.PerWord())
		isInner := slices.ContainsFunc(s.stage.Values(nest.Inner), func(inner *nest.Value) bool { return inner.Args[1] == factor })
		if !isInner && s.Unit != nil && (s.PerWord() == 1 || !s.Target.LoadsMatrices) { // it is read only across its lines, and by words
			t.pairsLines, t.skippedBits = s.PerWord() == 2, bits.TrailingZeros(uint(valuesInLine(s.Sums.B, 1, s.Sums.Words)))
		}
		s.tiles[factor] = t
	}
	s.stageWords, words = words, words*s.Stages
	for _, factor := range ofRows {
		if !s.Holds {
			s.tiles[factor] = add(s.Height(), s.Padded(s.Depth(factor).Size.Fixed()), s.PerWord())
		}
	}
	for range s.stage.WeightedSums() {
		if s.Exchanges {
			s.exchanged = append(s.exchanged, add(s.Height(), s.Width, 1))
		}
	}
	buffer.Size = words
}

// source returns where a tile gets a factor, from a row or a column on. It has zeros past the depth, and from the position end on, if that is set.
func (s *stream) source(p *point, factor *nest.Value, along *index.Var, first index.Expr, end *ir.Instr) tileSource {
	depth, value := s.Depth(factor), factor
	if s.PerWord() == 2 {
		value = factor.Args[0]
	}
	return tileSource{value: value, lanes: chunkBytes / value.DType.Size(), at: func(line, element index.Expr, lanes int) (*point, *ir.Instr) {
		position, mask := first.Add(line), s.below(element, depth.Size)
		if end != nil {
			mask = s.both(mask, s.Do(ir.Less, s.index(position), end))
		}
		if end == nil || value.Kind != nest.Load {
			position = position.Min(along.Size.Plus(-1))
		}
		return p.moved(along, position).moved(depth, element.Min(depth.Size.Plus(-lanes)).Add(s.lane(lanes))), mask
	}}
}

// fetchRows brings the factors of the tile's rows to where they stay.
func (s *stream) fetchRows() {
	ofRows, _ := s.stage.StreamedFactors()
	s.held = map[*nest.Value][][][]*ir.Instr{}
	for _, factor := range ofRows {
		from := s.source(s.point, factor, s.Row, s.first, nil)
		if !s.Holds {
			s.tiles[factor].fetch(from)()
			continue
		}
		for term := 0; term < s.Padded(s.Depth(factor).Size.Fixed()); term += s.Scores.Words * s.PerWord() {
			s.held[factor] = append(s.held[factor], s.ownFragments(s.Scores.A, func(matrix, value int) *ir.Instr {
				row, word := s.placeIn(s.Scores.A, value)
				p, mask := from.at(s.own.Add(row).Plus(matrix*s.Scores.Rows), word.Times(s.PerWord()).Plus(term), s.PerWord())
				x := p.prefetch(from.value, mask)()
				if s.PerWord() == 1 {
					return s.Bitcast(x, ir.U32)
				}
				return s.pair(s.Lane(x, 0), s.Lane(x, 1))
			}))
		}
	}
	if !s.Holds && s.Stages == 1 { // otherwise they are awaited with the first columns
		s.commitCopies()
		s.awaitCopies(0)
	}
}

// ownFragments returns the words of each of the warp's matrices of rows.
func (s *stream) ownFragments(layout ir.Layout, word func(matrix, value int) *ir.Instr) [][]*ir.Instr {
	fragments := make([][]*ir.Instr, s.Each)
	for matrix := range fragments {
		for value := range layout.Values() {
			fragments[matrix] = append(fragments[matrix], word(matrix, value))
		}
	}
	return fragments
}

// fetchColumns starts to fill a stage with the factors of some columns. Those from end on, which no row sees, are zeros.
func (s *stream) fetchColumns(p *point, first index.Expr, end *ir.Instr, stage index.Expr) (finish func()) {
	_, ofColumns := s.stage.StreamedFactors()
	var finishes []func()
	for _, factor := range ofColumns {
		finishes = append(finishes, s.tiles[factor].shifted(stage).fetch(s.source(p, factor, s.Column, first, end)))
	}
	s.commitCopies()
	return func() {
		for _, finish := range finishes {
			finish()
		}
	}
}

// innerProducts returns those of the warp's rows with the columns of a stage.
func (s *stream) innerProducts(inner *nest.Value, stage index.Expr) *grid {
	u, products, columns := &s.Scores, s.newGrid(&s.Scores, s.Width), s.tiles[inner.Args[1]].shifted(stage)
	s.multiply(u, products, columns, false, func(step int, term index.Expr) [][]*ir.Instr {
		if s.Holds {
			return s.held[inner.Args[0]][step]
		}
		return s.tiles[inner.Args[0]].fragments(matrixRow{layout: u.A, position: s.own, term: term, count: s.Each, stride: u.Rows})
	})
	return products
}

// addWeighted adds to each sum the product of its weights and its factor in a stage.
func (s *stream) addWeighted(weights []*grid, stage index.Expr) {
	u := &s.Sums
	for i, tile := range s.exchanged {
		for run := range slices.Chunk(weights[i].cells, valuesInLine(s.Scores.C, 1, chunkBytes/4)) {
			s.Store(tile.place(s.inTile(run[0].row), weights[i].start.Plus(run[0].column), len(run)), s.Bitcast(s.lanesAt(weights[i].at, run), ir.U32))
		}
	}
	if s.Exchanges {
		s.Barrier()
	}
	// The weights are F32s, and this is how they lie before any are made halves.
	wide := u.A
	if s.PerWord() == 2 {
		wide = ir.Layout{Thread: inHalves(u.A.Thread), Value: append([][2]int{{0, 1}}, inHalves(u.A.Value)...)}
	}
	for i, sum := range s.sums {
		s.multiply(u, sum.grid, s.tiles[sum.Factor].shifted(stage), true, func(step int, term index.Expr) (fragments [][]*ir.Instr) {
			if s.Exchanges {
				fragments = s.exchanged[i].fragments(matrixRow{layout: wide, position: s.own, term: term, count: s.Each, stride: u.Rows})
			} else {
				fragments = s.ownFragments(wide, func(matrix, value int) *ir.Instr {
					place := wide.Place(0, value)
					return weights[i].at[cell{matrix*u.Rows + place[0], step*u.Words*s.PerWord() + place[1]}]
				})
			}
			return s.ownFragments(u.A, func(matrix, value int) *ir.Instr {
				if s.PerWord() == 1 {
					return s.Bitcast(fragments[matrix][value], ir.U32)
				}
				both := fragments[matrix][2*value:]
				return s.narrowPair(s.Bitcast(both[0], ir.F32), s.Bitcast(both[1], ir.F32), sum.Factor.Args[0].DType)
			})
		})
	}
}

// inHalves returns the steps of a factor's layout, in halves instead of words.
func inHalves(steps [][2]int) (halves [][2]int) {
	for _, step := range steps {
		halves = append(halves, [2]int{step[0], 2 * step[1]})
	}
	return halves
}

// lanesAt returns a vector of the values in some cells.
func (s *stream) lanesAt(at map[cell]*ir.Instr, cells []cell) *ir.Instr {
	lanes := make([]*ir.Instr, len(cells))
	for i, c := range cells {
		lanes[i] = at[c]
	}
	return s.vector(lanes)
}

// multiply adds to some Vars the product of the warp's rows and a tile, along whose lines the terms lie unless it is transposed.
// rows gives their fragments from a term on. Only with a matrix unit are the steps written out, and so have numbers.
func (s *stream) multiply(u *ir.MatrixUnit, sums *grid, tile sharedTile, transposed bool, rows func(step int, term index.Expr) [][]*ir.Instr) {
	columns, terms, each := tile.lines, tile.length, u.Words*s.PerWord()
	if transposed {
		columns, terms = terms, columns
	}
	atOnce := size.GCD(columns/u.Columns, max(1, 4/u.B.Values())) // what one LoadMatrices gives
	add := func(step int, term index.Expr) {
		first := rows(step, term)
		for column := 0; column < columns; column += atOnce * u.Columns {
			loaded := tile.fragments(matrixRow{layout: u.B, transposed: transposed, position: index.Const(column), term: term, count: atOnce, stride: u.Columns})
			for j, second := range loaded {
				for i := range first {
					var vars []*ir.Instr
					for _, c := range cellsOf(u, cell{i * u.Rows, column + j*u.Columns}) {
						vars = append(vars, sums.at[c])
					}
					s.mulAdd(u, first[i], second, vars)
				}
			}
		}
	}
	if s.Unit == nil {
		s.count(terms/each, func(step index.Expr) { add(-1, step.Times(each)) })
		return
	}
	for step := range terms / each {
		add(step, index.Const(step*each))
	}
}

// mulAdd adds the product of two matrices to a third, of Vars.
func (s *stream) mulAdd(u *ir.MatrixUnit, a, b, sums []*ir.Instr) {
	switch {
	case s.Transposed:
		s.MatrixMulAdd(s.Unit, b, a, sums)
	case s.Unit != nil:
		s.MatrixMulAdd(s.Unit, a, b, sums)
	default:
		for value, word := range b {
			place := u.B.Place(0, value)
			s.Set(sums[place[0]], s.Do(ir.MulAdd, s.Bitcast(a[place[1]], ir.F32), s.Bitcast(word, ir.F32), s.Get(sums[place[0]])))
		}
	}
}

package linalg

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// The kernels take an element's terms off it one by one, in order, each rounded once. So the bits of a result
// depend neither on the tiles nor on the threads, and two equal rows cancel exactly.
const (
	tileVectors = 3
	maxDepth    = 256     // of a product, so that a tile's factors stay in the cache
	minShared   = 1 << 21 // multiplications that are worth several threads
	sharedTasks = 32
)

// A form says which kernel is wanted.
type form uint8

const (
	product form = iota
	substitution
	panel

	// These are added to one of those.
	edge   form = 4  // its tiles are one vector wide, and may hang over the last column
	shared form = 8  // among threads
	double form = 16 // of float64
)

var kernels [2 * double]atomic.Pointer[kernel]

// An operand is a view as a kernel sees it.
type operand struct {
	buffer              *ir.Buffer
	start, down, across *ir.Instr
}

// A tiler writes a kernel that changes c, given a and b, a tile at a time.
type tiler struct {
	simd.Builder
	edge                 bool
	a, b, c              operand
	rows, columns, depth *ir.Instr
	vectors              int
}

type kernel struct {
	simd.Kernel
	width int // of a tile
}

func kernelOf[T simd.Float](f form) *kernel {
	if simd.Kind[T]() == ir.F64 {
		f |= double
	}
	if kernels[f].Load() == nil {
		kernels[f].CompareAndSwap(nil, compile(f, simd.Kind[T]()))
	}
	return kernels[f].Load()
}

func compile(f form, kind ir.Kind) *kernel {
	t := tiler{Builder: simd.NewBuilder("eliminate", kind), edge: f&edge != 0, vectors: tileVectors}
	t.a.buffer, t.b.buffer, t.c.buffer = t.Array(false), t.Array(false), t.Array(true)
	t.Numbers(&t.rows, &t.columns, &t.depth, &t.a.start, &t.a.down, &t.a.across, &t.b.start, &t.b.down, &t.c.start, &t.c.down)
	height, tasks, work, write := t.Target.Registers/(tileVectors+1), 1, minShared/8, t.product
	if f%edge == panel {
		t.Tasks(1, 0, func(*ir.Instr) { t.panel() })
		return &kernel{t.Compile(work), leaf}
	}
	if t.edge {
		t.vectors = 1
	}
	if f&shared != 0 {
		tasks, work = sharedTasks, 1<<30
	}
	if f%edge == substitution {
		height, write = leaf, t.substitute
	}
	height = min(max(height, 1), leaf)
	width := t.vectors * t.Lanes
	count := func(n *ir.Instr, each int) *ir.Instr { return t.Do(ir.Div, t.Do(ir.Add, n, t.N(each-1)), t.N(each)) }
	down := count(t.rows, height)
	tiles := t.Do(ir.Mul, down, count(t.columns, width))
	t.Tasks(tasks, 0, func(task *ir.Instr) {
		first := func(task *ir.Instr) *ir.Instr { return t.Do(ir.Div, t.Do(ir.Mul, task, tiles), t.N(tasks)) }
		t.Loop(first(task), first(t.Do(ir.Add, task, t.N(1))), func(tile *ir.Instr) {
			write(t.Do(ir.Mul, t.Do(ir.Rem, tile, down), t.N(height)), t.Do(ir.Mul, t.Do(ir.Div, tile, down), t.N(width)), height)
		})
	})
	return &kernel{t.Compile(work), width}
}

// vector returns the place of vector v of a row, in the tile that starts at column left.
func (t *tiler) vector(o operand, row, left *ir.Instr, v int) ir.Address {
	index := t.Step(t.Do(ir.Add, o.start, left), row, o.down)
	at := ir.Address{Buffer: o.buffer, Index: t.Do(ir.Add, index, t.N(v*t.Lanes)), Lanes: t.Lanes, Stride: 1}
	if t.edge {
		at.Mask = t.Do(ir.Less, t.Ramp(t.Lanes), t.Convert(t.Do(ir.Sub, t.columns, left), ir.I32))
	}
	return at
}

func (t *tiler) coefficient(row, column *ir.Instr) *ir.Instr {
	return t.Load(ir.Address{Buffer: t.a.buffer, Index: t.Step(t.Step(t.a.start, row, t.a.down), column, t.a.across), Lanes: 1})
}

// reduced returns the vectors of some rows of c, less the first so many rows of b, each times its coefficient.
func (t *tiler) reduced(rows []*ir.Instr, left *ir.Instr, b operand, depth *ir.Instr) (vectors []*ir.Instr) {
	for _, row := range rows {
		for v := range t.vectors {
			vectors = append(vectors, t.Var(t.Negate(t.Load(t.vector(t.c, row, left, v)))))
		}
	}
	t.Loop(t.N(0), depth, func(k *ir.Instr) {
		terms := make([]*ir.Instr, t.vectors)
		for v := range terms {
			terms[v] = t.Load(t.vector(b, k, left, v))
		}
		for r, row := range rows {
			coefficient := t.coefficient(row, k)
			for v, sum := range vectors[r*t.vectors:][:t.vectors] {
				t.Set(sum, t.Do(ir.MulAdd, coefficient, terms[v], t.Get(sum)))
			}
		}
	})
	for i, sum := range vectors {
		vectors[i] = t.Negate(t.Get(sum))
	}
	return vectors
}

// product writes c -= a b for a tile. One that hangs over the last row does that row again.
func (t *tiler) product(top, left *ir.Instr, height int) {
	rows := make([]*ir.Instr, height)
	for r := range rows {
		rows[r] = t.Do(ir.Min, t.Do(ir.Add, top, t.N(r)), t.Do(ir.Sub, t.rows, t.N(1)))
	}
	for i, x := range t.reduced(rows, left, t.b, t.depth) {
		t.Store(t.vector(t.c, rows[i/t.vectors], left, i%t.vectors), x)
	}
}

// substitute writes c = a⁻¹ c for a tile, where a is lower triangular and b is a column of what stands for its diagonal.
func (t *tiler) substitute(_, left *ir.Instr, _ int) {
	t.Loop(t.N(0), t.rows, func(row *ir.Instr) {
		diagonal := t.Load(ir.Address{Buffer: t.b.buffer, Index: t.Step(t.b.start, row, t.b.down), Lanes: 1})
		for v, x := range t.reduced([]*ir.Instr{row}, left, t.c, row) {
			t.Store(t.vector(t.c, row, left, v), t.Do(ir.Div, x, diagonal))
		}
	})
}

var spareNumbers = sync.Pool{New: func() any { return new([10]int64) }}

func run[T simd.Float](k *kernel, a, b, c view[T], depth int) {
	numbers := spareNumbers.Get().(*[10]int64)
	for i, n := range [...]int{c.rows, c.columns, depth, a.start, a.down, a.across, b.start, b.down, c.start, c.down} {
		numbers[i] = int64(n)
	}
	k.Run(simd.Bytes(a.data), simd.Bytes(b.data), simd.Bytes(c.data), simd.Bytes(numbers[:]))
	spareNumbers.Put(numbers)
}

// launch runs a kernel on the columns of c that fill whole tiles, and its variant for edges on the rest.
func launch[T simd.Float](f form, a, b, c view[T]) {
	if c.rows == 0 {
		return
	}
	if c.rows*c.columns*a.columns >= minShared {
		f |= shared
	}
	k := kernelOf[T](f)
	whole := c.columns - c.columns%k.width
	if whole > 0 {
		run(k, a, b, c.part(0, c.rows, 0, whole), a.columns)
	}
	if whole < c.columns {
		run(kernelOf[T](f|edge), a, b.part(0, b.rows, whole, c.columns), c.part(0, c.rows, whole, c.columns), a.columns)
	}
}

// subtractProduct does c -= a b.
func subtractProduct[T simd.Float](c, a, b view[T]) {
	for k := 0; k < a.columns; k += maxDepth {
		end := min(k+maxDepth, a.columns)
		launch(product, a.part(0, a.rows, k, end), b.part(k, end, 0, b.columns), c)
	}
}

// substitute does x = l⁻¹ x, for a lower triangle of no more than a leaf. If it is unit, its diagonal counts as ones.
func substitute[T simd.Float](l, x view[T], unit bool) {
	diagonal := view[T]{data: l.data, start: l.start, down: l.down + l.across}
	if unit {
		diagonal = view[T]{data: one[T]()}
	}
	launch(substitution, l, diagonal, x)
}

var ones = [...]any{[]float32{1}, []float64{1}}

func one[T simd.Float]() []T { return ones[simd.Kind[T]()-ir.F32].([]T) }

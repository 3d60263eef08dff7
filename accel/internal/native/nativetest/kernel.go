package nativetest

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Elements is the size of each input of a random kernel.
const Elements = 256

var (
	kinds = []ir.Kind{ir.I32, ir.U32, ir.I64, ir.U64, ir.F32, ir.F64}
	elems = append([]ir.Kind{ir.I8, ir.U8, ir.I16, ir.U16}, kinds...)
)

// A generator writes a kernel at random.
type generator struct {
	*ir.Builder
	random  *rand.Rand
	lanes   int
	inputs  []*ir.Buffer
	outputs map[ir.Kind]*ir.Buffer
	values  []*ir.Instr // in scope
	vars    []*ir.Instr
	indices []*ir.Instr // the counters of the open loops, each at most 10
}

// RandomKernel returns a kernel of one task, with every kind of op, access and loop, and often more live values than
// there are registers. It may be given any bits as inputs, and no result depends on the bits of a NaN that it computes.
func RandomKernel(seed uint64) *ir.Kernel {
	g := &generator{Builder: ir.NewBuilder("random", ir.Target{}), random: rand.New(rand.NewPCG(seed, 0)), outputs: map[ir.Kind]*ir.Buffer{}}
	g.lanes = 1 << (seed % 5)
	for _, elem := range elems {
		g.inputs = append(g.inputs, g.Declare(ir.Buffer{Elem: elem, Size: Elements}))
	}
	g.Tasks(1, 0, func(task *ir.Instr) {
		g.indices = append(g.indices, task)
		g.block(20 + g.random.IntN(150))
	})
	return g.Finish(0)
}

func pick[T any](g *generator, options ...T) T { return options[g.random.IntN(len(options))] }

// block writes some steps, and then stores all that they gave.
func (g *generator) block(steps int) {
	values, vars := len(g.values), len(g.vars)
	for range steps {
		switch n := g.random.IntN(40); {
		case n == 0 && len(g.indices) < 4:
			g.loop(func() { g.block(steps / 3) })
		case n < 4:
			g.vars = append(g.vars, g.Var(g.value(pick(g, append(kinds, ir.Bool)...))))
		case n < 10 && len(g.vars) > 0:
			v := pick(g, g.vars...)
			g.values = append(g.values, g.Get(v))
			if x := g.compute(v.Kind); g.random.IntN(4) > 0 && x.Lanes <= v.Lanes {
				g.Set(v, x)
			}
		case n == 10 && len(g.indices) < 4:
			g.chain()
		default:
			g.values = append(g.values, g.compute(pick(g, append(kinds, ir.Bool)...)))
		}
	}
	for _, v := range g.vars[vars:] {
		g.store(g.Get(v))
	}
	for _, x := range g.values[values:] {
		if g.random.IntN(4) > 0 { // the others may then have a sole user
			g.store(x)
		}
	}
	g.values, g.vars = g.values[:values], g.vars[:vars]
}

func (g *generator) loop(body func()) {
	kind := pick(g, ir.I32, ir.I64, ir.I64)
	end := pick(g, g.Int(kind, g.random.IntN(12)), g.with(ir.And, g.Lane(g.value(kind), 0), 7))
	g.Loop(pick(g, g.Int(kind, 0), g.Convert(pick(g, g.indices...), kind)), end, func(i *ir.Instr) {
		g.indices = append(g.indices, g.Convert(i, ir.I64))
		body()
		g.indices = g.indices[:len(g.indices)-1]
	})
}

// chain writes a loop with a long chain of arithmetic and few live values, as an elementwise function has.
func (g *generator) chain() {
	total := g.Var(g.Splat(g.Int(ir.U32, 0), g.lanes))
	g.loop(func() {
		x := g.Do(ir.Add, g.load(ir.U32), g.Convert(g.indices[len(g.indices)-1], ir.U32))
		for range 15 {
			x = g.Do(pick(g, ir.Add, ir.Xor), g.with(ir.Mul, x, 7), g.value(ir.U32))
		}
		g.store(x)
		g.Set(total, g.Do(ir.Sub, x, g.Get(total)))
	})
	g.values = append(g.values, g.Get(total))
}

func (g *generator) with(op ir.Op, x *ir.Instr, c int) *ir.Instr {
	return g.Do(op, x, g.Int(x.Kind, c))
}

// value returns a scalar or a vector, most often one that there is already.
func (g *generator) value(kind ir.Kind) *ir.Instr {
	for range min(len(g.values), 12) {
		if x := pick(g, g.values...); x.Kind == kind {
			return x
		}
	}
	switch {
	case kind == ir.Bool:
		return pick(g, g.Int(kind, g.random.IntN(2)), g.with(ir.Less, g.load(ir.I32), 0), g.with(ir.Less, g.load(ir.I64), 0))
	case g.random.IntN(3) > 0:
		return g.load(kind)
	case kind.IsFloat():
		return g.Float(kind, g.random.NormFloat64())
	}
	return g.Bits(kind, g.random.Uint64()>>g.random.IntN(64))
}

// address returns one within the given number of elements from start on, which must be 128 at least.
func (g *generator) address(buffer *ir.Buffer, start, size, lanes int) ir.Address {
	a := ir.Address{Buffer: buffer, Lanes: lanes, Stride: pick(g, 1, 1, 1, 1, 2, -1, 0, 3)}
	if g.random.IntN(4) == 0 && len(g.values) > 0 {
		a.Mask = g.value(ir.Bool)
		a.Lanes = max(lanes, a.Mask.Lanes)
	}
	span, index := (a.Lanes-1)*a.Stride, g.Int(ir.I64, 0)
	room := size - 1 - max(span, -span)
	for _, i := range g.indices[g.random.IntN(len(g.indices)+1):] {
		times := g.random.IntN(3)
		index, room = g.Do(ir.Add, index, g.with(ir.Mul, i, times)), room-10*times
	}
	a.Index = g.with(ir.Add, index, start+max(-span, 0)+pick(g, 0, room, g.random.IntN(room+1)))
	if far := pick(g, 1, -1) << g.random.IntN(40); g.random.IntN(8) == 0 { // a large offset that a value makes up for
		a.Index = g.with(ir.Add, g.Do(ir.Add, a.Index, g.with(ir.Max, g.with(ir.Min, g.indices[0], -far), -far)), far)
	}
	if kind := pick(g, ir.I32, ir.I64); g.random.IntN(6) == 0 && len(g.values) > 0 {
		a.Index, a.Stride = g.with(ir.Add, g.with(ir.And, g.value(kind), 127), start), 0
	}
	return a
}

func (g *generator) load(kind ir.Kind) *ir.Instr {
	for {
		if input := pick(g, g.inputs...); input.Elem.Wide() == kind {
			return g.Load(g.address(input, 0, Elements, pick(g, 1, g.lanes, g.lanes)))
		}
	}
}

// plain returns a float with 0 in place of NaN, and anything else as it is.
func (g *generator) plain(x *ir.Instr) *ir.Instr {
	if !x.Kind.IsFloat() {
		return x
	}
	return g.Do(ir.Select, g.Do(ir.Equal, x, x), x, g.Float(x.Kind, 0))
}

func (g *generator) store(x *ir.Instr) {
	if x.Kind == ir.Bool {
		x = g.Do(ir.Select, x, g.Int(ir.U32, 1), g.Int(ir.U32, 2))
	}
	elem := pick(g, elems...)
	if elem.Wide() != x.Kind {
		elem = x.Kind
	}
	if g.outputs[elem] == nil {
		g.outputs[elem] = g.Declare(ir.Buffer{Elem: elem, Written: true})
	}
	output := g.outputs[elem]
	output.Size += 128
	g.Store(g.address(output, output.Size-128, 128, x.Lanes), g.plain(x))
}

// compute returns the result of an op.
func (g *generator) compute(kind ir.Kind) *ir.Instr {
	x, y := g.value(kind), g.value(kind)
	switch n := g.random.IntN(12); {
	case n == 0 && x.Op == ir.Load && len(x.Args) > 1:
		conditions := append([]*ir.Instr{x.Args[1], g.value(ir.Bool)}, x.Args[1].Args...)
		conditions = slices.DeleteFunc(conditions, func(c *ir.Instr) bool { return c.Kind != ir.Bool || c.Lanes != 1 && c.Lanes != g.lanes })
		return g.Do(ir.Select, pick(g, conditions...), x, g.Int(kind, 0))
	case n == 0:
		return g.Do(ir.Select, g.value(ir.Bool), x, y)
	case n == 1 && kind.IsFloat() && g.random.IntN(2) == 0:
		from := pick(g, kinds...)
		return g.Convert(g.Do(ir.Select, g.value(ir.Bool), g.Int(from, 1), g.Int(from, 0)), kind)
	case n == 1 && g.lanes > 1:
		return g.rearrange(g.Splat(x, g.lanes), y)
	case kind == ir.Bool && n < 6:
		return g.Do(pick(g, ir.And, ir.Or, ir.Xor), x, y)
	case kind == ir.Bool:
		from := pick(g, kinds...)
		return g.Do(pick(g, ir.Less, ir.LessEq, ir.Equal), g.value(from), g.value(from))
	case kind == ir.F32 && n < 3:
		return g.Widen(pick(g, g.with(ir.And, g.value(ir.U32), 1<<16-1), g.Load(g.address(g.inputs[slices.Index(elems, ir.U16)], 0, Elements, g.lanes))))
	case kind == ir.I32 && n < 4:
		return g.dots(x)
	case n < 5:
		return g.retype(g.value(pick(g, kinds...)), kind)
	case kind.IsFloat() && n < 7:
		return g.Do(ir.MulAdd, x, y, g.value(kind))
	case kind.IsFloat() && n < 8:
		return g.Do(pick(g, ir.Sqrt, ir.Floor, ir.Round), x)
	case kind.IsFloat():
		return g.Do(pick(g, ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.Max), x, y)
	case n < 6:
		divisor := g.with(ir.Max, y, 1)
		return g.Do(pick(g, ir.Div, ir.Rem), x, pick(g, divisor, g.Int(kind, 1+g.random.IntN(20)), g.Bits(kind, g.random.Uint64()>>g.random.IntN(64)&^4|2)))
	case n < 8:
		width, turn := 8*kind.Size(), 1+g.random.IntN(31)
		return pick(g, g.Do(pick(g, ir.Shl, ir.Shr), x, pick(g, g.with(ir.And, y, width-1), g.Int(kind, g.random.IntN(width)))),
			g.Do(ir.Or, g.with(ir.Shl, x, turn), g.with(ir.Shr, x, width-turn)))
	}
	return g.Do(pick(g, ir.Add, ir.Sub, ir.Mul, ir.And, ir.Or, ir.Xor, ir.Min, ir.Max), x, y)
}

// dots adds a run of Dots to a sum. Some operands are words that lie anywhere among bytes.
func (g *generator) dots(sum *ir.Instr) *ir.Instr {
	word := func() *ir.Instr {
		a := g.address(g.inputs[g.random.IntN(2)], 0, Elements-3-g.lanes, pick(g, 1, g.lanes))
		if a.Words = true; a.Stride == 3 {
			a.Stride++
		}
		return pick(g, g.Load(a), g.value(ir.U32), g.Int(ir.U32, pick(g, -1, 0x80808080)))
	}
	largest := pick(g, 0, 15, 63, 127, 255)
	for range 1 + g.random.IntN(10) {
		sum = g.Dot(g.with(ir.And, word(), cmp.Or(largest, 255)*0x01010101), word(), sum, uint64(largest))
	}
	return sum
}

func (g *generator) rearrange(x, y *ir.Instr) *ir.Instr {
	rows := make([]*ir.Instr, g.lanes)
	for i := range rows {
		rows[i] = pick(g, x, y, g.value(x.Kind))
	}
	op := ir.Max
	if x.Kind == ir.Bool {
		op = ir.Xor
	}
	folded := g.Fold(x, func(x, y *ir.Instr) *ir.Instr { return g.Do(op, x, y) })
	if x.Kind == ir.I32 {
		folded = g.Do(ir.Add, folded, g.Ramp(g.lanes))
	}
	return pick(g, g.Lane(x, g.random.IntN(g.lanes)), pick(g, g.Transpose(rows)...), folded)
}

func (g *generator) retype(x *ir.Instr, to ir.Kind) *ir.Instr {
	switch x = g.plain(x); {
	case x.Kind.Size() == to.Size() && g.random.IntN(3) == 0:
		return g.Bitcast(x, to)
	case x.Kind.IsFloat() && !to.IsFloat():
		low, high := 0.0, math.Ldexp(0.99, 8*to.Size())
		if to.IsSigned() {
			low, high = -high/2, high/2
		}
		x = g.Do(ir.Min, g.Do(ir.Max, x, g.Float(x.Kind, low)), g.Float(x.Kind, high))
	}
	return g.Convert(x, to)
}

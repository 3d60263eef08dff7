package native

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

const (
	maxUnrolledRounds = 9
	maxUnrolledCost   = 320
	minChainCost      = 12 // of a loop that gains from doing rounds side by side
	maxTinyCost       = 6  // of one whose branch is much of its work
	maxTotalingCost   = 32 // of one that keeps totals, which is where most time goes
	maxSideBySide     = 4
)

// loop writes a Loop or Tasks.
func (t *translator) loop(in *ir.Instr, start, end *Value) {
	early, late, width := t.phases(in)
	if rounds := unrolledRounds(in); rounds > 0 {
		for done := 0; done < rounds; done += width {
			t.rounds(in, start, done, min(width, rounds-done), early, late)
		}
		return
	}
	if rounds, known := end.Int()-start.Int(), start.Op == ir.Const && end.Op == ir.Const; known {
		width = int(max(min(int64(width), rounds), 1))
		if rest := int(rounds % int64(width)); rest > 0 {
			end = t.constant(end.Type, end.Bits-uint64(rest))
			defer t.rounds(in, end, 0, rest, early, late)
		}
	} else if width > 1 {
		rest := t.with(ir.Rem, t.bitcast(t.do(ir.Max, t.do(ir.Sub, end, start), t.constant(end.Type, 0)), end.unsigned()), int64(width))
		middle := t.do(ir.Sub, end, t.bitcast(rest, end.Kind))
		defer t.repeat(in, middle, end, 1, nil, in.Body)
		end = middle
	}
	t.repeat(in, start, end, width, early, late)
}

// repeat writes a loop that does some rounds at a time.
func (t *translator) repeat(in *ir.Instr, start, end *Value, width int, early, late []*ir.Instr) {
	variable := t.here(ir.Var, start.Type, start)
	b := &block{start: start, innermost: isInnermost(in)}
	t.open = append(t.open, b)
	b.counter = t.here(ir.Get, start.Type, variable)
	t.rounds(in, b.counter, 0, width, early, late)
	advanced := func(v *Value, step int64) *Value {
		return t.here(ir.Add, v.Type, v, t.constant(v.Type, uint64(step*int64(width))))
	}
	for _, s := range b.streams {
		t.here(ir.Set, addressType, s.variable, advanced(s.pointer, s.step))
	}
	next := advanced(b.counter, 1)
	t.here(Compare, start.Type, next, end)
	t.here(ir.Set, start.Type, variable, next)
	t.open = t.open[:t.depth()]

	mayBeEmpty := start.Op != ir.Const || end.Op != ir.Const || start.Int() >= end.Int()
	if mayBeEmpty {
		t.here(Compare, start.Type, start, end)
	}
	t.at(t.depth(), Operation{Op: ir.Loop, Bits: Either[uint64](mayBeEmpty, 1, 0)}).body = b.body
}

// rounds writes some rounds of a loop, from counter+first on. Their early instructions take turns, so that the
// processor has several chains of arithmetic to work on without looking far ahead. The late ones stay in order.
func (t *translator) rounds(in *ir.Instr, counter *Value, first, count int, early, late []*ir.Instr) {
	for len(t.tables) < count {
		t.tables = append(t.tables, make([][]*Value, len(t.pieces)))
	}
	pieces := t.tables[:count]
	for i := range pieces {
		for _, user := range in.Body {
			for _, arg := range user.Args {
				pieces[i][arg.ID] = t.pieces[arg.ID]
			}
		}
		pieces[i][in.ID] = []*Value{t.with(ir.Add, counter, int64(first+i))}
	}
	for i := range early {
		for _, t.pieces = range pieces {
			t.body(early[i : i+1])
		}
	}
	for _, t.pieces = range pieces {
		t.body(late)
	}
	t.pieces = t.tables[0]
}

// phases returns the instructions of a loop that can go before the rounds that come earlier, and the others,
// and how many rounds there are registers to do side by side.
func (t *translator) phases(loop *ir.Instr) (early, late []*ir.Instr, width int) {
	if loop.Op == ir.Tasks || loop.Cold || slices.ContainsFunc(loop.Body, func(in *ir.Instr) bool { return in.Op == ir.Loop }) {
		return nil, loop.Body, 1
	}
	if cost(loop.Body) <= maxTinyCost {
		return nil, loop.Body, maxSideBySide
	}
	stored, isLate := map[*ir.Buffer]bool{}, map[*ir.Instr]bool{}
	for _, in := range loop.Body {
		stored[in.Buffer] = stored[in.Buffer] || in.Op == ir.Store
	}
	arithmetic := 0
	for _, in := range loop.Body {
		isLate[in] = in.Op == ir.Var || in.Op == ir.Get || in.Op == ir.Set || stored[in.Buffer] ||
			slices.ContainsFunc(in.Args, func(arg *ir.Instr) bool { return isLate[arg] })
		if isLate[in] {
			late = append(late, in)
			continue
		}
		if early = append(early, in); in.Lanes > 1 && in.Op > ir.Bitcast && in.Op != ir.Load {
			arithmetic++
		}
	}
	room := bits.OnesCount32(t.machine.Registers[Vector]) * 3 / 4 // the others are for constants
	if width = min(room/t.mostLive(early, late), maxSideBySide); width < 2 || arithmetic < minChainCost {
		totals := slices.ContainsFunc(loop.Body, func(in *ir.Instr) bool { return in.Op == ir.Set })
		return nil, loop.Body, Either(totals && cost(loop.Body) <= maxTotalingCost, maxSideBySide, 1)
	}
	return early, late, width
}

// mostLive returns how many vector registers the early instructions of a round need, which is 1 at least.
func (t *translator) mostLive(early, late []*ir.Instr) int {
	registers := make(map[*ir.Instr]int, len(early)) // of those that are not yet known to be live
	for _, in := range early {
		if in.Lanes > 1 {
			registers[in] = max(in.Lanes*in.Kind.Size()/t.machine.VectorBytes, 1)
		}
	}
	live, most, held := 0, 1, map[*ir.Instr]int{}
	for _, in := range slices.Backward(slices.Concat(early, late)) {
		live -= held[in]
		for _, arg := range in.Args {
			live, held[arg], registers[arg] = live+registers[arg], held[arg]+registers[arg], 0
		}
		most = max(most, live)
	}
	return most
}

// unrolledRounds returns how many rounds a loop has if it is so short that they are all written out, and otherwise 0.
func unrolledRounds(in *ir.Instr) int {
	if in.Op != ir.Loop || in.Cold || in.Args[0].Op != ir.Const || in.Args[1].Op != ir.Const || max(in.Args[0].Bits, in.Args[1].Bits) > math.MaxInt32 {
		return 0
	}
	rounds := int(in.Args[1].Bits) - int(in.Args[0].Bits)
	if rounds < 1 || rounds > maxUnrolledRounds || !isInnermost(in) || rounds*cost(in.Body) > maxUnrolledCost {
		return 0
	}
	return rounds
}

func isInnermost(loop *ir.Instr) bool {
	return !slices.ContainsFunc(loop.Body, func(in *ir.Instr) bool { return in.Op == ir.Loop && unrolledRounds(in) == 0 })
}

// cost is about how many machine instructions a body without loops, or with unrolled ones, comes to.
func cost(body []*ir.Instr) (total int) {
	for _, in := range body {
		switch {
		case in.Op == ir.Loop:
			total += unrolledRounds(in) * cost(in.Body)
		case in.Buffer != nil && (in.Stride != 1 || in.Lanes == 1):
			total += in.Lanes
		case in.Op == ir.Get, in.Op == ir.Set, in.Op == ir.Splat:
		case in.Kind == ir.I64 && in.Lanes == 1 && (in.Op == ir.Add || in.Op == ir.Mul): // most likely part of an address
		default:
			total++
		}
	}
	return total
}

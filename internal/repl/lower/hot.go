package lower

import (
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

// hot is a function on its way to package typed.
type hot struct {
	body
	*typed.Builder
	hotRegisters
	blocks    map[*ssa.BasicBlock]*typed.Block
	place     map[*ssa.BasicBlock]int // see order
	backEdges []backEdge
	current   *typed.Block
	defers    rt.Register
}

// hot returns the closure that fn becomes, and queues it for building.
func (c *compiler) hot(fn *ssa.Function) *rt.Closure {
	if c.hots[fn] == nil {
		closure, from := new(rt.Closure), c.pos
		if c.hots[fn] = c.share(fn, closure); c.hots[fn] == closure {
			c.queue = append(c.queue, func() { closure.Define((&hot{body: body{compiler: c, ssa: fn, from: from}}).build()) })
		}
	}
	return c.hots[fn]
}

func (h *hot) build() *rt.Function {
	h.pos = h.from
	h.at(h.ssa.Pos())
	h.hotRegisters = newHotRegisters()
	h.Builder = typed.New()
	h.current = h.NewBlock()
	entry := h.current
	h.try(func() {
		h.begin()
		if h.ssa.Blocks == nil {
			h.assembly()
		} else {
			h.lowerBlocks()
		}
	})
	return h.Finish(entry, h.blocks[h.ssa.Recover])
}

// begin lays out the parameters, and does what comes before the first instruction.
func (h *hot) begin() {
	var free []reflect.Type
	for _, v := range h.ssa.FreeVars {
		if t := h.valueType(v); t.Kind() == reflect.Pointer {
			free = append(free, t)
		} else {
			free = append(free, reflect.PointerTo(t))
		}
	}
	addresses := h.Begin(h.reflectTypes(Flatten(h.ssa.Signature).Params()), h.reflectTypes(h.ssa.Signature.Results()), free)
	for i, v := range h.ssa.Params {
		h.registers[v], h.kept = h.Params[i:i+1], append(h.kept, v)
	}
	for i, v := range h.ssa.FreeVars {
		if addresses[i].Type == h.valueType(v) {
			h.registers[v] = addresses[i : i+1]
		} else { // the receiver of a method value
			h.emit(typed.Load(h.register(v), typed.Pointee(addresses[i], nil)))
		}
	}
	switch {
	case h.protected():
		h.defers = h.Register(defersType)
		h.Deferred = h.defers.Offset
	case h.sharesDefers():
		h.defers = h.Constant(reflect.ValueOf(h.Defers))
	}
	h.Wrapper = h.ssa.Syntax() == nil
}

func (h *hot) lowerBlocks() {
	var list []*ssa.BasicBlock
	list, h.place = order(h.ssa)
	h.backEdges = backEdges(list, h.place)
	h.blocks = map[*ssa.BasicBlock]*typed.Block{list[0]: h.current}
	if h.protected() {
		list = append(list, h.ssa.Recover)
	}
	for _, block := range list[1:] {
		h.blocks[block] = h.NewBlock()
	}
	around := statements(h.ssa.Syntax())
	for _, block := range list {
		instrs := readLate(block, around)
		h.current, h.lastUse = h.blocks[block], lastUses(instrs)
		h.each(instrs, func(i int, instr, next ssa.Instruction) {
			h.folded, h.now, h.instrs = false, i, instrs
			h.try(func() { h.instruction(instr, next) })
			h.release(i)
		})
	}
}

func (h *hot) emit(instrs ...rt.Instr) { h.current.Add(instrs...) }
func (h *hot) do(step rt.Step)         { h.emit(typed.Do(step)) }

// try lowers something. A package that was imported has much that no cell will reach, so its refusals wait until they are run.
func (h *hot) try(lower func()) {
	if !h.imported[owner(h.ssa)] {
		lower()
	} else if message := attempt(lower); message != "" {
		h.do(h.fail(rt.Refuse(message)))
	}
}

// edge returns the block that runs for the nth edge out of another. The target's phis all take their values at once.
func (h *hot) edge(from *ssa.BasicBlock, n int) *typed.Block {
	to := from.Succs[n]
	b := h.NewBlock()
	var moves []rt.Instr
	var written []ssa.Value
	for phi, value := range phis(from, n) {
		source := h.register(value)
		if slices.Contains(written, value) {
			source = h.scratch(source.Type)
			b.Add(typed.Move(source, h.register(value)))
		}
		moves, written = append(moves, typed.Move(h.register(phi), source)), append(written, phi)
	}
	b.Add(moves...)
	if h.place[to] <= h.place[from] {
		b.Add(rt.Instr{Op: rt.Yield})
	} else if h.entersOutermostLoop(from, to) {
		if dead := h.dead(from); dead != nil {
			b.Add(typed.Do(typed.Drop(dead)))
		}
	}
	b.Then = h.blocks[to]
	return b
}

// entersOutermostLoop reports whether to heads a loop, and nothing leads from there back to from or to a block before that.
func (h *hot) entersOutermostLoop(from, to *ssa.BasicBlock) bool {
	return slices.ContainsFunc(h.backEdges, func(e backEdge) bool { return e.head == h.place[to] }) &&
		!slices.ContainsFunc(h.backEdges, func(e backEdge) bool { return e.head <= h.place[from] && h.place[from] < e.tail })
}

// assembly lowers a function without a body to the call of its machine code, which takes its arguments and results in one record.
func (h *hot) assembly() {
	code := h.Routines[h.ssa.Object()]
	if code == nil {
		refuse("%s, which has no body in Go,", h.ssa)
	}
	h.emit(h.Assembly(code)...)
}

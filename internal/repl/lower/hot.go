package lower

import (
	"go/types"
	"reflect"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/tinyrepl/tinyrepl/internal/repl/typed"
	"golang.org/x/tools/go/ssa"
)

// hot is a function on its way to package typed.
type hot struct {
	body
	*typed.Builder
	hotRegisters
	blocks  map[*ssa.BasicBlock]*rt.Block
	place   map[*ssa.BasicBlock]int // see order
	current *rt.Block
	defers  rt.Register
}

// hot returns the closure that fn becomes, and queues it for building.
func (c *compiler) hot(fn *ssa.Function) *rt.Closure {
	if c.hots[fn] == nil {
		c.hots[fn] = new(rt.Closure)
		from := c.pos
		c.queue = append(c.queue, func() {
			h := &hot{body: body{compiler: c, ssa: fn, from: from}}
			c.hots[fn].Define(h.build())
		})
	}
	return c.hots[fn]
}

func (h *hot) build() *rt.Function {
	h.pos = h.from
	h.at(h.ssa.Pos())
	h.hotRegisters, h.current = newHotRegisters(), new(rt.Block)
	h.Builder, _ = typed.New(nil, nil, nil) // if the signature is refused, so is each call
	entry := h.current
	h.try(func() {
		if h.begin(); h.ssa.Blocks == nil {
			h.assembly()
		} else {
			h.lowerBlocks()
		}
	})
	h.Entry = entry
	return h.Finish()
}

// begin lays out the parameters, and does what comes before the first instruction.
func (h *hot) begin() {
	var free []reflect.Type
	for _, v := range h.ssa.FreeVars {
		if free = append(free, h.valueType(v)); h.valueType(v).Kind() != reflect.Pointer {
			free[len(free)-1] = reflect.PointerTo(h.valueType(v))
		}
	}
	var addresses []rt.Register
	h.Builder, addresses = typed.New(h.reflectTypes(Flatten(h.ssa.Signature).Params()), h.reflectTypes(h.ssa.Signature.Results()), free)
	for i, v := range h.ssa.Params {
		h.registers[v] = h.Params[i : i+1]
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
		h.Builder.Defers = h.defers.Offset
	case h.sharesDefers():
		h.defers = h.Constant(reflect.ValueOf(h.compiler.Defers))
	}
	h.Wrapper = h.ssa.Syntax() == nil
}

func (h *hot) lowerBlocks() {
	var list []*ssa.BasicBlock
	list, h.place = order(h.ssa)
	h.blocks = map[*ssa.BasicBlock]*rt.Block{list[0]: h.current}
	if h.protected() {
		list = append(list, h.ssa.Recover)
	}
	for _, block := range list[1:] {
		h.blocks[block] = new(rt.Block)
	}
	h.Exit = h.blocks[h.ssa.Recover]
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

func (h *hot) emit(steps ...rt.Step) { h.current.Steps = append(h.current.Steps, steps...) }

// try lowers something. A package that was imported has much that no cell will reach, so its refusals wait until they are run.
func (h *hot) try(lower func()) {
	if !h.imported[owner(h.ssa)] {
		lower()
	} else if message := attempt(lower); message != "" {
		h.emit(typed.Apply(rt.Refuse(h.site(), message), nil, nil))
	}
}

// edge returns the block that runs for the nth edge out of another. The target's phis all take their values at once.
func (h *hot) edge(from *ssa.BasicBlock, n int) *rt.Block {
	to := from.Succs[n]
	b := h.current
	if len(from.Succs) > 1 {
		b = new(rt.Block)
	}
	var assignments [][2]rt.Register
	for phi, value := range phis(from, n) {
		source := h.register(value)
		if other, ok := value.(*ssa.Phi); ok && other.Block() == to {
			source = h.scratch(source.Type)
			b.Steps = append(b.Steps, typed.Move(source, h.register(value)))
		}
		assignments = append(assignments, [2]rt.Register{h.register(phi), source})
	}
	for _, a := range assignments {
		typed.MoveLast(b, a[0], a[1])
	}
	if b.Polls, b.Then = h.place[to] <= h.place[from], h.blocks[to]; b == h.current || !b.Polls && assignments == nil {
		return b.Then
	}
	return b
}

// assembly lowers a function without a body to the call of its machine code, which takes its arguments and results in one record.
func (h *hot) assembly() {
	code := h.compiler.Assembly[h.ssa.Object().(*types.Func)]
	if code == nil {
		refuse("%s, which has no body in Go,", h.ssa)
	}
	h.emit(h.Builder.Assembly(code)...)
}

package typed

import "github.com/tinyrepl/tinyrepl/internal/repl/rt"

// A Block is a run of instructions. After them comes Then, or else the return.
type Block struct {
	Then, otherwise *Block
	instrs          []rt.Instr
}

// NewBlock returns an empty block of the function.
func (b *Builder) NewBlock() *Block {
	b.blocks = append(b.blocks, new(Block))
	return b.blocks[len(b.blocks)-1]
}

// Add appends instructions.
func (b *Block) Add(instrs ...rt.Instr) { b.instrs = append(b.instrs, instrs...) }

// Do returns the instruction that runs a step.
func Do(s step) rt.Instr { return rt.Instr{Step: s} }

// Branch ends the block with a choice. If the condition has just been computed, that instruction makes it.
func (b *Block) Branch(condition register, then, otherwise *Block) {
	b.Then, b.otherwise = then, otherwise
	if n := len(b.instrs); n == 0 || !b.instrs[n-1].Op.IsCondition() || b.instrs[n-1].Z != condition.Offset {
		b.Add(rt.Instr{Op: rt.IsTrue, Z: condition.Offset})
	}
}

// first returns the instruction at which the block begins. Every loop has one.
func (b *Block) first() *rt.Instr {
	for ; b != nil; b = b.Then {
		if len(b.instrs) > 0 {
			return &b.instrs[0]
		}
	}
	return &rt.Instr{Op: rt.Return}
}

// link tells each instruction what follows it.
func (b *Block) link() {
	for i := range b.instrs {
		in := &b.instrs[i]
		if in.Next, in.Else = b.Then.first(), in; i+1 < len(b.instrs) {
			in.Next = &b.instrs[i+1]
		} else if b.otherwise != nil {
			in.Else = &rt.Instr{Next: b.otherwise.first()}
		}
	}
}

package native

// A Class is a set of registers that can stand in for one another.
type Class uint8

// The classes.
const (
	General Class = iota
	Vector
	Masks
	classes
)

// A Reg is a register, or 0 for none. Until allocation it is one of as many as are wanted.
type Reg int32

// Real returns one of the processor's registers.
func Real(class Class, number int) Reg { return Reg(1 + 32*int(class) + number) }

// Class is that of a real register.
func (r Reg) Class() Class { return Class((r - 1) / 32) }

// Number is that of a real register within its class.
func (r Reg) Number() int { return int(r-1) % 32 }

// The slots of an instruction's registers. It writes the first two, and reads the others.
const (
	Def  = iota
	Temp // with one, neither it nor Def shares a register with an operand
	A
	B
	C
	Mask
	Base
	Index
	slots
)

// A Space is where a memory operand is.
type Space uint8

// The spaces.
const (
	Nowhere   Space = iota
	Addressed       // at Base + Index*Scale + Offset
	Frame           // at the stack pointer + Offset
	Pool            // at Offset from the start of the code
)

// A Role tells the instructions that the shared passes make from those of an ISA.
type Role uint8

// The roles. Encoding one from Copy to Spill must leave the flags alone.
const (
	Plain  Role = iota
	Copy        // from A to Def
	Reload      // from memory to Def
	Spill       // from A to memory
	begin       // of a loop, which is skipped on the last Compare if Imm is 1
	end
)

// An Inst is a machine instruction, or a few that go together. One with a Def has no other effect.
type Inst struct {
	Regs      [slots]Reg
	Imm       int64
	Offset    int32
	Clobbers  uint32 // general registers that it destroys, and that no operand may be in
	Form      uint16 // its number in the ISA's table
	Role      Role
	Space     Space
	Scale     uint8
	Bytes     uint8 // of the widest operand
	Fold      uint8 // the slot, if any, of an operand that may be in memory instead
	Commutes  bool  // that operand may change places with the one before
	Tied      bool  // Def must be the register of A
	Broadcast bool  // the memory operand is one lane for all
	Feeds     bool  // it only sets the flags for the next instruction
}

// Operands returns the registers as an assembler would list them: Def, then A unless it is tied, B and C.
func (in *Inst) Operands() (list [4]Reg) {
	count := 0
	for _, slot := range [...]int{Def, A, B, C} {
		if r := in.Regs[slot]; r != 0 && (slot != A || !in.Tied) {
			list[count] = r
			count++
		}
	}
	return list
}

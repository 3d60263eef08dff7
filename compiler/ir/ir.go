// Package ir defines kernels as the compiler hands them to a back end: structured loops over
// typed, single-assignment values with explicit vectors. A back end prints, encodes or interprets
// the instructions one by one, and needs to know nothing of tensors.
package ir

// A Target is what the compiler must know of a device.
type Target struct {
	VectorBytes int  // the width of a vector register
	Registers   int  // how many of them there are
	Cores       int  // that share the tasks of a CPU's kernel, which has no effect on its results
	Prefetches  bool // its kernels may have Prefetch
	NoFloat64   bool
	Widens      bool    // it has the op Widen
	Narrows     [2]bool // whether it has the op Narrow, to Float16 and to BFloat16
	Exp2        bool    // it has that op
	Dots        Dots
	Pairs       bool // it has the op PairMulAdd

	// On a GPU, a group of threads does each task together.
	Threads     int           // the most in a group, a power of two; 0 on a CPU
	Warp        int           // how many neighbours among them can Shuffle, a power of two; or 0
	SharedBytes int           // the most memory that a group can share
	MatrixUnits []*MatrixUnit // at most one for each Input

	ConvolutionUnits []*MatrixUnit // further MatrixUnits, for convolutions alone

	AsyncCopies   bool // it has CopyAsync, CommitCopies and AwaitCopies
	KeepsOrder    bool // it has KeepOrder
	LoadsMatrices bool // it has LoadMatrices
}

// Dots says for which bytes in its first operand a target does a Dot faster than it multiplies floats.
type Dots uint8

// The kinds of Dots. The last two take small bytes as well.
const (
	NoDots       Dots = iota
	SmallDots         // from 0 to 127
	SignedDots        // from -128 to 127
	UnsignedDots      // from 0 to 255
)

// A Kernel is a loop over independent tasks, which may run in any order and at once.
type Kernel struct {
	Name    string    // says what it does; not unique
	Params  []*Buffer // bound at each launch; they never overlap, unless they are Shared
	Locals  []*Buffer // scratch space of a task, which its threads share
	Tasks   int
	Threads int      // that run each task side by side; 0 on a CPU
	Work    int      // a rough count of instructions over all tasks
	Body    []*Instr // holds one Tasks loop, after what is hoisted out of it
	NumVals int      // one more than the highest ID

	hash Hash
}

// A Buffer is an array in memory.
type Buffer struct {
	Elem    Kind
	Size    int // in elements; for a parameter whose size is open, the most that it can be
	Local   bool
	Written bool
	Shared  bool // it may be the same memory as another parameter, each element of which is loaded before it is stored
	Index   int  // in Params or Locals
}

// A Kind is the type of a lane, or of an element in memory.
type Kind uint8

// The kinds. Bool lives only in values. Those narrower than 32 bits live only in memory: a load
// widens them and a store truncates.
const (
	Bool Kind = iota
	I32
	U32
	I64
	U64
	F32
	F64
	I8
	U8
	I16
	U16
)

var kinds = [...]struct {
	name string
	size int
	wide Kind
}{
	Bool: {"bool", 4, Bool}, I32: {"i32", 4, I32}, U32: {"u32", 4, U32}, I64: {"i64", 8, I64}, U64: {"u64", 8, U64},
	F32: {"f32", 4, F32}, F64: {"f64", 8, F64}, I8: {"i8", 1, I32}, U8: {"u8", 1, U32}, I16: {"i16", 2, I32}, U16: {"u16", 2, U32},
}

func (k Kind) String() string { return kinds[k].name }

// Size is in bytes.
func (k Kind) Size() int { return kinds[k].size }

// Wide is the kind of the value that a load of k gives.
func (k Kind) Wide() Kind { return kinds[k].wide }

// IsFloat reports whether k is F32 or F64.
func (k Kind) IsFloat() bool { return k == F32 || k == F64 }

// IsSigned reports whether k is a signed integer.
func (k Kind) IsSigned() bool { return k.Wide() == I32 || k == I64 }

// A Type is a kind and a number of lanes: 1 for a scalar, or a power of two.
type Type struct {
	Kind  Kind
	Lanes int
}

// An Instr is an instruction and the value that it gives.
type Instr struct {
	Op Op
	Type
	ID      int
	Args    []*Instr
	Bits    uint64      // of a Const, in every lane; the first lane of an Extract or Zip
	Buffer  *Buffer     // of a Load or Store; what a CopyAsync or LoadMatrices reads
	Into    *Buffer     // of a CopyAsync
	Aligned bool        // a scalar index is a multiple of the lanes
	Words   bool        // a Load from narrow elements takes four bytes for each lane, as a little-endian U32
	Cold    bool        // of a Loop: it seldom runs, so its code should be short
	Stride  int         // of a Load or Store
	Unit    *MatrixUnit // of a MatrixMulAdd
	Body    []*Instr    // of a Loop or Tasks

	// For the Builder:
	block           *block
	users, nextUser *Instr // a list of the pure values whose newest operand it is
	depth           int    // how many loops enclose it
	number          int32  // in the order of making
	used            bool   // by an instruction that is kept
}

// Elem is the kind of what a Load or Store has in memory for each lane.
func (in *Instr) Elem() Kind {
	if in.Words {
		return U32
	}
	return in.Buffer.Elem
}

// Span is how many elements of its buffer each lane of a Load or Store takes.
func (in *Instr) Span() int { return in.Elem().Size() / in.Buffer.Elem.Size() }

// An Op says what an instruction does. Unless noted, the operands have the result's type, and
// each lane is computed alone. Integers wrap, and floats follow IEEE 754 with no contraction.
type Op uint8

// The ops.
const (
	Const   Op = iota
	Ramp       // each lane's number
	Splat      // a scalar in every lane
	Extract    // consecutive lanes of a vector
	Join       // a vector of the scalar Args
	Zip        // the lanes of one half of Args[0], taking turns with the same ones of Args[1]
	Convert    // to another kind, neither being Bool; a float must fit the integer it is truncated to
	Bitcast    // to another kind of the same size, neither being Bool
	Widen      // the F32 of the Float16 whose bits are a U32 under 65536; a NaN comes out quiet
	Narrow     // the U32 whose low and high halves are nearest to two F32s, as the Input in Bits; a NaN comes out as any NaN
	Sqrt
	Exp2 // of an F32, within four units in the last place; a result under 2⁻¹²⁶ is 0
	Floor
	Round // half to even
	Add
	Sub
	Mul
	Div // integers truncate; the divisor is not 0, and the quotient fits
	Rem // of integers, as for Div
	And // of integers or Bools, as are Or and Xor
	Or
	Xor
	Shl // by a count from 0 to the width less 1, as is Shr, which keeps the sign of a signed kind
	Shr
	Min // a < b ? a : b
	Max // a > b ? a : b
	Less
	LessEq
	Equal
	Select // Args[0] ? Args[1] : Args[2]; the condition is a scalar, or has the result's lanes
	MulAdd // Args[0]*Args[1] + Args[2], rounded once
	Dot    // the I32 Args[2] plus the four products of the bytes of two U32s; those of the first are at most Bits, or signed if that is 0, as the second's are
	// PairMulAdd is two MulAdds to the F32 Args[2]: of the BFloat16s in the high halves of two U32s, and then of those in the low. Subnormals count as 0.
	PairMulAdd

	// An index counts elements. A vector one addresses each lane; from a scalar one, lanes are Stride apart.
	// An optional mask, scalar or vector, turns lanes off: they touch no memory, and load as 0.

	Load     // Args are index and mask
	Store    // Args are value, index and mask; lanes are stored in order
	Prefetch // Args is a scalar index, which may lie anywhere: a hint to bring that element into the cache

	Var // a mutable value that starts as Args[0]
	Get // the value that the Var Args[0] has now
	Set // makes Args[1] the value of the Var Args[0]

	// All the threads of a task must reach a Shuffle, a Barrier, a MatrixMulAdd or a LoadMatrices together.

	Thread       // the I32 number of this thread
	Shuffle      // the scalar Args[0] of the thread in the warp whose number differs from this one's in Bits
	Barrier      // waits for the other threads, and sees all that they have stored
	MatrixMulAdd // changes the Vars among its Args; see MatrixUnit
	LoadMatrices // Args is an index, and Bits is 1 to transpose; see the Builder's method for it, and for the next three
	CopyAsync    // of Bits bytes; Args are the indices in Into and in Buffer, and an optional mask
	CommitCopies
	AwaitCopies // but for the latest Bits batches
	KeepOrder   // a hint to the vendor's compiler to move no instruction past this place

	Loop  // runs Body with its own value, an I32 or I64, going from Args[0] up to but not including Args[1]
	Tasks // a Loop over the tasks that one call is given
)

var opNames = [...]string{
	"const", "ramp", "splat", "extract", "join", "zip", "convert", "bitcast", "widen", "narrow", "sqrt", "exp2", "floor", "round",
	"add", "sub", "mul", "div", "rem", "and", "or", "xor", "shl", "shr", "min", "max", "less", "lesseq", "equal", "select", "muladd", "dot", "pairmuladd",
	"load", "store", "prefetch", "var", "get", "set", "thread", "shuffle", "barrier", "matrixmuladd",
	"loadmatrices", "copyasync", "commitcopies", "awaitcopies", "keeporder", "loop", "tasks",
}

func (op Op) String() string { return opNames[op] }

// Walk calls visit for each instruction in order, a loop before its body.
func Walk(body []*Instr, visit func(*Instr)) {
	for _, in := range body {
		visit(in)
		Walk(in.Body, visit)
	}
}

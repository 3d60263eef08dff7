package graph

// An Op says what a node computes. The comments name the fields of Node that each one uses.
type Op uint8

// The primitives. Elementwise operands all have the node's shape; broadcasting is an Expand.
const (
	Data   Op = iota // stored elements; until they are, Ref is the Loader that supplies them
	Input            // a placeholder for elements that are bound when a plan runs
	Const            // Bits everywhere, compiled into kernels
	Scalar           // Bits everywhere, passed to kernels, so that another value reuses the plan
	Iota             // 0, 1, 2 and so on along the only axis
	Random           // Threefry of each position along the only axis, keyed by the 0-d Uint64 Src[0]

	// Marks have the value of Src[0]. They matter to gradients and the engine; no kernel sees one.

	Alias     // a second name, with a gradient of its own
	Detach    // gradients stop here
	Leaf      // gradients arrive here, for the owner in Ref; Bits numbers the values that it has had
	Custom    // gradients go to Src[1:], by the Rule in Ref
	Barrier   // a gradient here is an error, for the reason in Ref
	After     // Ref is something that the engine does when it first computes this value
	Recompute // a gradient computes again what lies between here and Src[1:], of which it delays the first Bits
	Assert    // fails with the Failure in Ref, unless the 0-d Int64 Src[1] is NoFailure

	Cast
	Bitcast // to a type of the same size
	Neg
	Abs
	Floor
	Round // half to even
	Sqrt
	Exp
	Expm1
	Log
	Log1p
	Sin
	Cos
	Atan
	Tanh
	Erf
	Add
	Sub
	Mul
	Div // integers truncate, and division by 0 is division by 1
	Rem // has the sign of the dividend
	Pow // of floats
	Max // NaN wins, as it does in Min
	Min
	And
	Or
	Xor
	Shl // a negative count, or one of the width or more, shifts everything out, as it does in Shr
	Shr
	Less
	LessEq
	Equal
	Where

	Reshape
	Permute // Ints lists the source's axes in their new order
	Expand  // repeats axes of size 1, and adds leading ones
	Slice   // Ints is {axis, start, step}; the step may be negative
	Pad     // Ints is {axis, how much comes before}; Bits is the filling
	Window  // Ints is {axis, stride, dilation}: axis counts windows, and a new last axis runs through one
	Gather  // Src[0] with positions along axis Ints[0] taken from Src[1]

	Concat     // along axis Ints[0]
	Reduce     // combines the axes in Ints by Fn, leaving them with size 1
	Scan       // running results of Fn along axis Ints[0]
	Scatter    // Src[0], with Src[2] combined in by Fn, in order, at positions Src[1] along axis Ints[0]
	ArgSort    // the stable ascending order of the last axis of an Int32 or Int64 source
	Transfer   // a copy of Src[0] on another device, or one that is made after any other sources
	Collective // what the engine's collective number Bits makes of Src[0], after Src[1], if there is one
	Host       // what the Routine number Bits makes of the sources; Ints is {how many axes are the batch, its params...}

	// Composite ops. See decompose.go.

	Contract         // the sum over the axes in Ints of Src[0] times Src[1], where all other sources are true; see NewContract
	Conv             // y of Src x and w; Ints holds a Convolution, as it does for the next two
	ConvTranspose    // x of y and w
	ConvWeight       // w of x and y
	Attend           // Ints says which operands of an Attention the sources are
	AttendGrad       // the gradient of source Ints[last] of an Attend, given that of its result as one more source
	Dequantize       // the floats in blocks of the Quantization Ints[0]
	QuantizedProduct // Src[0] times the transpose of the blocks Src[1], of the Quantization Ints[0]
	Result           // a result of the Loop Src[0]; see Which

	IntegerProduct // a QuantizedProduct of bytes, which only the compiler makes; see InIntegers
	Loop           // runs the Body in Ref Shape[0] times; it has no value but through a Result
	Param          // stands for a state or an element while a loop's step is being written
	Sample         // stands for each element along the first axis of Src[0]; see Batch
	Stream         // a Pass of attention, which only the compiler makes; it has the shape of the scores, and no value but through a Streamed
	Streamed       // result number Ints[0] of the Stream Src[0]

	Replace // as the Fn of a Scatter: the later value wins
	Dot     // in a nest: an ir.Dot
	PairMul // in a nest: what an ir.PairMulAdd adds
	Exp2    // in a nest: two to the power of a Float32, which may be 0 where that is subnormal
)

var opNames = [...]string{
	"Data", "Input", "Const", "Scalar", "Iota", "Random",
	"Alias", "Detach", "Leaf", "Custom", "Barrier", "After", "Recompute", "Assert",
	"Cast", "Bitcast", "Neg", "Abs", "Floor", "Round", "Sqrt", "Exp", "Expm1", "Log", "Log1p", "Sin", "Cos",
	"Atan", "Tanh", "Erf", "Add", "Sub", "Mul", "Div", "Rem", "Pow", "Max", "Min", "And", "Or", "Xor", "Shl", "Shr",
	"Less", "LessEq", "Equal", "Where",
	"Reshape", "Permute", "Expand", "Slice", "Pad", "Window", "Gather",
	"Concat", "Reduce", "Scan", "Scatter", "ArgSort", "Transfer", "Collective", "Host",
	"Contract", "Conv", "ConvTranspose", "ConvWeight", "Attend", "AttendGrad", "Dequantize", "QuantizedProduct", "Result",
	"IntegerProduct", "Loop", "Param", "Sample", "Stream", "Streamed", "Replace", "Dot", "PairMul", "Exp2",
}

func (op Op) String() string { return opNames[op] }

// IsMark reports whether op has the value of its first source.
func (op Op) IsMark() bool { return Alias <= op && op <= Assert }

// IsElementwise reports whether op works on each position alone.
func (op Op) IsElementwise() bool { return Cast <= op && op <= Where }

// IsView reports whether op only rearranges or repeats the elements of its one source.
func (op Op) IsView() bool { return Reshape <= op && op <= Window && op != Pad }

// IsComposite reports whether op has a decomposition.
func (op Op) IsComposite() bool { return Contract <= op && op <= Result }

// choosesLayout reports whether the layout of a node is given, and does not follow from its sources.
func (op Op) choosesLayout() bool { return op == Input || op == Transfer }

// Identity returns the bits of the d that leaves others unchanged under Add, Mul, Max or Min.
func (op Op) Identity(d DType) uint64 {
	switch op {
	case Mul:
		return d.FromInt(1)
	case Max:
		return d.Lowest()
	case Min:
		return d.Highest()
	}
	return 0
}

// IsIdempotent reports whether a reduction by the op may meet an element twice.
func (op Op) IsIdempotent() bool { return op == Max || op == Min || op == And || op == Or }

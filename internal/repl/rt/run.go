package rt

import "unsafe"

// A Step does the work of one instruction.
type Step = func(*Frame)

// An Opcode says what an instruction does. Most call their Step. Those that nearly every loop has are cases of run, which saves that call.
type Opcode uint8

// The opcodes. Ints and floats have 64 bits.
const (
	Do Opcode = iota // Step
	Return
	Yield // a place where a loop can be stopped

	AddInt // Z = X + Y
	SubInt
	MulInt
	AddFloat
	SubFloat
	MulFloat
	DivFloat

	// Z = a condition. If that is false, the Next of Else follows. IsCondition counts on this order.
	Holds // Test()
	IsTrue
	LessInt
	LessOrEqualInt
	SameWord
	OtherWord

	Address // Z = &X[Y], at the Offset in that element. If Y is not below Length, Step panics.

	// Each shape has three: Z = X, Z = X[Y] and X[Y] = Z.
	MoveByte
	LoadByte
	StoreByte
	MoveInt
	LoadInt
	StoreInt
	MovePointer
	LoadPointer
	StorePointer
	MoveString
	LoadString
	StoreString
	MoveSlice
	LoadSlice
	StoreSlice
)

// IsCondition reports whether an instruction can branch.
func (op Opcode) IsCondition() bool { return Holds <= op && op <= OtherWord }

// An Instr is an instruction.
type Instr struct {
	Op              Opcode
	Z, X, Y, Length uintptr // registers
	Size, Offset    uintptr
	Next            *Instr
	Else            *Instr // of a condition: itself if it does not branch
	Step            Step
	Test            func(*Frame) bool
}

// InRange reports whether X[Y] exists.
func (in *Instr) InRange(f *Frame) bool { return *At[uintptr](f, in.Y) < *At[uintptr](f, in.Length) }

// Element returns the address of X[Y].
func (in *Instr) Element(f *Frame) unsafe.Pointer {
	return unsafe.Add(*At[unsafe.Pointer](f, in.X), *At[uintptr](f, in.Y)*in.Size+in.Offset)
}

// decide stores a condition, and returns the instruction whose Next follows.
func (in *Instr) decide(f *Frame, condition bool) *Instr {
	if *At[bool](f, in.Z) = condition; condition {
		return in
	}
	return in.Else
}

func (f *Frame) run(in *Instr) {
	for ; ; in = in.Next {
		switch in.Op {
		case Do:
			in.Step(f)
		case Return:
			return
		case Yield:
			f.Poll()

		case AddInt:
			*At[int64](f, in.Z) = *At[int64](f, in.X) + *At[int64](f, in.Y)
		case SubInt:
			*At[int64](f, in.Z) = *At[int64](f, in.X) - *At[int64](f, in.Y)
		case MulInt:
			*At[int64](f, in.Z) = *At[int64](f, in.X) * *At[int64](f, in.Y)
		case AddFloat:
			*At[float64](f, in.Z) = *At[float64](f, in.X) + *At[float64](f, in.Y)
		case SubFloat:
			*At[float64](f, in.Z) = *At[float64](f, in.X) - *At[float64](f, in.Y)
		case MulFloat:
			*At[float64](f, in.Z) = *At[float64](f, in.X) * *At[float64](f, in.Y)
		case DivFloat:
			*At[float64](f, in.Z) = *At[float64](f, in.X) / *At[float64](f, in.Y)

		case Holds:
			in = in.decide(f, in.Test(f))
		case IsTrue:
			in = in.decide(f, *At[bool](f, in.Z))
		case LessInt:
			in = in.decide(f, *At[int64](f, in.X) < *At[int64](f, in.Y))
		case LessOrEqualInt:
			in = in.decide(f, *At[int64](f, in.X) <= *At[int64](f, in.Y))
		case SameWord:
			in = in.decide(f, *At[uintptr](f, in.X) == *At[uintptr](f, in.Y))
		case OtherWord:
			in = in.decide(f, *At[uintptr](f, in.X) != *At[uintptr](f, in.Y))

		case Address:
			if !in.InRange(f) {
				in.Step(f)
			}
			*At[unsafe.Pointer](f, in.Z) = in.Element(f)
		case MoveByte:
			*At[byte](f, in.Z) = *At[byte](f, in.X)
		case LoadByte:
			if !in.InRange(f) {
				in.Step(f)
			}
			*At[byte](f, in.Z) = *(*byte)(in.Element(f))
		case StoreByte:
			if !in.InRange(f) {
				in.Step(f)
			}
			*(*byte)(in.Element(f)) = *At[byte](f, in.Z)
		case MoveInt:
			*At[int64](f, in.Z) = *At[int64](f, in.X)
		case LoadInt:
			if !in.InRange(f) {
				in.Step(f)
			}
			*At[int64](f, in.Z) = *(*int64)(in.Element(f))
		case StoreInt:
			if !in.InRange(f) {
				in.Step(f)
			}
			*(*int64)(in.Element(f)) = *At[int64](f, in.Z)
		case MovePointer:
			*At[*byte](f, in.Z) = *At[*byte](f, in.X)
		case LoadPointer:
			if !in.InRange(f) {
				in.Step(f)
			}
			*At[*byte](f, in.Z) = *(**byte)(in.Element(f))
		case StorePointer:
			if !in.InRange(f) {
				in.Step(f)
			}
			*(**byte)(in.Element(f)) = *At[*byte](f, in.Z)
		case MoveString:
			*At[string](f, in.Z) = *At[string](f, in.X)
		case LoadString:
			if !in.InRange(f) {
				in.Step(f)
			}
			*At[string](f, in.Z) = *(*string)(in.Element(f))
		case StoreString:
			if !in.InRange(f) {
				in.Step(f)
			}
			*(*string)(in.Element(f)) = *At[string](f, in.Z)
		case MoveSlice:
			*At[[]byte](f, in.Z) = *At[[]byte](f, in.X)
		case LoadSlice:
			if !in.InRange(f) {
				in.Step(f)
			}
			*At[[]byte](f, in.Z) = *(*[]byte)(in.Element(f))
		case StoreSlice:
			if !in.InRange(f) {
				in.Step(f)
			}
			*(*[]byte)(in.Element(f)) = *At[[]byte](f, in.Z)
		}
	}
}

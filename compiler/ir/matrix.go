package ir

import "slices"

// A MatrixUnit is an instruction by which a warp multiplies two small matrices and adds the product
// to a third, of F32. The threads hold the matrices between them, the factors in 32-bit words.
type MatrixUnit struct {
	Name          string // as the back end knows it
	Input         Input
	Rows, Columns int
	Words         int // along the sum

	A, B Layout // a row or a column of the product, and a word along the sum
	C    Layout // a row and a column
}

// An Input is the type of a matrix unit's factors.
type Input uint8

// The inputs. A word holds two halves, the earlier in its low bits, or one F32. Of that, TF32 heeds ten bits of mantissa and Float32 all.
const (
	Float16 Input = iota
	BFloat16
	TF32
	Float32
)

// PerWord is how many terms a word holds.
func (in Input) PerWord() int {
	if in == TF32 || in == Float32 {
		return 1
	}
	return 2
}

// A Layout says which elements of a matrix a thread holds. Each bit that is set in the thread's
// number within the warp, and in the number of one of its values, moves the element by a step. The lowest bits come first.
type Layout struct{ Thread, Value [][2]int }

// Values is how many values each thread holds.
func (l Layout) Values() int { return 1 << len(l.Value) }

// Place returns which element a value of a thread is.
func (l Layout) Place(thread, value int) (place [2]int) {
	bits := value<<len(l.Thread) | thread
	for bit, step := range slices.Concat(l.Thread, l.Value) {
		if bits>>bit&1 == 1 {
			place = [2]int{place[0] + step[0], place[1] + step[1]}
		}
	}
	return place
}

// MatrixMulAdd has the warp add a product to the Vars sums. first and second are this thread's U32 words of the factors.
func (b *Builder) MatrixMulAdd(unit *MatrixUnit, first, second, sums []*Instr) {
	factors := slices.Concat(first, second)
	if unit.Input == TF32 {
		for i, word := range factors {
			factors[i] = b.plusHalfPlace(word)
		}
	}
	b.here(Instr{Op: MatrixMulAdd, Type: Type{F32, 1}, Unit: unit}, append(factors, sums...)...)
}

// plusHalfPlace moves an F32's word away from zero by half of TF32's last place, so that the unit rounds it by cutting it.
// Cutting alone would shrink every product.
func (b *Builder) plusHalfPlace(word *Instr) *Instr {
	power := b.Bitcast(b.Do(And, word, b.Bits(U32, 0xff800000)), F32)
	return b.Bitcast(b.Do(MulAdd, power, b.Float(F32, 0x1p-11), b.Bitcast(word, F32)), U32)
}

// Matrices returns the operands of a MatrixMulAdd.
func (in *Instr) Matrices() (a, b, sums []*Instr) {
	first, second := in.Unit.A.Values(), in.Unit.B.Values()
	return in.Args[:first], in.Args[first:][:second], in.Args[first+second:]
}

package amd64

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/nativetest"
)

func pick[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

// randomInst returns an instance of a form.
func randomInst(r *rand.Rand, f *form, evex bool) *native.Inst {
	vector := func() native.Reg { return native.Real(native.Vector, r.IntN(native.Either(evex, 32, 16))) }
	in := &native.Inst{Bytes: pick[uint8](r, 16, 32, native.Either[uint8](evex, 64, 32))}
	if f.flags&sizedW != 0 {
		in.Bytes = pick[uint8](r, 4, 8)
	}
	if f.name == "vpermd" {
		in.Bytes = max(in.Bytes, 32)
	}
	slots := []int{native.Def, native.A, native.B, native.C}
	for _, operand := range f.operands {
		switch {
		case operand == "ib":
			in.Imm = 2 + r.Int64N(30)
		case operand == "id":
			in.Imm = pick[int64](r, 0, 127, 128, -128, -129, 1<<31-1)
		case operand[0] == 'M' || operand[0] == 'm' && r.IntN(2) == 0:
			in.Space, in.Offset = pick(r, native.Addressed, native.Frame, native.Pool), pick[int32](r, 0, 1, 4, 64, 127, 128, -128, -129, 8128, 8192, -8192, 1<<30)
			if len(operand) > 2 {
				in.Space, in.Regs[native.Index] = native.Addressed, vector()
			} else if in.Space == native.Addressed && r.IntN(2) == 0 {
				in.Regs[native.Index] = general(pick(r, rax, rbx, rbp, rdi, 8, 12, 13, 15))
			}
			if in.Regs[native.Base], in.Scale = general(r.IntN(16)), pick[uint8](r, 1, 2, 4, 8); in.Space == native.Pool {
				in.Offset = 0
			}
			in.Broadcast = evex && !slices.Contains(slices.Collect(maps.Values(onShorts)), f.name) && operand == "mX" && len(f.operands) == 3 && r.IntN(2) == 0
		case operand[1] == 'k':
			in.Regs[slots[0]], slots = native.Real(native.Masks, r.IntN(8)), slots[1:]
		case strings.Contains("G1248", operand[1:]):
			in.Regs[slots[0]], slots = general(r.IntN(16)), slots[1:]
		default:
			in.Regs[slots[0]], slots = vector(), slots[1:]
		}
	}
	masks := slices.ContainsFunc([]string{"vmovup", "vpmov", "vblendm"}, func(stem string) bool { return strings.HasPrefix(f.name, stem) })
	if evex && (masks && r.IntN(2) == 0 && f.operands[0][0] != 'n' && f.operands[0][0] != 'm' || strings.HasPrefix(f.name, "vgather")) {
		in.Regs[native.Mask] = native.Real(native.Masks, 1+r.IntN(7))
	}
	return in
}

func TestEveryFormAgreesWithLLVM(t *testing.T) {
	r, a := rand.New(rand.NewPCG(1, 1)), &native.Assembly{Code: make([]byte, 8), Listing: true}
	for _, isa := range []ISA{{}, {AVX512: true}} {
		for _, key := range slices.Sorted(maps.Keys(forms().named)) {
			for f, i := forms().named[key], 0; i < 40 && isa.has(key); i++ {
				encoder{a, isa, forms()}.put(f, randomInst(r, f, isa.AVX512 && f.flags&(legacy|vexOnly) == 0))
			}
		}
	}
	nativetest.CheckListing(t, "amd64", a.Code, a.Lines)
}

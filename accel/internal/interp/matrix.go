package interp

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// matrixMulAdd does what a matrix unit would for one warp, going by the unit's layouts.
func matrixMulAdd(in *ir.Instr, warp []*machine) {
	unit := in.Unit
	a, b, sums := in.Matrices()
	gather := func(layout ir.Layout, values []*ir.Instr) map[[2]int]uint32 {
		words := map[[2]int]uint32{}
		for thread, m := range warp {
			for i, value := range values {
				words[layout.Place(thread, i)] = lanes[uint32](m, value)[0]
			}
		}
		return words
	}
	rows, columns := gather(unit.A, a), gather(unit.B, b)
	for thread, m := range warp {
		for i, sum := range sums {
			place := unit.C.Place(thread, i)
			for word := range unit.Words {
				for term := range unit.Input.PerWord() {
					x, y := rows[[2]int{place[0], word}], columns[[2]int{place[1], word}]
					lanes[float32](m, sum)[0] += decode(unit.Input, x>>(16*term)) * decode(unit.Input, y>>(16*term))
				}
			}
		}
	}
}

// decode returns the first term in a word.
func decode(input ir.Input, word uint32) float32 {
	switch input {
	case ir.Float32:
		return math.Float32frombits(word)
	case ir.TF32:
		return math.Float32frombits(word &^ (1<<13 - 1))
	case ir.BFloat16:
		return math.Float32frombits(word << 16)
	}
	bits := word&0x8000<<16 | word&0x7fff<<13
	if word&0x7c00 == 0x7c00 {
		return math.Float32frombits(bits | 0xff<<23)
	}
	return math.Float32frombits(bits) * 0x1p112 // which makes up the difference in bias
}

package interp

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// widen returns the bits of the F32 that equals a Float16.
func widen(half uint32) uint32 {
	sign, exponent, mantissa := half>>15<<31, half>>10&31, half&1023
	switch {
	case exponent == 0:
		return sign | math.Float32bits(float32(mantissa)*0x1p-24)
	case exponent < 31:
		return sign | (exponent+127-15)<<23 | mantissa<<13
	}
	return sign | 255<<23 | mantissa<<13 | either[uint32](mantissa != 0, 1<<22, 0)
}

// narrow returns the bits of the half that is nearest to x, or the even one of two.
func narrow(x float32, to ir.Input) uint32 {
	if x != x {
		return 0x7fff
	}
	mantissa, least, infinity := 10, -14, 0x7c00
	if to == ir.BFloat16 {
		mantissa, least, infinity = 7, -126, 0x7f80
	}
	magnitude := min(math.Abs(float64(x)), 0x1p128)
	exponent := max(math.Ilogb(magnitude), least)
	bits := (exponent-least)<<mantissa + int(math.RoundToEven(math.Ldexp(magnitude, mantissa-exponent)))
	return math.Float32bits(x)>>31<<15 | uint32(min(bits, infinity))
}

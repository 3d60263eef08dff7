package graph

import "math"

// A Format is the layout of a float narrower than 32 bits.
type Format struct {
	Exponent, Mantissa int  // in bits
	Finite             bool // no infinity: the top exponent holds numbers too, and overflow saturates
}

// Format returns the layout of a type for which IsSmallFloat holds.
func (d DType) Format() Format {
	return [...]Format{Float8E4M3: {4, 3, true}, Float8E5M2: {5, 2, false}, Float16: {5, 10, false}, BFloat16: {8, 7, false}}[d]
}

// Bias is what the format adds to an exponent.
func (f Format) Bias() int { return 1<<(f.Exponent-1) - 1 }

// NaN returns the bits of a NaN, which are all the bits below the sign.
func (f Format) NaN() uint64 { return 1<<(f.Exponent+f.Mantissa) - 1 }

// Overflow returns the bits of what too large a number becomes. Greater magnitudes are NaN.
func (f Format) Overflow() uint64 {
	if f.Finite {
		return f.NaN() - 1
	}
	return (1<<f.Exponent - 1) << f.Mantissa
}

func (f Format) encode(x float64) uint64 {
	sign := BoolBits(math.Signbit(x)) << (f.Exponent + f.Mantissa)
	switch x = math.Abs(x); {
	case math.IsNaN(x):
		return sign | f.NaN()
	case math.IsInf(x, 0):
		return sign | f.Overflow()
	}
	// The rounded mantissa keeps its leading 1, which adds to the exponent field just as a carry does.
	exponent := max(math.Ilogb(x), 1-f.Bias())
	mantissa := math.RoundToEven(math.Ldexp(x, f.Mantissa-exponent))
	return sign | min(uint64(exponent+f.Bias()-1)<<f.Mantissa+uint64(mantissa), f.Overflow())
}

func (f Format) decode(bits uint64) float64 {
	magnitude := bits & f.NaN()
	exponent := max(int(magnitude>>f.Mantissa), 1)
	x := math.Ldexp(float64(int(magnitude)-(exponent-1)<<f.Mantissa), exponent-f.Bias()-f.Mantissa)
	switch {
	case magnitude > f.Overflow():
		x = math.NaN()
	case magnitude == f.Overflow() && !f.Finite:
		x = math.Inf(1)
	}
	if bits != magnitude {
		return -x
	}
	return x
}

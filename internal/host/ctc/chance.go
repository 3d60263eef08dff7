package ctc

import "math"

// A chance is the probability scaled × exp(unit × units). It has the range of a logarithm, yet a sum takes no exponential.
type chance struct {
	scaled float64 // from about tiny to 1/tiny, or 0
	units  float64 // a whole number, or -Inf for 0
}

const (
	unit = 128
	tiny = 2.5722093726424148268395380836088e-56 // exp(-unit)
)

var never, certain = chance{0, math.Inf(-1)}, chance{1, 0}

func fromLog(x float64) chance {
	if math.IsInf(x, -1) {
		return never
	}
	units := math.Ceil(x / unit)
	return chance{math.Exp(x - unit*units), units}
}

func (a chance) log() float64 { return math.Log(a.scaled) + unit*a.units }

func (a chance) times(b chance) chance {
	switch scaled, units := a.scaled*b.scaled, a.units+b.units; {
	case scaled < tiny:
		return chance{scaled * (1 / tiny), units - 1}
	case scaled > 1/tiny:
		return chance{scaled * tiny, units + 1}
	default:
		return chance{scaled, units}
	}
}

func (a chance) plus(b chance) chance {
	if a.units == b.units {
		return chance{a.scaled + b.scaled, a.units}
	}
	return a.plusUnlike(b)
}

func (a chance) plusUnlike(b chance) chance {
	if a.units < b.units {
		a, b = b, a
	}
	return chance{a.scaled + b.scaled*shrunk(a.units-b.units), a.units}
}

// float returns a chance that is at most 1 as a number.
func (a chance) float() float64 { return a.scaled * (1 / tiny) * shrunk(1-a.units) }

// shrunk returns tiny to a power, or 0 where no sum would notice.
func shrunk(power float64) float64 {
	switch {
	case power <= 0:
		return 1
	case power == 1:
		return tiny
	case power == 2:
		return tiny * tiny
	}
	return 0
}

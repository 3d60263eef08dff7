package figure

import (
	"math"
	"strconv"
)

// An axis maps values to fractions from 0 to 1. Drawing works with those, so no value is too large or too small for it.
type axis struct {
	low, high float64 // as logarithms, if log is set
	log       bool
}

func newAxis(log bool) axis { return axis{low: math.Inf(1), high: math.Inf(-1), log: log} }

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (a axis) scaled(x float64) float64 {
	if a.log {
		return math.Log10(x)
	}
	return x
}

func (a *axis) include(x float64) {
	if x = a.scaled(x); isFinite(x) {
		a.low, a.high = min(a.low, x), max(a.high, x)
	}
}

// widened adds a fraction of the length at each end, and gives a length to an axis that has next to none.
func (a axis) widened(fraction float64) axis {
	if a.low > a.high {
		a.low, a.high = 0, 1
	}
	room := (a.high/2 - a.low/2) * (2 * fraction)
	if size := max(math.Abs(a.low), math.Abs(a.high)); a.high-a.low <= max(1e-12*size, 1e-300) {
		room = max(0.5, size/100)
	}
	a.low, a.high = max(a.low-room, -math.MaxFloat64), min(a.high+room, math.MaxFloat64)
	return a
}

func (a axis) place(x float64) float64 { return (a.scaled(x)/2 - a.low/2) / (a.high/2 - a.low/2) }

// A tick is a label at a fraction of an axis.
type tick struct {
	place float64
	label string
}

// ticks returns up to about count round values.
func (a axis) ticks(count int) (ticks []tick) {
	round := a
	if a.log && a.high-a.low < 2 { // too few powers of ten
		round = axis{low: math.Pow(10, a.low), high: min(math.Pow(10, a.high), math.MaxFloat64)}
	}
	step := roundStep((round.high/2 - round.low/2) / float64(count) * 2)
	if round.log {
		step = max(step, 1)
	}
	for i := range 2 * count {
		value, unit := (math.Ceil(round.low/step)+float64(i))*step, step
		if round.log {
			value = math.Pow(10, value)
			unit = value
		}
		if place := a.place(value); place >= -1e-9 && place <= 1+1e-9 {
			ticks = append(ticks, tick{min(max(place, 0), 1), formatTick(value, unit)})
		}
	}
	return ticks
}

// roundStep returns 1, 2 or 5 times a power of ten, near x.
func roundStep(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, factor := range []float64{1, 2, 5} {
		if x <= 1.25*factor*power {
			return factor * power
		}
	}
	return 10 * power
}

// formatTick gives x the digits that tell it from the next tick.
func formatTick(x, step float64) string {
	exponent := func(x float64) int { return int(math.Floor(math.Log10(max(math.Abs(x), 5e-324)) + 1e-9)) }
	switch {
	case x == 0:
		return "0"
	case exponent(x) >= 6 || exponent(x) < -4:
		return strconv.FormatFloat(x, 'g', max(1, exponent(x)-exponent(step)+1), 64)
	}
	return strconv.FormatFloat(x, 'f', max(0, -exponent(step)), 64)
}

// formatValue gives three digits of x, or all of a whole number.
func formatValue(x float64) string {
	if size := math.Abs(x); size < 1e7 && (size >= 100 || x == math.Trunc(x)) {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

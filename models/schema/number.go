package schema

import (
	"math/big"
	"regexp"
	"strings"
)

// A bound is an end of an interval, or none if at is nil.
type bound struct {
	at        *big.Rat
	exclusive bool
}

type interval struct{ low, high bound }

func (i interval) and(j interval) interval {
	tighter := func(a, b bound, inward int) bound {
		if a.at == nil || b.at != nil && (b.at.Cmp(a.at) == inward || b.at.Cmp(a.at) == 0 && b.exclusive) {
			return b
		}
		return a
	}
	return interval{tighter(i.low, j.low, 1), tighter(i.high, j.high, -1)}
}

func (i interval) empty() bool {
	if i.low.at == nil || i.high.at == nil {
		return false
	}
	order := i.low.at.Cmp(i.high.at)
	return order > 0 || order == 0 && (i.low.exclusive || i.high.exclusive)
}

func (i interval) has(x *big.Rat) bool { return !i.and(interval{bound{at: x}, bound{at: x}}).empty() }

const (
	integerDigits = 18 // which an int64 holds
	decimalDigits = 15 // which a float64 tells apart, so that rounding does not reach an exclusive bound
	places        = decimalDigits - 1
)

// tens holds the powers of ten.
var tens = func() (powers [integerDigits + places + 1]*big.Int) {
	for i := range powers {
		powers[i] = new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(i)), nil)
	}
	return powers
}()

// A numeral reads the numbers of an interval.
type numeral struct {
	integer, bounded bool
	any              bool           // whether there is one
	magnitudes       [2][2]*big.Int // the least and the most, in units of the last place, without a minus sign and with one
}

func newNumeral(i interval, integer bool) *numeral {
	n := &numeral{integer: integer, bounded: i != interval{}}
	low, high := new(big.Int).Neg(mostUnits(i.low, -1)), mostUnits(i.high, 1)
	n.magnitudes = [2][2]*big.Int{{low, high}, {larger(new(big.Int).Neg(high), tens[0]), new(big.Int).Neg(low)}}
	n.any = n.begins("") || n.begins("-")
	return n
}

// mostUnits returns the most units that stay within a bound, in the direction of a sign.
func mostUnits(b bound, sign int64) *big.Int {
	if b.at == nil {
		return tens[len(tens)-1]
	}
	units := new(big.Int).Mul(b.at.Num(), big.NewInt(sign))
	units, rest := units.DivMod(units.Mul(units, tens[places]), b.at.Denom(), new(big.Int))
	if b.exclusive && rest.Sign() == 0 {
		units.Sub(units, tens[0])
	}
	return units
}

func larger(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

var (
	integerStart = regexp.MustCompile(`^-?(0|[1-9]\d{0,17})?$`)
	decimalStart = regexp.MustCompile(`^-?((0|[1-9]\d*)(\.\d*)?)?$`)
	floatStart   = regexp.MustCompile(`^-?((0|[1-9]\d{0,17})(\.|(\.\d{1,20})?([eE][-+]?\d{0,2})?))?$`)
)

// next returns what to remember of a text with one more byte, or "" if no number starts so, and whether it is a number.
func (n *numeral) next(text string, b byte) (after string, whole bool) {
	digit := '0' <= b && b <= '9'
	if !digit && !strings.ContainsRune("-+.eE", rune(b)) {
		return "", false
	}
	if digit && !n.bounded && (b != '0' || text != "" && text != "-") {
		b = '1' // all are alike, so their masks are shared
	}
	text += string(b)
	start := floatStart
	if n.integer {
		start = integerStart
	} else if n.bounded {
		start = decimalStart
	}
	if !start.MatchString(text) || n.bounded && !n.begins(text) {
		return "", false
	}
	return text, digit && (!n.bounded || n.reaches(text, 0, tens[0], tens[0]))
}

// begins reports whether a well-formed text is the start of a number in the interval. "" stands for no minus sign.
func (n *numeral) begins(text string) bool {
	whole, fraction, pointed := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	if whole == "" {
		return strings.ContainsFunc("0123456789", func(digit rune) bool { return n.begins(text + string(digit)) })
	}
	digits := decimalDigits
	if n.integer {
		digits = integerDigits
	}
	if pointed {
		return len(whole)+max(len(fraction), 1) <= digits && n.reaches(text, 0, tens[places-len(fraction)], tens[len(whole)-1])
	}
	for more := 0; len(whole)+more <= digits && (more == 0 || whole != "0"); more++ {
		step := tens[places]
		if !n.integer {
			step = tens[len(whole)+more-1]
		}
		if n.reaches(text, more, tens[places+more], step) {
			return true
		}
	}
	return false
}

// reaches reports whether the interval has a multiple of step among the width units that start at text × 10^shift.
func (n *numeral) reaches(text string, shift int, width, step *big.Int) bool {
	limits := n.magnitudes[strings.Count(text, "-")]
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	from, _ := new(big.Int).SetString(whole+fraction, 10)
	from.Mul(from, tens[places-len(fraction)+shift])
	first := new(big.Int).Neg(larger(from, limits[0]))
	first.Neg(first.Mul(first.Div(first, step), step)) // rounded up
	return first.Cmp(limits[1]) <= 0 && first.Cmp(from.Add(from, width)) < 0
}

package jpeg

import "math/bits"

// An arithmeticDecoder reads each number as a series of decisions, by the standard's Annexes D, F and G.
// Each kind of decision has a context, which learns its odds.
type arithmeticDecoder struct {
	*scan
	in             *bitReader
	conditions     *[2][16]byte
	contexts       [2][16][256]context // by class and table
	interval, code int
	broken         bool // until the next restart
}

type context struct{ state, likely uint8 }

func (a *arithmeticDecoder) restart() {
	for _, p := range a.parts {
		a.contexts[dc][p.tables[dc]], a.contexts[ac][p.tables[ac]] = [256]context{}, [256]context{}
	}
	a.interval, a.code, a.broken = 1<<16, a.in.take(16), false
}

// decide splits the interval by the odds of a context, and says in which part the code lies.
func (a *arithmeticDecoder) decide(c *context) bool {
	if a.broken {
		return false
	}
	e := estimates[c.state]
	a.interval -= int(e.odds)
	lower := a.code < a.interval
	if lower && a.interval >= 1<<15 {
		return c.likely == 1
	}
	decision := c.likely
	if lower == (a.interval >= int(e.odds)) { // the larger part stands for the likely decision
		c.state = e.afterLikely
	} else {
		decision, c.state, c.likely = decision^1, e.afterUnlikely, c.likely^e.flip
	}
	if !lower {
		a.code, a.interval = a.code-a.interval, int(e.odds)
	}
	shift := bits.LeadingZeros16(uint16(a.interval))
	a.interval, a.code = a.interval<<shift, a.code<<shift|a.in.take(shift)
	return decision == 1
}

// even reads a decision whose odds are even, as 0 or 1.
func (a *arithmeticDecoder) even() int {
	if a.decide(new(context)) {
		return 1
	}
	return 0
}

// magnitude reads a number of at least top: its highest bit in unary, and then the bits below that.
func (a *arithmeticDecoder) magnitude(contexts []context, top int) int {
	const toLowerBits = 14
	for ; a.decide(&contexts[0]); contexts = contexts[1:] {
		if top *= 2; top == 1<<15 {
			a.broken = true
			return 0
		}
	}
	number := top
	for bit := top / 2; bit > 0; bit /= 2 {
		if a.decide(&contexts[toLowerBits]) {
			number |= bit
		}
	}
	return number
}

func (a *arithmeticDecoder) difference(p *part) int {
	const small, large, magnitudes = 4, 12, 20 // where their contexts start
	all := a.contexts[dc][p.tables[dc]][:]
	own := all[p.context:]
	if p.context = 0; !a.decide(&own[0]) {
		return 0
	}
	negative, size := 0, 0
	if a.decide(&own[1]) {
		negative = 1
	}
	if a.decide(&own[2+negative]) {
		size = a.magnitude(all[magnitudes:], 1)
	}
	bounds := a.conditions[dc][p.tables[dc]]
	if size >= 1<<(bounds>>4) {
		p.context = large + 4*negative
	} else if size >= 1<<(bounds&15)/2 {
		p.context = small + 4*negative
	}
	return (size + 1) * (1 - 2*negative)
}

func (a *arithmeticDecoder) refineDC() int { return a.even() }

// The contexts of AC coefficient k start at 3(k-1), and are for these decisions.
const endsBlock, isNew, isLarger = 0, 1, 2

func (a *arithmeticDecoder) readAC(p *part, b *block) {
	const lowMagnitudes, highMagnitudes = 189, 217
	all := a.contexts[ac][p.tables[ac]][:]
	for k := max(a.first, 1); k <= a.last && !a.decide(&all[3*(k-1)+endsBlock]); k++ {
		for !a.decide(&all[3*(k-1)+isNew]) {
			if k++; k > a.last || a.broken {
				a.broken = true
				return
			}
		}
		sign, size, larger := 1-2*a.even(), 0, &all[3*(k-1)+isLarger]
		if a.decide(larger) {
			magnitudes := all[lowMagnitudes:]
			if k > int(a.conditions[ac][p.tables[ac]]) {
				magnitudes = all[highMagnitudes:]
			}
			if size = 1; a.decide(larger) {
				size = a.magnitude(magnitudes, 2)
			}
		}
		*b.at(k) = int16(sign * (size + 1) << a.shift)
	}
}

func (a *arithmeticDecoder) refineAC(p *part, b *block) {
	all, known := a.contexts[ac][p.tables[ac]][:], a.last
	for known > 0 && *b.at(known) == 0 {
		known--
	}
	for k := a.first; k <= a.last && (k <= known || !a.decide(&all[3*(k-1)+endsBlock])); k++ {
		for *b.at(k) == 0 && !a.decide(&all[3*(k-1)+isNew]) {
			if k++; k > a.last || a.broken {
				a.broken = true
				return
			}
		}
		if coefficient := b.at(k); *coefficient == 0 {
			*coefficient = int16((1 - 2*a.even()) << a.shift)
		} else if a.decide(&all[3*(k-1)+isLarger]) {
			a.enlarge(coefficient)
		}
	}
}

// estimates are the states of a context, from the standard's Table D.3: the odds of the unlikely decision,
// the next state after each decision, and whether an unlikely one makes itself the likely.
var estimates = [...]struct {
	odds                             uint16
	afterUnlikely, afterLikely, flip uint8
}{
	{0x5a1d, 1, 1, 1}, {0x2586, 14, 2, 0}, {0x1114, 16, 3, 0}, {0x080b, 18, 4, 0}, {0x03d8, 20, 5, 0},
	{0x01da, 23, 6, 0}, {0x00e5, 25, 7, 0}, {0x006f, 28, 8, 0}, {0x0036, 30, 9, 0}, {0x001a, 33, 10, 0},
	{0x000d, 35, 11, 0}, {0x0006, 9, 12, 0}, {0x0003, 10, 13, 0}, {0x0001, 12, 13, 0}, {0x5a7f, 15, 15, 1},
	{0x3f25, 36, 16, 0}, {0x2cf2, 38, 17, 0}, {0x207c, 39, 18, 0}, {0x17b9, 40, 19, 0}, {0x1182, 42, 20, 0},
	{0x0cef, 43, 21, 0}, {0x09a1, 45, 22, 0}, {0x072f, 46, 23, 0}, {0x055c, 48, 24, 0}, {0x0406, 49, 25, 0},
	{0x0303, 51, 26, 0}, {0x0240, 52, 27, 0}, {0x01b1, 54, 28, 0}, {0x0144, 56, 29, 0}, {0x00f5, 57, 30, 0},
	{0x00b7, 59, 31, 0}, {0x008a, 60, 32, 0}, {0x0068, 62, 33, 0}, {0x004e, 63, 34, 0}, {0x003b, 32, 35, 0},
	{0x002c, 33, 9, 0}, {0x5ae1, 37, 37, 1}, {0x484c, 64, 38, 0}, {0x3a0d, 65, 39, 0}, {0x2ef1, 67, 40, 0},
	{0x261f, 68, 41, 0}, {0x1f33, 69, 42, 0}, {0x19a8, 70, 43, 0}, {0x1518, 72, 44, 0}, {0x1177, 73, 45, 0},
	{0x0e74, 74, 46, 0}, {0x0bfb, 75, 47, 0}, {0x09f8, 77, 48, 0}, {0x0861, 78, 49, 0}, {0x0706, 79, 50, 0},
	{0x05cd, 48, 51, 0}, {0x04de, 50, 52, 0}, {0x040f, 50, 53, 0}, {0x0363, 51, 54, 0}, {0x02d4, 52, 55, 0},
	{0x025c, 53, 56, 0}, {0x01f8, 54, 57, 0}, {0x01a4, 55, 58, 0}, {0x0160, 56, 59, 0}, {0x0125, 57, 60, 0},
	{0x00f6, 58, 61, 0}, {0x00cb, 59, 62, 0}, {0x00ab, 61, 63, 0}, {0x008f, 61, 32, 0}, {0x5b12, 65, 65, 1},
	{0x4d04, 80, 66, 0}, {0x412c, 81, 67, 0}, {0x37d8, 82, 68, 0}, {0x2fe8, 83, 69, 0}, {0x293c, 84, 70, 0},
	{0x2379, 86, 71, 0}, {0x1edf, 87, 72, 0}, {0x1aa9, 87, 73, 0}, {0x174e, 72, 74, 0}, {0x1424, 72, 75, 0},
	{0x119c, 74, 76, 0}, {0x0f6b, 74, 77, 0}, {0x0d51, 75, 78, 0}, {0x0bb6, 77, 79, 0}, {0x0a40, 77, 48, 0},
	{0x5832, 80, 81, 1}, {0x4d1c, 88, 82, 0}, {0x438e, 89, 83, 0}, {0x3bdd, 90, 84, 0}, {0x34ee, 91, 85, 0},
	{0x2eae, 92, 86, 0}, {0x299a, 93, 87, 0}, {0x2516, 86, 71, 0}, {0x5570, 88, 89, 1}, {0x4ca9, 95, 90, 0},
	{0x44d9, 96, 91, 0}, {0x3e22, 97, 92, 0}, {0x3824, 99, 93, 0}, {0x32b4, 99, 94, 0}, {0x2e17, 93, 86, 0},
	{0x56a8, 95, 96, 1}, {0x4f46, 101, 97, 0}, {0x47e5, 102, 98, 0}, {0x41cf, 103, 99, 0}, {0x3c3d, 104, 100, 0},
	{0x375e, 99, 93, 0}, {0x5231, 105, 102, 0}, {0x4c0f, 106, 103, 0}, {0x4639, 107, 104, 0}, {0x415e, 103, 99, 0},
	{0x5627, 105, 106, 1}, {0x50e7, 108, 107, 0}, {0x4b85, 109, 103, 0}, {0x5597, 110, 109, 0}, {0x504f, 111, 107, 0},
	{0x5a10, 110, 111, 1}, {0x5522, 112, 109, 0}, {0x59eb, 112, 111, 1},
}

package schema

import (
	"math/bits"
	"strings"
	"unicode"
)

// A partial is a character of which some bytes have come.
type partial struct {
	escaped bool // by a backslash
	counted bool // the frame is past it already, since however it ends comes to the same
	left    int8 // bytes of UTF-8, or hex digits
	value   rune // of the bits so far
	least   rune // that may be written at this length
}

// inString takes a byte between quotes.
func (r *reader) inString(f frame, b byte) {
	p := &f.partial
	switch {
	case p.left > 0 && p.escaped:
		digit := strings.IndexRune("0123456789abcdef", unicode.ToLower(rune(b)))
		if p.value, p.left = p.value<<4|rune(digit), p.left-1; digit < 0 {
			return
		}
	case p.left > 0:
		if p.value, p.left = p.value<<6|rune(b&0x3f), p.left-1; b&0xc0 != 0x80 {
			return
		}
	case p.escaped && b == 'u':
		p.left = 4
	case p.escaped:
		i := strings.IndexByte(`"\/bfnrt`, b)
		if i < 0 {
			return
		}
		p.value = rune("\"\\/\b\f\n\r\t"[i])
	case b == '"':
		if f.shape.language.ends(f.at, f.count) {
			r.add(f.then.Value())
		}
		return
	case b == '\\':
		if _, ok := f.shape.language.step(f.at, f.count, 0, 0xffff); ok {
			p.escaped = true
			r.add(f)
		}
		return
	case ' ' <= b && b < 0x80:
		p.value = rune(b)
	case 0xc2 <= b && b <= 0xf4:
		size := bits.LeadingZeros8(^b)
		*p = partial{left: int8(size - 1), value: rune(b & (0x7f >> size)), least: [...]rune{2: 0x80, 3: 0x800, 4: 0x10000}[size]}
	default:
		return
	}
	r.narrow(f)
}

// narrow keeps a frame if its character can still become one that may come next.
func (r *reader) narrow(f frame) {
	p, l := &f.partial, f.shape.language
	if !p.counted {
		unknown := 6 * p.left
		if p.escaped {
			unknown = 4 * p.left
		}
		low, high := p.value<<unknown, (p.value+1)<<unknown-1
		to, ok := l.step(f.at, f.count, max(low, p.least), min(high, unicode.MaxRune))
		if !ok {
			return
		}
		if p.counted = to >= 0 && low >= p.least && high <= unicode.MaxRune; p.counted {
			f.at, f.count = to, l.length.next(f.count, 0)
		}
	}
	if p.left == 0 {
		*p = partial{}
	} else if p.counted {
		p.value, p.least = 0, 0
	}
	r.add(f)
}

// next returns n+1, but stops at the least count, or at matters, if nothing depends on the count after that.
func (s span) next(n, matters int) int {
	if s.most == unlimited {
		return min(n+1, max(s.least, matters))
	}
	return n + 1
}

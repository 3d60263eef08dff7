package ir

import "testing"

func TestAMaskIsDroppedOnlyIfItClearsNothing(t *testing.T) {
	b := NewBuilder("masks", Target{})
	load := func(elem Kind) *Instr {
		return b.Convert(b.Load(Address{Buffer: b.Declare(Buffer{Elem: elem, Size: 1}), Index: b.Int(I64, 0), Lanes: 1}), I32)
	}
	with := func(op Op, x *Instr, c int) *Instr { return b.Do(op, x, b.Int(I32, c)) }
	unsigned, signed := load(U8), load(I8)
	for name, c := range map[string]struct {
		x       *Instr
		mask    int
		dropped bool
	}{
		"a byte":                 {unsigned, 0xff, true},
		"a byte under less":      {unsigned, 0x7f, false},
		"a mask with a gap":      {unsigned, 0x1fe, false},
		"a signed byte":          {signed, 0xff, false},
		"a high nibble":          {with(Shr, unsigned, 4), 0xf, true},
		"a signed byte's top":    {with(Shr, signed, 28), 0xf, false},
		"a byte shifted to sign": {with(Shr, with(Shl, unsigned, 24), 24), 0xff, false},
		"two bytes":              {b.Do(Or, unsigned, with(Shl, load(U8), 8)), 0xffff, true},
		"a sum":                  {b.Do(Add, unsigned, unsigned), 0xff, false},
	} {
		if dropped := with(And, c.x, c.mask) == c.x; dropped != c.dropped {
			t.Errorf("%s: the mask %#x is dropped: %v", name, c.mask, dropped)
		}
	}
}

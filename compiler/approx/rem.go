package approx

import "github.com/tinyrepl/tinyrepl/compiler/ir"

// Rem returns the exact remainder of x/y, with the sign of x. It is long division, nearly a mantissa of bits at a round.
func Rem(b *ir.Builder, x, y value) value {
	c, kind := widest(b), x.Kind
	x, y = b.Convert(x, c.kind), b.Convert(y, c.kind)
	step := c.mantissa - 1
	a, d := c.abs(x), c.abs(y)
	gap := func(r value) value {
		_, high := c.split(r, 1)
		_, low := c.split(d, 1)
		return c.Do(ir.Max, c.sub(high, low), c.int(0))
	}
	rest := b.Var(b.Splat(a, max(a.Lanes, d.Lanes)))
	b.Loop(c.int(-1), c.div(b.Greatest(gap(a)), c.int(step)), func(value) {
		r := b.Get(rest)
		divisor := c.scale(d, c.Do(ir.Max, c.sub(gap(r), c.int(step)), c.int(0)))
		r = c.fma(c.neg(c.Do(ir.Floor, c.div(r, divisor))), divisor, r)
		b.Set(rest, c.when(c.less(r, c.num(0)), c.add(r, divisor), r)) // the quotient may have been rounded up
	})
	return b.Convert(c.flip(c.when(c.less(a, d), a, b.Get(rest)), c.sign(x)), kind)
}

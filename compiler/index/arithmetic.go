package index

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// Plus returns e + c.
func (e Expr) Plus(c int) Expr { return Expr{e.Terms, e.Const.Plus(c)} }

// Shift is Plus for a size.
func (e Expr) Shift(c size.Size) Expr { return Expr{e.Terms, e.Const.Add(c)} }

// Times returns e * c.
func (e Expr) Times(c int) Expr { return e.Scale(size.Of(c)) }

// Scale is Times for a size.
func (e Expr) Scale(c size.Size) Expr { return Expr{}.merge(e, c) }

// Add returns e + f.
func (e Expr) Add(f Expr) Expr { return e.merge(f, one).rejoin() }

// Dot returns the sum of each expression times its stride.
func Dot(at []Expr, strides []size.Size) Expr {
	var sum Expr
	for i, e := range at {
		sum = sum.merge(e, strides[i])
	}
	return sum.rejoin()
}

// Digits returns the position that is number e in the row-major order of the given sizes. Only
// the first digit leaves its range when e does.
func (e Expr) Digits(sizes []size.Size) []Expr {
	digits := make([]Expr, len(sizes))
	for i := len(sizes) - 1; i > 0; i-- {
		e, digits[i] = e.DivMod(sizes[i])
	}
	if len(sizes) > 0 {
		digits[0] = e
	}
	return digits
}

// merge returns e + f*c.
func (e Expr) merge(f Expr, c size.Size) Expr {
	if c.Is(0) || len(f.Terms) == 0 {
		return e.Shift(f.Const.Mul(c))
	}
	if len(e.Terms) == 0 && c.Is(1) {
		return f.Shift(e.Const)
	}
	terms := append(make([]Term, 0, len(e.Terms)+len(f.Terms)), e.Terms...)
	for _, t := range f.Terms {
		i, found := find(terms, t.Atom)
		if !found {
			terms = slices.Insert(terms, i, Term{Atom: t.Atom})
		}
		if terms[i].Times = terms[i].Times.Add(t.Times.Mul(c)); terms[i].Times.Is(0) {
			terms = slices.Delete(terms, i, i+1)
		}
	}
	return Expr{terms, e.Const.Add(f.Const.Mul(c))}
}

func find(terms []Term, a *Atom) (int, bool) {
	return slices.BinarySearchFunc(terms, a, func(t Term, a *Atom) int { return compareAtoms(t.Atom, a) })
}

// rejoin undoes splits into digits: c*(x/c) + x%c is x, and c*(x/c%d) + x%c is x%(c*d).
func (e Expr) rejoin() Expr {
	if len(e.Terms) < 2 {
		return e
	}
	for _, low := range e.Terms {
		if low.Kind != Remainder {
			continue
		}
		quotient, _ := low.X.DivMod(low.C)
		for _, high := range e.Terms {
			if !high.Times.Equal(low.Times.Mul(low.C)) {
				continue
			}
			var whole Expr
			switch {
			case high.expr().Shift(quotient.Const).Equal(quotient):
				whole = low.X.Shift(quotient.Const.Mul(low.C).Times(-1))
			case high.Kind == Remainder && high.X.Equal(quotient):
				_, whole = low.X.DivMod(low.C.Mul(high.C))
			default:
				continue
			}
			return e.merge(low.expr(), low.Times.Times(-1)).merge(high.expr(), high.Times.Times(-1)).merge(whole, low.Times).rejoin()
		}
	}
	return e
}

// Div is DivMod for a fixed divisor.
func (e Expr) Div(c int) (quotient, remainder Expr) { return e.DivMod(size.Of(c)) }

// DivMod returns e/c, rounded down, and the remainder, which lies in [0, c). c must be positive.
func (e Expr) DivMod(c size.Size) (quotient, remainder Expr) {
	quotient, rest := e.split(c)
	if rest.Within(c) {
		return quotient, rest
	}
	// If rest is g*a + b with b in [0, g), for a factor g of c, then b plays no part in the quotient.
	for _, t := range rest.Terms {
		if g := commonFactor(c, t.Times); !g.Is(1) {
			if a, b := rest.split(g); b.Within(g) {
				q, r := a.DivMod(c.Share(g))
				return quotient.Add(q), b.merge(r, g)
			}
		}
	}
	_, hi := rest.Range()
	q, r := (&Atom{Kind: Quotient, X: rest, C: c, hi: mostTimes(c, hi)}).expr(), (&Atom{Kind: Remainder, X: rest, C: c, hi: c.Plus(-1)}).expr()
	if len(rest.Terms) == 1 && rest.Terms[0].Times.Is(1) {
		switch t := rest.Terms[0]; {
		case t.Kind == Quotient:
			q, _ = t.X.Shift(rest.Const.Mul(t.C)).DivMod(t.C.Mul(c))
		case t.Kind == Remainder && rest.Const.Is(0):
			if parts, exact := t.C.Over(c); exact {
				q, r = t.X.DivMod(c)
				_, q = q.DivMod(parts)
			}
		}
	}
	return quotient.Add(q), r
}

// mostTimes returns a bound on how often c goes into x.
func mostTimes(c, x size.Size) size.Size {
	if !c.IsOpen() {
		return x.Div(c.Fixed())
	}
	quotient, rest := x.Split(c)
	if rest.Most() < 0 {
		return quotient.Plus(-1)
	} else if rest.Below(c) {
		return quotient
	}
	return quotient.Plus(rest.Most() / c.Least())
}

// commonFactor returns a positive size that divides both c, which is positive, and x.
func commonFactor(c, x size.Size) size.Size {
	number := size.Of(size.GCD(c.Factor(), x.Factor()))
	if !c.IsOpen() || !x.IsOpen() {
		return number
	}
	open := x.Magnitude().Share(size.Of(x.Factor()))
	if _, exact := c.Over(open); exact && open.Least() > 0 {
		return open.Mul(number)
	}
	return number
}

// split writes e as c*quotient + rest, such that no term of rest is a multiple of c. Its least value is not negative,
// and is less than c as far as can be known.
func (e Expr) split(c size.Size) (quotient, rest Expr) {
	rest.Const = e.Const
	for _, t := range e.Terms {
		if times, exact := t.Times.Over(c); exact {
			quotient.Terms = append(quotient.Terms, Term{t.Atom, times})
		} else {
			rest.Terms = append(rest.Terms, t)
		}
	}
	lo, _ := rest.Range()
	if lo.IsOpen() || c.IsOpen() {
		quotient.Const, lo = lo.Split(c)
	}
	if least := lo.Least(); least < 0 || !lo.IsOpen() && !c.IsOpen() {
		quotient.Const = quotient.Const.Add(size.Of(least).Div(c.Least()))
	}
	return quotient, rest.Shift(quotient.Const.Mul(c).Times(-1))
}

// Min returns the lesser of e and c.
func (e Expr) Min(c size.Size) Expr {
	lo, hi := e.Range()
	switch {
	case hi.AtMost(c):
		return e
	case c.AtMost(lo):
		return Of(c)
	}
	// Taking a common factor out shows that the result is a multiple of it too.
	g := size.GCD(c.Factor(), e.Const.Factor())
	for _, t := range e.Terms {
		g = size.GCD(g, t.Times.Factor())
	}
	if g > 1 {
		quotient, _ := e.split(size.Of(g))
		return quotient.Min(c.Share(size.Of(g))).Times(g)
	}
	return (&Atom{Kind: Minimum, X: e, C: c, lo: lo.Min(c), hi: c}).expr()
}

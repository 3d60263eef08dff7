package index

import "slices"

// Plus returns e + c.
func (e Expr) Plus(c int) Expr { return Expr{e.Terms, e.Const + c} }

// Times returns e * c.
func (e Expr) Times(c int) Expr { return Expr{}.merge(e, c) }

// Add returns e + f.
func (e Expr) Add(f Expr) Expr { return e.merge(f, 1).rejoin() }

// Dot returns the sum of each expression times its stride.
func Dot(at []Expr, strides []int) Expr {
	var sum Expr
	for i, e := range at {
		sum = sum.merge(e, strides[i])
	}
	return sum.rejoin()
}

// Digits returns the position that is number e in the row-major order of the given sizes. Only
// the first digit leaves its range when e does.
func (e Expr) Digits(sizes []int) []Expr {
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
func (e Expr) merge(f Expr, c int) Expr {
	if c == 0 || len(f.Terms) == 0 {
		return e.Plus(f.Const * c)
	}
	if len(e.Terms) == 0 && c == 1 {
		return f.Plus(e.Const)
	}
	terms := append(make([]Term, 0, len(e.Terms)+len(f.Terms)), e.Terms...)
	for _, t := range f.Terms {
		i, found := find(terms, t.Atom)
		if !found {
			terms = slices.Insert(terms, i, Term{t.Atom, 0})
		}
		if terms[i].Times += t.Times * c; terms[i].Times == 0 {
			terms = slices.Delete(terms, i, i+1)
		}
	}
	return Expr{terms, e.Const + f.Const*c}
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
			if high.Times != low.Times*low.C {
				continue
			}
			var whole Expr
			switch {
			case high.expr().Plus(quotient.Const).Equal(quotient):
				whole = low.X.Plus(-quotient.Const * low.C)
			case high.Kind == Remainder && high.X.Equal(quotient):
				_, whole = low.X.DivMod(low.C * high.C)
			default:
				continue
			}
			return e.merge(low.expr(), -low.Times).merge(high.expr(), -high.Times).merge(whole, low.Times).rejoin()
		}
	}
	return e
}

// DivMod returns e/c, rounded down, and the remainder, which lies in [0, c). c must be positive.
func (e Expr) DivMod(c int) (quotient, remainder Expr) {
	quotient, rest := e.split(c)
	if rest.Within(c) {
		return quotient, rest
	}
	// If rest is g*a + b with b in [0, g), for a factor g of c, then b plays no part in the quotient.
	for _, t := range rest.Terms {
		if g := gcd(c, max(t.Times, -t.Times)); g > 1 {
			if a, b := rest.split(g); b.Within(g) {
				q, r := a.DivMod(c / g)
				return quotient.Add(q), b.merge(r, g)
			}
		}
	}
	_, hi := rest.Range()
	q, r := (&Atom{Kind: Quotient, X: rest, C: c, hi: hi / c}).expr(), (&Atom{Kind: Remainder, X: rest, C: c, hi: c - 1}).expr()
	if t := rest.Terms[0]; len(rest.Terms) == 1 && t.Times == 1 {
		switch {
		case t.Kind == Quotient:
			q, _ = t.X.Plus(rest.Const * t.C).DivMod(t.C * c)
		case t.Kind == Remainder && t.C%c == 0 && rest.Const == 0:
			q, r = t.X.DivMod(c)
			_, q = q.DivMod(t.C / c)
		}
	}
	return quotient.Add(q), r
}

// split writes e as c*quotient + rest, such that no term of rest is a multiple of c and its least value lies in [0, c).
func (e Expr) split(c int) (quotient, rest Expr) {
	rest.Const = e.Const
	for _, t := range e.Terms {
		if t.Times%c == 0 {
			quotient.Terms = append(quotient.Terms, Term{t.Atom, t.Times / c})
		} else {
			rest.Terms = append(rest.Terms, t)
		}
	}
	lo, _ := rest.Range()
	if quotient.Const = lo / c; lo%c < 0 {
		quotient.Const--
	}
	return quotient, rest.Plus(-quotient.Const * c)
}

// Min returns the lesser of e and c.
func (e Expr) Min(c int) Expr {
	lo, hi := e.Range()
	switch {
	case hi <= c:
		return e
	case lo >= c:
		return Const(c)
	}
	// Taking a common factor out shows that the result is a multiple of it too.
	g := gcd(max(c, -c), max(e.Const, -e.Const))
	for _, t := range e.Terms {
		g = gcd(g, max(t.Times, -t.Times))
	}
	if g > 1 {
		quotient, _ := e.split(g)
		return quotient.Min(c / g).Times(g)
	}
	return (&Atom{Kind: Minimum, X: e, C: c, lo: lo, hi: c}).expr()
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

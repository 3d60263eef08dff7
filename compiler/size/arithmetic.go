package size

import "slices"

// Plus returns s + n.
func (s Size) Plus(n int) Size { return Size{constant: s.constant + n, open: s.open} }

// Add returns s + t.
func (s Size) Add(t Size) Size {
	if t.open == nil {
		return s.Plus(t.constant)
	}
	return s.addProduct(t, Term{Times: 1})
}

// Sub returns s - t.
func (s Size) Sub(t Size) Size {
	if t.open == nil {
		return s.Plus(-t.constant)
	}
	return s.addProduct(t, Term{Times: -1})
}

// Times returns s * n.
func (s Size) Times(n int) Size { return s.Mul(Of(n)) }

// Mul returns s * t.
func (s Size) Mul(t Size) Size {
	if s.open == nil && t.open == nil {
		return Of(s.constant * t.constant)
	}
	return s.mulOpen(t)
}

func (s Size) mulOpen(t Size) (product Size) {
	for _, term := range t.allTerms() {
		product = product.addProduct(s, term)
	}
	return product
}

// allTerms returns the terms of s, the last of which may be its constant.
func (s Size) allTerms() []Term {
	terms, constant := s.Parts()
	if constant == 0 {
		return terms
	}
	return append(slices.Clip(terms), Term{Times: constant})
}

// addProduct returns s + t*by.
func (s Size) addProduct(t Size, by Term) Size {
	terms, constant := s.Parts()
	terms = slices.Clone(terms)
	for _, term := range t.allTerms() {
		factors, times := term.Factors, term.Times*by.Times
		if len(by.Factors) > 0 {
			factors = slices.Concat(factors, by.Factors)
			slices.SortFunc(factors, compareAtoms)
		}
		if len(factors) == 0 {
			constant += times
			continue
		}
		i, found := slices.BinarySearchFunc(terms, factors, func(t Term, f []*Atom) int { return compareProducts(t.Factors, f) })
		if !found {
			terms = slices.Insert(terms, i, Term{Factors: factors})
		}
		if terms[i].Times += times; terms[i].Times == 0 {
			terms = slices.Delete(terms, i, i+1)
		}
	}
	if len(terms) == 0 {
		return Of(constant)
	}
	return Size{constant: constant, open: &terms}
}

// Magnitude returns s, or its negative if it is typically below 0.
func (s Size) Magnitude() Size {
	if s.Typical() < 0 {
		return s.Times(-1)
	}
	return s
}

// Product multiplies sizes.
func Product(sizes []Size) Size {
	product := Of(1)
	for _, s := range sizes {
		product = product.Mul(s)
	}
	return product
}

// Strides returns the row-major strides of a shape.
func Strides(shape []Size) []Size {
	strides := make([]Size, len(shape))
	for axis, stride := len(shape)-1, Of(1); axis >= 0; axis-- {
		strides[axis], stride = stride, stride.Mul(shape[axis])
	}
	return strides
}

// Split writes s as quotient*t + rest, taking out what is plainly a multiple of t, which is not 0.
func (s Size) Split(t Size) (quotient, rest Size) {
	lead := t.allTerms()[0]
	for one := Of(1); !s.Is(0); {
		term := s.allTerms()[0]
		if factors, divides := without(term.Factors, lead.Factors); divides && term.Times%lead.Times == 0 {
			part := Term{term.Times / lead.Times, factors}
			quotient, s = quotient.addProduct(one, part), s.addProduct(t, Term{-part.Times, factors})
		} else {
			rest, s = rest.addProduct(one, term), s.addProduct(one, Term{-term.Times, term.Factors})
		}
	}
	return quotient, rest
}

// without returns some factors without others, and whether those were all among them.
func without(factors, others []*Atom) (rest []*Atom, ok bool) {
	rest = slices.Clone(factors)
	for _, other := range others {
		i := slices.IndexFunc(rest, func(a *Atom) bool { return compareAtoms(a, other) == 0 })
		if i < 0 {
			return nil, false
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return rest, true
}

// Over returns s / t, and whether that is always exact.
func (s Size) Over(t Size) (quotient Size, exact bool) {
	if s.open == nil && t.open == nil {
		return Of(s.constant / t.constant), s.constant%t.constant == 0
	}
	quotient, rest := s.Split(t)
	return quotient, rest.Is(0)
}

// Share returns s / t, which must be exact.
func (s Size) Share(t Size) Size {
	quotient, exact := s.Over(t)
	if !exact {
		panic("size: " + t.String() + " does not divide " + s.String())
	}
	return quotient
}

// Factor returns the greatest number that is known to divide s. That of 0 is 0.
func (s Size) Factor() int {
	terms, factor := s.Parts()
	for _, t := range terms {
		factor = GCD(factor, t.Times)
	}
	return max(factor, -factor)
}

// GCD returns the greatest common divisor of two numbers.
func GCD(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// IsMultipleOf reports whether n is known to divide s.
func (s Size) IsMultipleOf(n int) bool { return s.Factor()%n == 0 }

// Div returns s / n, rounded down. n is positive.
func (s Size) Div(n int) Size {
	if s.open == nil {
		return Of(floorDiv(s.constant, n))
	}
	whole, rest := Size{open: s.open}.Split(Of(n))
	if rest = rest.Plus(s.constant); rest.open == nil {
		return whole.Add(rest.Div(n))
	}
	// What all the terms have in common with n can be taken out, and so can multiples of n from the constant.
	if g := GCD(Size{open: rest.open}.Factor(), n); g > 1 {
		rest, n = Size{open: rest.open}.Share(Of(g)).Plus(floorDiv(rest.constant, g)), n/g
	}
	shift := min(floorDiv(rest.constant, n), floorDiv(rest.Least(), n))
	rest = rest.Plus(-shift * n)
	a := &Atom{Kind: Quotient, X: rest, Y: Of(n), least: rest.Least() / n, typical: rest.Typical() / n, most: rest.Most() / n}
	return whole.Plus(shift).Add(a.size())
}

func floorDiv(a, n int) int {
	if a%n < 0 {
		return a/n - 1
	}
	return a / n
}

// CeilDiv returns s / n, rounded up. n is positive.
func (s Size) CeilDiv(n int) Size { return s.Plus(n - 1).Div(n) }

// Min returns the lesser of s and t.
func (s Size) Min(t Size) Size {
	switch {
	case s.AtMost(t):
		return s
	case t.AtMost(s):
		return t
	}
	shift := min(s.Least(), t.Least(), 0)
	s, t = s.Plus(-shift), t.Plus(-shift)
	a := &Atom{Kind: Minimum, X: s, Y: t, least: min(s.Least(), t.Least()), typical: min(s.Typical(), t.Typical()), most: min(s.Most(), t.Most())}
	return a.size().Plus(shift)
}

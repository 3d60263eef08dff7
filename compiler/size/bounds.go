package size

import "slices"

// Least returns a number that s is never less than.
func (s Size) Least() int {
	if s.open == nil {
		return s.constant
	}
	return s.leastOpen()
}

// Most returns a number that s is never greater than.
func (s Size) Most() int {
	if s.open == nil {
		return s.constant
	}
	return -s.Times(-1).leastOpen()
}

// AtMost reports whether s is known never to be greater than t.
func (s Size) AtMost(t Size) bool {
	if s.open == nil && t.open == nil {
		return s.constant <= t.constant
	}
	return t.Sub(s).Least() >= 0
}

// Below reports whether s is known always to be less than t.
func (s Size) Below(t Size) bool { return s.Plus(1).AtMost(t) }

// limit stands for any bound beyond it, so that products of ranges do not overflow.
const limit = 1 << 60

func product(a, b int) int {
	if a != 0 && max(b, -b) > limit/max(a, -a) {
		return limit * min(max(a, -1), 1) * min(max(b, -1), 1)
	}
	return a * b
}

// leastOpen bounds each term by itself. Where signs are mixed, terms may rise and fall together, as in n*n - n
// or n - 2*div(n, 2). So it also takes s as rest + slope*atom, and puts in place of the atom what it is known to lie beyond.
func (s Size) leastOpen() int {
	terms, least := s.Parts()
	var rises, falls bool
	for _, t := range terms {
		bound := t.Times
		for _, a := range t.Factors {
			if t.Times > 0 {
				bound = product(bound, a.least)
			} else {
				bound = product(bound, a.most)
			}
		}
		least, rises, falls = max(-limit, min(least+bound, limit)), rises || t.Times > 0, falls || t.Times < 0
	}
	if !rises || !falls {
		return least
	}
	for _, a := range s.candidates() {
		slope, rest := s.Split(a.size())
		switch rising := slope.Least() >= 0; {
		case !rising && slope.Most() > 0:
			continue
		case a.Kind == Quotient:
			n, x := a.Y.constant, a.X
			if rising {
				x = x.Plus(1 - n)
			}
			least = max(least, -floorDiv(-rest.Times(n).Add(slope.Mul(x)).Least(), n))
		case a.Kind == Minimum && rising:
			least = max(least, min(rest.Add(slope.Mul(a.X)).Least(), rest.Add(slope.Mul(a.Y)).Least()))
		case a.Kind == Minimum:
			least = max(least, rest.Add(slope.Mul(a.X)).Least(), rest.Add(slope.Mul(a.Y)).Least())
		}
		end := a.most
		if slope.Least() >= 0 {
			end = a.least
		}
		if least < 0 && len(terms) <= maxTerms && end < 1<<24 {
			least = max(least, rest.Add(slope.Times(end)).Least())
		}
		return least
	}
	return least
}

// maxTerms keeps the search for a bound short.
const maxTerms = 8

// candidates returns the atoms of s, those first that are made of others.
func (s Size) candidates() (atoms []*Atom) {
	for _, t := range *s.open {
		for _, a := range t.Factors {
			if !slices.Contains(atoms, a) {
				atoms = append(atoms, a)
			}
		}
	}
	slices.SortStableFunc(atoms, func(a, b *Atom) int { return b.depth() - a.depth() })
	return atoms
}

func (a *Atom) depth() (depth int) {
	for _, s := range []Size{a.X, a.Y} {
		terms, _ := s.Parts()
		for _, t := range terms {
			for _, inner := range t.Factors {
				depth = max(depth, inner.depth()+1)
			}
		}
	}
	return depth
}

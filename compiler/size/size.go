// Package size is the arithmetic of sizes that a program may learn only when it runs.
//
// A Size is a polynomial in symbols, each of which has a range, and in quotients and minimums of other sizes.
// Most are plain numbers, and cost no more than that. A question such as "is it a multiple of 8?" is answered
// yes only if that holds over the whole range, so a compiler that asks may miss a shortcut, but takes no wrong one.
// What only steers an estimate should use the Typical value.
package size

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

// A Size is an integer. It is never changed, and its zero value is 0.
type Size struct {
	_        [0]func() // so that == does not compile
	constant int
	open     *[]Term // in a fixed order, the greatest product first; nil if there are none
}

// A Term is a multiple of a product of atoms.
type Term struct {
	Times   int
	Factors []*Atom
}

// A Kind says what an atom is.
type Kind uint8

// The kinds. No atom is ever negative.
const (
	Symbol   Kind = iota // the value with that Number
	Quotient             // X / Y, where Y is a number
	Minimum              // the lesser of X and Y
)

// An Atom is what products are made of.
type Atom struct {
	Kind   Kind
	Number int
	X, Y   Size

	least, typical, most int
}

// Most returns the greatest value that a can have.
func (a *Atom) Most() int { return a.most }

func (a *Atom) size() Size {
	if a.least == a.most {
		return Of(a.least)
	}
	return Size{open: &[]Term{{1, []*Atom{a}}}}
}

// Of returns a number as a size.
func Of(n int) Size { return Size{constant: n} }

// List returns numbers as sizes.
func List(numbers ...int) []Size {
	sizes := make([]Size, len(numbers))
	for i, n := range numbers {
		sizes[i] = Of(n)
	}
	return sizes
}

// NewSymbol returns the size that is given, under a number, when a program runs. It is not negative, and lies from least to most.
func NewSymbol(number, least, typical, most int) Size {
	return (&Atom{Number: number, least: least, typical: typical, most: most}).size()
}

// IsOpen reports whether s depends on a symbol.
func (s Size) IsOpen() bool { return s.open != nil }

// Is reports whether s is always n.
func (s Size) Is(n int) bool { return s.open == nil && s.constant == n }

// Parts returns the terms of s, which the caller may not change, and the number that is added to them.
func (s Size) Parts() (terms []Term, constant int) {
	if s.open != nil {
		terms = *s.open
	}
	return terms, s.constant
}

// Fixed returns the value of a size that is known not to be open.
func (s Size) Fixed() int {
	if s.open != nil {
		panic(fmt.Sprintf("size: %v is not a number", s))
	}
	return s.constant
}

// Typical returns the value of s where each symbol has its typical one.
func (s Size) Typical() int {
	if s.open == nil {
		return s.constant
	}
	return s.sum(func(a *Atom) int { return a.typical })
}

// At returns the value of s for the values of the symbols.
func (s Size) At(values []int) int {
	return s.sum(func(a *Atom) int {
		switch a.Kind {
		case Quotient:
			return a.X.At(values) / a.Y.constant
		case Minimum:
			return min(a.X.At(values), a.Y.At(values))
		}
		return values[a.Number]
	})
}

func (s Size) sum(value func(*Atom) int) int {
	terms, total := s.Parts()
	for _, t := range terms {
		product := t.Times
		for _, a := range t.Factors {
			product *= value(a)
		}
		total += product
	}
	return total
}

// Equal reports whether two sizes have the same form.
func (s Size) Equal(t Size) bool {
	return s.constant == t.constant && (s.open == t.open || Compare(s, t) == 0)
}

// Compare orders sizes by their form.
func Compare(s, t Size) int {
	if s.constant != t.constant || s.open == t.open {
		return cmp.Compare(s.constant, t.constant)
	}
	a, _ := s.Parts()
	b, _ := t.Parts()
	return slices.CompareFunc(a, b, func(x, y Term) int {
		return cmp.Or(compareProducts(x.Factors, y.Factors), cmp.Compare(x.Times, y.Times))
	})
}

// compareProducts puts the greater product first, in an order that multiplying both by the same leaves as it is.
func compareProducts(a, b []*Atom) int {
	return cmp.Or(cmp.Compare(len(b), len(a)), slices.CompareFunc(a, b, compareAtoms))
}

func compareAtoms(a, b *Atom) int {
	if a == b {
		return 0
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Number, b.Number), Compare(a.X, b.X), Compare(a.Y, b.Y))
}

// AppendKey appends bytes that are the same only for sizes of the same form.
func (s Size) AppendKey(key []byte) []byte {
	terms, constant := s.Parts()
	key = append(binary.AppendVarint(key, int64(constant)), byte(len(terms)))
	for _, t := range terms {
		key = append(binary.AppendVarint(key, int64(t.Times)), byte(len(t.Factors)))
		for _, a := range t.Factors {
			key = a.Y.AppendKey(a.X.AppendKey(binary.AppendVarint(append(key, byte(a.Kind)), int64(a.Number))))
		}
	}
	return key
}

func (s Size) String() string {
	terms, constant := s.Parts()
	var parts []string
	for _, t := range terms {
		var factors []string
		if t.Times != 1 {
			factors = append(factors, fmt.Sprint(t.Times))
		}
		for _, a := range t.Factors {
			factors = append(factors, a.String())
		}
		parts = append(parts, strings.Join(factors, "*"))
	}
	if constant != 0 || parts == nil {
		parts = append(parts, fmt.Sprint(constant))
	}
	if len(parts) > 1 {
		return "(" + strings.Join(parts, "+") + ")"
	}
	return parts[0]
}

func (a *Atom) String() string {
	if a.Kind == Symbol {
		return fmt.Sprint("n", a.Number)
	}
	return fmt.Sprintf("%s(%v, %v)", [...]string{Quotient: "div", Minimum: "min"}[a.Kind], a.X, a.Y)
}

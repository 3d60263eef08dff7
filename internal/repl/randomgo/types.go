package randomgo

import (
	"slices"
	"strings"
)

// A kind is a bit, so that kinds make sets.
type kind int

const (
	signed kind = 1 << iota
	unsigned
	float
	cmplx
	boolean
	text
	array
	structure
	pointer
	slice
	mapping
	function
	shape // the program's interface, Shape
	empty // any

	integer = signed | unsigned
	ordered = integer | float | text
	scalar  = ordered | cmplx | boolean
	anyKind = empty<<1 - 1
)

type typ struct {
	kind            kind
	name            string
	bits, length    int
	base, elem, key *typ // base is what a named scalar is defined as
	fields          []*typ
	keys            []string // a map's usual keys, so that lookups find something
	params, results []*typ
	variadic        bool
}

var basics = []*typ{
	{kind: signed, name: "int", bits: 64}, {kind: unsigned, name: "uint", bits: 64}, {kind: unsigned, name: "uintptr", bits: 64},
	{kind: signed, name: "int8", bits: 8}, {kind: unsigned, name: "uint8", bits: 8},
	{kind: signed, name: "int16", bits: 16}, {kind: unsigned, name: "uint16", bits: 16},
	{kind: signed, name: "int32", bits: 32}, {kind: unsigned, name: "uint32", bits: 32},
	{kind: signed, name: "int64", bits: 64}, {kind: unsigned, name: "uint64", bits: 64},
	{kind: float, name: "float32", bits: 32}, {kind: float, name: "float64", bits: 64},
	{kind: cmplx, name: "complex128"}, {kind: boolean, name: "bool"}, {kind: text, name: "string"},
}

var intType, boolType, stringType = basic("int"), basic("bool"), basic("string")

func basic(name string) *typ {
	return basics[slices.IndexFunc(basics, func(t *typ) bool { return t.name == name })]
}

func (t *typ) String() string { return t.name }

func (t *typ) is(k kind) bool { return t.kind&k != 0 }

// parts are the types of a value's fields or elements, or of what it points to.
func (t *typ) parts() []*typ {
	if t.elem != nil {
		return []*typ{t.elem}
	}
	return t.fields
}

func (t *typ) reaches(want *typ) bool {
	return t == want || slices.ContainsFunc(t.parts(), func(p *typ) bool { return p.reaches(want) })
}

func (t *typ) holds(k kind) bool {
	return t.is(k) || slices.ContainsFunc(t.parts(), func(p *typ) bool { return p.holds(k) })
}

func (t *typ) comparable() bool { return !t.holds(slice | mapping | function) }

// plain reports whether fmt prints the same for a value in every run.
func (t *typ) plain() bool { return !t.holds(pointer | mapping | function | shape | empty) }

// size is about the number of scalars in a literal. It is 0 for a type that takes no memory.
func (t *typ) size() (n int) {
	for _, p := range t.parts() {
		n += p.size()
	}
	switch t.kind {
	case array:
		return n * t.length
	case structure:
		return n
	}
	return 2*n + 1
}

func (g *generator) typeOf(k kind) *typ {
	return pick(g, filter(g.types, func(t *typ) bool { return t.is(k) }))
}

// someType favours composite types over the more numerous scalars.
func (g *generator) someType() *typ {
	return g.typeOf(pick(g, []kind{anyKind, anyKind &^ scalar, scalar}))
}

func (g *generator) declareTypes() {
	g.types = append(slices.Clone(basics), &typ{kind: shape, name: "Shape"}, &typ{kind: empty, name: "any"},
		&typ{kind: slice, name: "[]uint8", elem: basic("uint8")}, &typ{kind: slice, name: "[]int32", elem: basic("int32")})
	for range 3 {
		base := pick(g, basics)
		t := &typ{kind: base.kind, name: g.name("N"), bits: base.bits, base: base}
		g.declare("type %s %s", t, base)
		g.types, g.shapes = append(g.types, t), append(g.shapes, t)
	}
	kinds := []kind{structure, array, pointer, slice, mapping, function}
	for _, k := range append(kinds, times(9, func() kind { return pick(g, append(kinds, structure, mapping)) })...) {
		t := g.composite(k)
		for t == nil || t.size() > 12 || slices.ContainsFunc(g.types, func(u *typ) bool { return u.name == t.name }) {
			t = g.composite(k)
		}
		if k == structure {
			fields := make([]string, len(t.fields))
			for i, f := range t.fields {
				fields[i] = sprintf("f%d %s", i, f)
			}
			g.declare("type %s struct %s", t, braces(fields...))
		}
		g.types = append(g.types, t)
	}
}

// composite makes a type out of those in the pool, or returns nil.
func (g *generator) composite(k kind) *typ {
	elem := g.someType()
	switch k {
	case structure:
		return &typ{kind: k, name: g.name("S"), fields: times(g.IntN(6), g.someType)}
	case array:
		n := g.IntN(5)
		return &typ{kind: k, name: sprintf("[%d]%s", n, elem), elem: elem, length: n}
	case slice:
		return &typ{kind: k, name: "[]" + elem.name, elem: elem}
	case pointer:
		if elem.size() > 0 { // Pointers to nothing may or may not be equal.
			return &typ{kind: k, name: "*" + elem.name, elem: elem}
		}
	case mapping:
		if key := g.someType(); key.comparable() && !key.holds(empty) {
			keys := times(3, func() string { return g.literal(key, 0) })
			return &typ{kind: k, name: sprintf("map[%s]%s", key, elem), key: key, elem: elem, keys: keys}
		}
	case function:
		return g.signature(3, 2)
	}
	return nil
}

func (g *generator) signature(maxParams, maxResults int) *typ {
	t := &typ{kind: function, params: times(g.IntN(maxParams+1), g.someType), results: times(g.IntN(maxResults+1), g.someType)}
	if n := len(t.params); n > 0 && g.oneIn(4) {
		t.params[n-1], t.variadic = g.typeOf(slice), true
	}
	t.name = "func" + t.header(nil, nil)
	return t
}

// header writes a function's parameters and results, with the names of those that have variables.
func (t *typ) header(params, results []variable) string {
	list := func(types []*typ, vars []variable, variadic bool) string {
		items := each(types, (*typ).String)
		if n := len(items) - 1; variadic {
			items[n] = "..." + strings.TrimPrefix(items[n], "[]")
		}
		for i, v := range vars {
			items[i] = v.name + " " + items[i]
		}
		return "(" + commas(items) + ")"
	}
	return list(t.params, params, t.variadic) + list(t.results, results, false)
}

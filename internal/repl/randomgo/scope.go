package randomgo

import "slices"

type variable struct {
	name  string
	typ   *typ
	fixed bool // nothing may assign to it, as a loop counts with it
}

func names(vars []variable) string {
	return commas(each(vars, func(v variable) string { return v.name }))
}

// A scope is what the code being written may use.
type scope struct {
	locals   []variable
	labels   []string // of the loops around it
	results  []*typ
	nesting  int
	loopFree bool
	risk     bool // the statement may still have an operation that can panic
	wild     bool // and that operation should be likely to
}

// enter starts a nested scope, and returns the function that ends it.
func (g *generator) enter() func() {
	outer := g.scope
	g.nesting++
	return func() { g.scope = outer }
}

// takeRisk reports whether an operation may panic, and keeps the statement's others from doing so.
func (g *generator) takeRisk() bool {
	had := g.risk
	g.risk = false
	return had
}

// define adds a local variable of each type.
func (g *generator) define(types ...*typ) []variable {
	vars := each(types, func(t *typ) variable { return variable{name: g.name("v"), typ: t} })
	g.locals = slices.Concat(g.locals, vars)
	return vars
}

// path returns a variable, or a part of one, that has the wanted type. It returns "" if it finds none.
// A place is a path that can be assigned to.
func (g *generator) path(want *typ, place bool) string {
	fits := func(v variable) bool { return v.typ.reaches(want) && (!place || !v.fixed) }
	v := pick(g, filter(g.locals, fits))
	if v.typ == nil || g.oneIn(5) {
		v = pick(g, filter(g.globals, fits))
	}
	x, t := v.name, v.typ
	for t != nil && t != want {
		i := 0
		switch {
		case t.is(structure):
			for i = g.IntN(len(t.fields)); !t.fields[i].reaches(want); {
				i = g.IntN(len(t.fields))
			}
			x += sprintf(".f%d", i)
		case t.is(array) && t.length > 0, t.is(slice) && g.takeRisk():
			x += "[" + g.index(x, t) + "]"
		case t.is(pointer) && g.takeRisk():
			x = "(*" + x + ")"
		case t.is(mapping) && !place:
			x += "[" + g.key(t) + "]"
		default:
			return ""
		}
		t = t.parts()[i]
	}
	return x
}

// place is like path, but always finds one, as each type of the pool has a global.
func (g *generator) place(t *typ) (x string) {
	for x == "" {
		x = g.path(t, true)
	}
	return x
}

// index returns an index for x. Unless x is an array, the caller has taken the risk.
func (g *generator) index(x string, t *typ) string {
	switch {
	case g.wild && (!t.is(array) || g.takeRisk()):
		return g.wildIndex()
	case t.is(array) && g.oneIn(2):
		return sprintf("%d", g.IntN(t.length))
	}
	return sprintf("%s(uint(%s) %% uint(max(len(%s), 1)))", g.typeOf(integer), g.expr(g.typeOf(integer), 0), x)
}

func (g *generator) wildIndex() string {
	return g.expr(g.typeOf(integer), 0) + g.word("%3 %5 &3 +0")
}

func (g *generator) key(m *typ) string {
	if g.oneIn(4) {
		return g.expr(m.key, 0)
	}
	return pick(g, m.keys)
}

// show returns the statement that prints variables.
func (g *generator) show(vars ...variable) string {
	if len(vars) == 0 {
		return ""
	}
	return sprintf("fmt.Println(%s, %s)", here, commas(each(vars, func(v variable) string { return observe(v.name, v.typ) })))
}

// observe returns arguments for fmt that tell what x holds, without an address or a panic.
func observe(x string, t *typ) string {
	switch {
	case t.is(text):
		return sprintf("strconv.Quote(string(%s))", x)
	case t.is(slice) && t.plain():
		return sprintf("%[1]s, cap(%[1]s), %[1]s == nil", x)
	case t.plain(), t.is(mapping) && t.key.plain() && !t.key.holds(float|cmplx) && t.elem.plain():
		return x
	case t.is(slice):
		return sprintf("len(%[1]s), cap(%[1]s), %s", x, observe("last("+x+")", t.elem))
	case t.is(pointer):
		return x + " == nil, " + observe("deref("+x+")", t.elem)
	case t.is(mapping):
		return sprintf("len(%s), %s", x, observe(x+"["+t.keys[0]+"]", t.elem))
	case t.is(function):
		return x + " == nil"
	case t.is(shape | empty):
		return sprintf(`fmt.Sprintf("%%T:%%v", %[1]s, %[1]s)`, x)
	}
	var args []string
	if t.is(array) {
		args = append(args, "len("+x+")")
	}
	for i := range t.length {
		args = append(args, observe(sprintf("%s[%d]", x, i), t.elem))
	}
	for i, f := range t.fields {
		args = append(args, observe(sprintf("%s.f%d", x, i), f))
	}
	return commas(args)
}

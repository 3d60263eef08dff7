package jinja

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

func (r *renderer) operate(a any, operator string, b any) any {
	if operator == "~" {
		a, operator, b = r.str(a), "+", r.str(b)
	}
	isSequence := func(v any) bool { return isIndexed(v) && !is[view](v) }
	switch {
	case operator == "%" && typeName(a) == "str":
		return r.percent(as[string](a), b)
	case operator == "+" && isSequence(a) && typeName(a) == typeName(b):
		return r.concat(a, b)
	case operator == "*" && isSequence(a):
		return r.repeat(a, integer(b))
	case operator == "*" && isSequence(b):
		return r.repeat(b, integer(a))
	}
	return arithmetic(a, operator, b)
}

func (r *renderer) concat(a, b any) any {
	if is[markup](a) || is[markup](b) {
		return r.escape(a) + r.escape(b)
	}
	if is[string](a) {
		return r.text(a) + r.text(b)
	}
	all := append(r.items(a), r.items(b)...)
	if is[tuple](a) {
		return tuple(all)
	}
	return all
}

func (r *renderer) repeat(value any, times int) any {
	times = max(times, 0)
	all, isList := elements(value)
	if !isList {
		text := r.text(value)
		r.spend(times, len(text))
		return like(value, strings.Repeat(text, times))
	}
	if r.spend(times, len(all)*stepWork); is[tuple](value) {
		return tuple(slices.Repeat(all, times))
	}
	return slices.Repeat(all, times)
}

func arithmetic(a any, operator string, b any) any {
	if mustExist(a, b); !isNumber(a) || !isNumber(b) {
		panic(fail("cannot compute %s %s %s", typeName(a), operator, typeName(b)))
	}
	if !truth(b) && (operator == "/" || operator == "//" || operator == "%") {
		panic(fail("division by zero"))
	}
	if !is[float64](a) && !is[float64](b) && operator != "/" {
		return integerArithmetic(integer(a), operator, integer(b))
	}
	x, y := float(a), float(b)
	switch operator {
	case "+":
		return x + y
	case "-":
		return x - y
	case "*":
		return x * y
	case "/":
		return x / y
	case "**":
		panic(unsupported("a power of floats"))
	}
	// The remainder has the sign of the divisor, and the quotient goes with it.
	remainder := math.Mod(x, y)
	quotient := math.Round((x - remainder) / y)
	if remainder != 0 && (remainder < 0) != (y < 0) {
		remainder, quotient = remainder+y, quotient-1
	}
	if operator == "%" {
		return math.Copysign(remainder, y)
	}
	return math.Copysign(quotient, x/y)
}

func integerArithmetic(a int, operator string, b int) int {
	x, y := big.NewInt(int64(a)), big.NewInt(int64(b))
	switch operator {
	case "+":
		x.Add(x, y)
	case "-":
		x.Sub(x, y)
	case "*":
		x.Mul(x, y)
	case "**":
		if a < 0 || b < 0 || b > 64 {
			panic(unsupported("%d to the power of %d", a, b))
		}
		x.Exp(x, y, nil)
	default:
		_, remainder := x.DivMod(x, y, new(big.Int))
		if b < 0 && remainder.Sign() != 0 {
			x.Sub(x, big.NewInt(1))
			remainder.Add(remainder, y)
		}
		if operator == "%" {
			x = remainder
		}
	}
	if n := x.Int64(); !x.IsInt64() || int64(int(n)) != n {
		panic(unsupported("an int as large as %s", x))
	}
	return int(x.Int64())
}

// holds reports whether a comparison does.
func (r *renderer) holds(a any, operator string, b any) bool {
	switch operator {
	case "==", "!=":
		return r.equal(a, b) == (operator == "==")
	case "in", "not in":
		return r.contains(b, a) == (operator == "in")
	}
	order := r.order(a, b)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2
}

func (r *renderer) equal(a, b any) bool {
	r.enter()
	defer r.leave()
	if isNumber(a) && isNumber(b) {
		return r.order(a, b) == 0
	}
	if typeName(a) != typeName(b) {
		return false
	}
	switch x := plain(a).(type) {
	case nil, undefined:
		return true
	case string:
		y := plain(b).(string)
		r.spend(min(len(x), len(y))/16, 1)
		return x == y
	case *dict:
		y := b.(*dict)
		for key, value := range x.all() {
			if other, ok := y.get(r, key); !ok || !r.equal(value, other) {
				return false
			}
		}
		return len(x.keys) == len(y.keys)
	case *namespace, *generator, *loop:
		return a == b
	}
	if !isIndexed(a) {
		panic(unsupported("comparing values of type %s", typeName(a)))
	}
	x, _ := elements(a)
	y, _ := elements(b)
	return slices.EqualFunc(x, y, r.equal)
}

// order returns a negative number if a is less than b, and a positive one if it is greater.
func (r *renderer) order(a, b any) int {
	r.enter()
	defer r.leave()
	mustExist(a, b)
	switch kind := typeName(a); {
	case isNumber(a) && isNumber(b) && !is[float64](a) && !is[float64](b):
		return cmp.Compare(integer(a), integer(b))
	case isNumber(a) && isNumber(b):
		if math.IsNaN(float(a)) || math.IsNaN(float(b)) {
			panic(unsupported("comparing nan"))
		}
		return cmp.Compare(float(a), float(b))
	case kind != typeName(b):
	case kind == "str":
		return cmp.Compare(r.text(a), r.text(b))
	case kind == "list" || kind == "tuple":
		x, _ := elements(a)
		y, _ := elements(b)
		return slices.CompareFunc(x, y, func(a, b any) int {
			if r.equal(a, b) {
				return 0
			}
			return r.order(a, b)
		})
	}
	panic(fail("values of type %s and %s have no order", typeName(a), typeName(b)))
}

func (r *renderer) contains(whole, part any) bool {
	if d, ok := whole.(*dict); ok {
		_, ok = d.get(r, part)
		return ok
	}
	switch typeName(whole) {
	case "str":
		return strings.Contains(r.text(whole), r.text(part))
	case "dict_keys":
		r.hash(part) // which fails for what cannot be a key
	}
	_, ok := r.keep(r.iterate(whole), func(item any) bool { return r.equal(item, part) })()
	return ok
}

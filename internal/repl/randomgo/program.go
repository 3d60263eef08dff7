// Package randomgo writes random Go programs, with which to compare an interpreter and the compiler.
//
// A program prints many values, each after the number of the line that prints it. These rules make it end,
// and keep what it prints clear of what Go leaves unspecified:
//
//   - Expressions have no side effects. A call that has some, or an append, is a statement of its own.
//   - A statement has at most one operation that can panic.
//   - A slice that append or a conversion returns is trimmed to its length, and a string is clipped.
//   - Loops are short, and each call that could recur spends fuel.
//
// The programs take int to have 64 bits.
package randomgo

import (
	_ "embed"
	"fmt"
	"go/format"
	"math/rand/v2"
	"strings"
)

//go:embed prelude.txt
var prelude string

// here stands for the number of the line that it ends up on.
const here = `"@"`

type generator struct {
	*rand.Rand
	scope
	types     []*typ // the pool, in which each type follows its parts
	shapes    []*typ // the types that implement Shape
	methods   []variable
	functions []variable
	globals   []variable
	decls     []string
	names     int
	budget    int // the statements left to the top-level function being written
}

// Program returns the text of a package main. The same seed gives the same text.
func Program(seed uint64) string {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.declareTypes()
	for _, t := range g.types {
		v := variable{name: g.name("g"), typ: t}
		g.declare("var %s %s = %s", v.name, t, g.literal(t, 0))
		g.globals = append(g.globals, v)
	}
	g.declareMethods()
	var steps []string
	for _, loopFree := range []bool{false, false, true, true} { // In this order, no loop calls a loop-free function.
		steps = append(steps, "fuel = 20", g.declareStep(loopFree)+"()")
	}
	g.declare("func main() %s", braces(steps...))

	text := prelude + "\n" + strings.Join(g.decls, "\n\n")
	if formatted, err := format.Source([]byte(text)); err == nil { // Otherwise the compiler will say where.
		text = string(formatted)
	}
	numbered := strings.Split(text, "\n")
	for i, line := range numbered {
		numbered[i] = strings.ReplaceAll(line, here, fmt.Sprintf(`"L%d"`, i+1))
	}
	return strings.Join(numbered, "\n")
}

func (g *generator) declare(format string, args ...any) {
	g.decls = append(g.decls, fmt.Sprintf(format, args...))
}

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// word picks one of the words of a text.
func (g *generator) word(words string) string { return pick(g, strings.Fields(words)) }

// pick returns a random item, or the zero value if there is none.
func pick[T any](g *generator, items []T) (item T) {
	if len(items) > 0 {
		item = items[g.IntN(len(items))]
	}
	return item
}

func filter[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func each[T, U any](items []T, f func(T) U) (mapped []U) {
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}

func times[T any](n int, f func() T) []T {
	return each(make([]int, n), func(int) T { return f() })
}

var sprintf = fmt.Sprintf

func commas(items []string) string { return strings.Join(items, ", ") }

func lines(items ...string) string {
	return strings.Join(filter(items, func(s string) bool { return s != "" }), "\n")
}

func braces(statements ...string) string { return lines("{", lines(statements...), "}") }

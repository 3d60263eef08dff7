package schema

import (
	"encoding/binary"
	"fmt"
	"regexp/syntax"
	"slices"
	"unicode"
)

// An automaton is a deterministic one over characters, which starts in state 0.
type automaton struct {
	classes  []rune    // the first of each run of characters that it treats alike
	next     [][]int32 // by state and class; -1 is none
	distance []int     // the fewest characters from each state to the end of a text, or unlimited
}

const firstSurrogate, afterSurrogates = 0xd800, 0xe000

func (a *automaton) class(r rune) int {
	i, found := slices.BinarySearch(a.classes, r)
	if !found {
		i--
	}
	return i
}

// build explores the states that step leads to from start, which are told apart by their text. "" is no state.
func (c *compiler) build(edges []rune, start string, step func(state string, r rune) string, final func(state string) bool) (*automaton, error) {
	edges = append(edges, 0, firstSurrogate, afterSurrogates)
	slices.Sort(edges)
	a := &automaton{classes: slices.DeleteFunc(slices.Compact(edges), func(r rune) bool { return r > unicode.MaxRune })}
	states, index := []string{start}, map[string]int32{"": -1, start: 0}
	sources := map[int32][]int32{}
	var reached []int32
	for i := int32(0); int(i) < len(states); i++ {
		row := make([]int32, len(a.classes))
		for class, r := range a.classes {
			to := ""
			if r < firstSurrogate || r >= afterSurrogates {
				to = step(states[i], r)
			}
			if err := c.spend(8 + len(to)); err != nil {
				return nil, err
			}
			if _, known := index[to]; !known {
				index[to], states = int32(len(states)), append(states, to)
			}
			if row[class] = index[to]; to != "" {
				sources[row[class]] = append(sources[row[class]], i)
			}
		}
		a.next, a.distance = append(a.next, row), append(a.distance, unlimited)
		if c.spent += 100; final(states[i]) {
			a.distance[i], reached = 0, append(reached, i)
		}
	}
	for ; len(reached) > 0; reached = reached[1:] {
		for _, from := range sources[reached[0]] {
			if a.distance[from] == unlimited {
				a.distance[from], reached = a.distance[reached[0]]+1, append(reached, from)
			}
		}
	}
	return a, nil
}

// automaton returns that of the texts in which all the patterns are found.
func (c *compiler) automaton(patterns []string) (a *automaton, err error) {
	key := fmt.Sprintf("%q", patterns)
	if err := c.spend(len(key)); c.automata[key] != nil || err != nil {
		return c.automata[key], err
	}
	switch len(patterns) {
	case 0:
		a, err = c.build(nil, "any", func(s string, _ rune) string { return s }, func(string) bool { return true })
	case 1:
		a, err = c.search(patterns[0])
	default:
		a, err = c.intersect(patterns[:1], patterns[1:])
	}
	c.automata[key] = a
	return a, err
}

func pack(numbers ...uint32) string {
	packed, _ := binary.Append(nil, binary.LittleEndian, numbers) // which have a fixed size
	return string(packed)
}

func unpack(packed string) (numbers []uint32) {
	for ; packed != ""; packed = packed[4:] {
		numbers = append(numbers, binary.LittleEndian.Uint32([]byte(packed[:4])))
	}
	return numbers
}

func (c *compiler) intersect(some, others []string) (*automaton, error) {
	a, err := c.automaton(some)
	if err != nil {
		return nil, err
	}
	b, err := c.automaton(others)
	if err != nil {
		return nil, err
	}
	return c.build(slices.Concat(a.classes, b.classes), pack(0, 0), func(state string, r rune) string {
		pair := unpack(state)
		if i, j := a.next[pair[0]][a.class(r)], b.next[pair[1]][b.class(r)]; i >= 0 && j >= 0 {
			return pack(uint32(i), uint32(j))
		}
		return ""
	}, func(state string) bool {
		pair := unpack(state)
		return a.distance[pair[0]] == 0 && b.distance[pair[1]] == 0
	})
}

// search is the subset construction. A state is the instructions that the last character led to.
func (c *compiler) search(pattern string) (*automaton, error) {
	parsed, err := parsePattern(pattern)
	if err == nil {
		err = c.spend(100 * unrolled(parsed))
	}
	if err != nil {
		return nil, err
	}
	skip := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
	program, err := syntax.Compile((&syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{skip, parsed, skip}}).Simplify())
	if err != nil {
		return nil, err
	}
	var edges []rune
	for _, inst := range program.Inst {
		if err := c.spend(8 * len(inst.Rune)); err != nil {
			return nil, err
		}
		edges = appendEdges(edges, inst.Rune)
	}
	last, waiting := "", []*syntax.Inst(nil)
	return c.build(edges, "start", func(state string, r rune) string {
		if state != last {
			last, waiting = state, c.closure(program, state, 0)
		}
		var next []uint32
		for _, inst := range waiting {
			if inst.Op != syntax.InstMatch && inst.MatchRune(r) {
				next = append(next, inst.Out)
			}
		}
		c.spent += len(waiting)
		slices.Sort(next)
		return pack(slices.Compact(next)...)
	}, func(state string) bool {
		return slices.ContainsFunc(c.closure(program, state, syntax.EmptyEndText), func(i *syntax.Inst) bool { return i.Op == syntax.InstMatch })
	})
}

// appendEdges adds where an instruction's ranges start and end. A lone character may stand for its other cases too.
func appendEdges(edges, ranges []rune) []rune {
	if len(ranges) == 1 {
		for r := unicode.SimpleFold(ranges[0]); r != ranges[0]; r = unicode.SimpleFold(r) {
			edges = append(edges, r, r+1)
		}
		return append(edges, ranges[0], ranges[0]+1)
	}
	for i, r := range ranges {
		edges = append(edges, r+rune(i%2))
	}
	return edges
}

// closure returns the instructions that a state reaches without a character, and that take one or end the match.
func (c *compiler) closure(program *syntax.Prog, state string, place syntax.EmptyOp) (waiting []*syntax.Inst) {
	pending, seen := []uint32{uint32(program.Start)}, map[uint32]bool{}
	if state == "start" { // whose length no packed state has
		place |= syntax.EmptyBeginText
	} else {
		pending = unpack(state)
	}
	for ; len(pending) > 0; pending = pending[1:] {
		inst := &program.Inst[pending[0]]
		if c.spent += 4; seen[pending[0]] {
			continue
		}
		seen[pending[0]] = true
		switch inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^place == 0 {
				pending = append(pending, inst.Out)
			}
		case syntax.InstFail:
		default:
			waiting = append(waiting, inst)
		}
	}
	return waiting
}

package jinja

import (
	"slices"
	"strconv"
)

type parser struct {
	tokens  []token
	line    int
	nesting int
	block   *block         // the one being parsed
	fors    int            // how many are open
	reads   map[string]int // how often each name has been read so far
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if p.line = t.line; t.kind != endOfSource {
		p.tokens = p.tokens[1:]
	}
	return t
}

// at reports whether these words or symbols come next, in this order.
func (p *parser) at(texts ...string) bool {
	for i, text := range texts {
		if t := p.tokens[i]; t.text != text || t.kind != word && t.kind != symbol {
			return false
		}
	}
	return true
}

func (p *parser) atAny(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return p.at(text) })
}

// accept skips these words or symbols, if they come next.
func (p *parser) accept(texts ...string) bool {
	if !p.at(texts...) {
		return false
	}
	for range texts {
		p.next()
	}
	return true
}

func (p *parser) expect(texts ...string) {
	for _, text := range texts {
		if !p.accept(text) {
			panic(p.unexpected(strconv.Quote(text)))
		}
	}
}

func (p *parser) unexpected(wanted string) failure {
	t := p.next()
	if t.kind == endOfSource {
		return fail("expected %s before the end of the template", wanted)
	}
	return fail("expected %s, found %.40q", wanted, t.text)
}

func (p *parser) word() string {
	if p.peek().kind != word {
		panic(p.unexpected("a name"))
	}
	return p.next().text
}

// commas calls item for each element of a list, up to and including its closing bracket.
func (p *parser) commas(end string, item func()) {
	for !p.accept(end) {
		if item(); !p.at(end) {
			p.expect(",")
		}
	}
}

// nest counts a level of nesting until the function that it returns is called.
func (p *parser) nest() func() {
	if p.nesting++; p.nesting > maxNesting {
		panic(fail("brackets or blocks are nested too deeply"))
	}
	return func() { p.nesting-- }
}

// open begins a block within the present one, and end ends it with the statements up to one of some tags.
func (p *parser) open(inLoop bool, parameters ...string) {
	p.block = &block{outer: p.block, mentioned: map[string]bool{}, inLoop: inLoop}
	for _, name := range parameters {
		p.block.mentioned[name] = true
	}
}

func (p *parser) end(tags ...string) *block {
	b := p.block
	b.body, p.block = p.body(tags...), b.outer
	return b
}

func (p *parser) read(name string) expr {
	p.reads[name]++
	p.block.mentioned[name] = true
	return func(s *scope) any { return s.lookup(name) }
}

// sets notes that the present block sets names.
func (p *parser) sets(names ...string) {
	for _, name := range names {
		if name == "loop" && p.fors > 0 {
			panic(fail("loop cannot be set within a loop"))
		}
		if b := p.block; !b.mentioned[name] && b.ifs == 0 {
			b.setFirst = append(b.setFirst, name)
		}
		p.block.mentioned[name] = true
	}
}

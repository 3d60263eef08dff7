package jinja

import "math"

type forLoop struct {
	target          target
	test            expr // it may be nil, as may otherwise
	body, otherwise *block
	recursive       bool
}

func (f *forLoop) run(outer *scope, over any, depth int) flow {
	l := &loop{renderer: outer.renderer, next: outer.iterate(over), level: depth}
	if f.test != nil {
		s := &scope{renderer: outer.renderer, outer: outer, names: map[string]any{}}
		l.next = outer.keep(l.next, func(item any) bool {
			f.target.assign(s, item)
			return truth(s.eval(f.test))
		})
	}
	if f.recursive {
		l.recurse = func(c *call) any {
			over := c.need("iterable")
			return c.capture(func() { f.run(outer, over, depth+1) })
		}
	}
	finished := false // whether any turn has come to the end of the body
	begin := func(s *scope) {
		f.target.assign(s, l.items[l.index])
		s.names["loop"] = l
	}
	for i := 0; l.has(i); i++ {
		l.index = i
		how := f.body.run(outer, begin)
		if finished = finished || how == onward; how == breaking {
			break
		}
	}
	if !finished && f.otherwise != nil {
		return f.otherwise.run(outer, nil)
	}
	return onward
}

// A loop is the value of that name. It takes items no sooner than they are needed, since the loop's test
// may depend on what its body has done.
type loop struct {
	*renderer
	next         iterator
	items        []any // so far
	index, level int
	recurse      function
	lastChanged  any
}

func (l *loop) has(index int) bool {
	for len(l.items) <= index {
		item, ok := l.next()
		if !ok {
			return false
		}
		l.items = append(l.items, item)
	}
	return index >= 0
}

func (l *loop) length() int {
	l.has(math.MaxInt)
	return len(l.items)
}

func (l *loop) attribute(name string) (value any, ok bool) {
	switch name {
	case "index":
		return l.index + 1, true
	case "index0":
		return l.index, true
	case "revindex":
		return l.length() - l.index, true
	case "revindex0":
		return l.length() - l.index - 1, true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(l.index + 1), true
	case "length":
		return l.length(), true
	case "depth":
		return l.level + 1, true
	case "depth0":
		return l.level, true
	case "previtem":
		return l.item(l.index - 1)
	case "nextitem":
		return l.item(l.index + 1)
	case "cycle":
		return function(l.cycle), true
	case "changed":
		return function(l.changed), true
	}
	return nil, false
}

func (l *loop) item(index int) (value any, ok bool) {
	if !l.has(index) {
		return nil, false
	}
	return l.items[index], true
}

func (l *loop) cycle(c *call) any {
	all := c.rest()
	if len(all) == 0 {
		panic(fail("loop.cycle needs values"))
	}
	return all[l.index%len(all)]
}

func (l *loop) changed(c *call) any {
	before := l.lastChanged
	l.lastChanged = tuple(c.rest())
	return !c.equal(before, l.lastChanged)
}

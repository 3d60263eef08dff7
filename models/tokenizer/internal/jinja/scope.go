package jinja

// An expr computes a value. A stmt writes text or sets names, and says how a loop around it goes on.
type (
	expr func(*scope) any
	stmt func(*scope) flow
)

type flow int

const (
	onward flow = iota
	breaking
	continuing
)

// A block is statements with names of their own: the template, a turn of a loop, a macro, but not the
// branch of an if. What it sets is gone when it ends.
type block struct {
	outer     *block
	body      stmt
	mentioned map[string]bool
	setFirst  []string // the names whose first mention sets them, outside any if
	ifs       int      // how many are open, while it is parsed
	inLoop    bool     // whether it may break and continue
}

func (b *block) mentions(name string) bool {
	return b != nil && (b.mentioned[name] || b.outer.mentions(name))
}

// A scope holds the names of one run of a block.
type scope struct {
	*renderer
	outer *scope
	names map[string]any
	ended bool
}

// run runs the block within a scope, after begin has given it its parameters.
func (b *block) run(outer *scope, begin func(*scope)) flow {
	s := &scope{renderer: outer.renderer, outer: outer, names: map[string]any{}}
	s.enter()
	s.spend(4+len(b.setFirst), stepWork)
	for _, name := range b.setFirst {
		// Jinja decides whose a name is before it runs anything, so such a name hides a given value
		// from the block's start. A loop or a macro that reads it before it is set can tell.
		if !b.outer.mentions(name) {
			s.names[name] = undefinedName(name)
		}
	}
	if begin != nil {
		begin(s)
	}
	how := b.body(s)
	s.ended = true
	s.leave()
	return how
}

// text returns what a run of the block writes.
func (b *block) text(outer *scope, begin func(*scope)) (text string, how flow) {
	text = outer.capture(func() { how = b.run(outer, begin) })
	return text, how
}

func (s *scope) lookup(name string) any {
	for ; s != nil; s = s.outer {
		if value, ok := s.names[name]; ok {
			return value
		}
		s.spend(1+len(name)/stepWork, 4)
	}
	return undefinedName(name)
}

func (s *scope) eval(e expr) any {
	s.enter()
	value := e(s)
	s.leave()
	return value
}

func (s *scope) evalAll(all []expr) []any {
	values := make([]any, len(all))
	for i, e := range all {
		values[i] = s.eval(e)
	}
	return values
}

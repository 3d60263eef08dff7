package schema

import "slices"

// A language is the strings of an automaton that have certain lengths.
type language struct {
	*automaton
	length span
	early  [][]bool // by each length below the least and by state, whether a string can still be ended; nil if all can
}

func (c *compiler) language(patterns []string, length span) (*language, error) {
	a, err := c.automaton(patterns)
	l := &language{automaton: a, length: length}
	if err != nil || len(patterns) == 0 {
		return l, err
	}
	if err := c.spend(min(length.least, budget) * (24 + len(a.next)*len(a.classes))); err != nil {
		return nil, err
	}
	l.early = make([][]bool, length.least)
	for n := length.least - 1; n >= 0; n-- {
		l.early[n] = make([]bool, len(a.next))
		for state, row := range a.next {
			l.early[n][state] = slices.ContainsFunc(row, func(to int32) bool { return l.viable(to, n+1) })
		}
	}
	return l, nil
}

// otherThan returns the language of all but the members' names.
func (c *compiler) otherThan(members []member) (*language, error) {
	const start, other = "\"", "other"
	var edges []rune
	isName := map[string]bool{} // for each start of a name
	for _, m := range members {
		if err := c.spend(len(m.name) * (50 + len(m.name))); err != nil {
			return nil, err
		}
		for i, r := range m.name {
			if edges = append(edges, r, r+1); !isName[start+m.name[:i]] {
				isName[start+m.name[:i]] = false
			}
		}
		isName[start+m.name] = true
	}
	a, err := c.build(edges, start, func(state string, r rune) string {
		if _, begun := isName[state+string(r)]; begun {
			return state + string(r)
		}
		return other
	}, func(state string) bool { return !isName[state] })
	return &language{automaton: a, length: span{0, unlimited}}, err
}

// viable reports whether a string that has come to a state in n characters can be ended.
func (l *language) viable(state int32, n int) bool {
	switch {
	case state < 0 || l.length.least > l.length.most:
		return false
	case n < len(l.early):
		return l.early[n][state]
	}
	return l.distance[state] != unlimited && l.distance[state] <= l.length.most-n
}

func (l *language) ends(state int32, n int) bool {
	return l.distance[state] == 0 && n >= l.length.least
}

func (l *language) has(text string) bool {
	state, n := int32(0), 0
	for _, r := range text {
		if state, n = l.next[state][l.class(r)], n+1; state < 0 {
			return false
		}
	}
	return l.ends(state, n) && n <= l.length.most
}

// step reports whether any character from low to high may come after n others, and their state if all lead to one, or else -1.
func (l *language) step(state int32, n int, low, high rune) (to int32, ok bool) {
	if low > high {
		return -1, false
	}
	row := l.next[state][l.class(low) : l.class(high)+1]
	if to = row[0]; slices.ContainsFunc(row, func(other int32) bool { return other != to }) {
		to = -1
	}
	return to, slices.ContainsFunc(row, func(to int32) bool { return l.viable(to, n+1) })
}

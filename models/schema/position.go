package schema

import (
	"slices"
	"strings"
	"unique"
)

// A phase says what a frame waits for.
type phase uint8

const (
	ended       phase = iota // nothing: the text is whole
	value                    // the start of a value of node
	constant                 // the rest of a constant that starts with text
	number                   // the rest of a number that starts with text
	characters               // the rest of a string, from state at, after count characters
	afterItem                // a comma or a bracket, after count items
	afterMember              // a comma or a brace, with the members from at on to come; count is 0 in an empty object
	name                     // the rest of a name that starts with text, of a member from at on
	colon                    // a colon, and then a value of node
)

// A frame is the top of a stack that reads a text in one way. Equal stacks are equal frames.
type frame struct {
	phase   phase
	gap     uint8 // how much white space has just come
	at      int32
	count   int
	text    string
	partial partial
	node    *node
	shape   *shape
	then    unique.Handle[frame] // what reads on after this value
}

// A position is all the ways to read a text so far, as a list. Each of them can be ended.
// Texts that may go on alike tend to have equal positions.
type position struct{ list unique.Handle[ways] }

type ways struct {
	first frame
	rest  position
}

// nowhere is the position of a text that does not fit.
var nowhere position

// mostWays bounds the cost of choices within choices that look alike. Dropping a way allows less, and never a wrong text.
const mostWays = 2 * MaxChoices

func startOf(root *node) position {
	return position{unique.Make(ways{first: frame{phase: value, node: root, then: unique.Make(frame{})}})}
}

func (p position) frames(yield func(frame) bool) {
	for p != nowhere && yield(p.list.Value().first) {
		p = p.list.Value().rest
	}
}

// whole reports whether the text may end here.
func (p position) whole() bool {
	for f := range p.frames {
		if f.phase == ended {
			return true
		}
	}
	return false
}

// after returns the position after a byte, how many ways it has, and the work of finding it.
func (p position) after(b byte) (next position, n, work int) {
	var r reader
	for f := range p.frames {
		r.take(f, b)
	}
	for _, f := range slices.Backward(r.frames) {
		next = position{unique.Make(ways{f, next})}
	}
	return next, len(r.frames), r.work + wayWork*len(r.frames)
}

func (p position) afterAll(text string) position {
	for i := 0; i < len(text) && p != nowhere; i++ {
		p, _, _ = p.after(text[i])
	}
	return p
}

// A reader gathers the frames that a byte leads to.
type reader struct {
	frames []frame
	work   int
}

// Work is counted in steps of about 25 ns.
const wayWork, digitWork = 40, 200

func (r *reader) add(f frame) {
	if r.work += 1 + len(r.frames)/8; len(r.frames) < mostWays && !slices.Contains(r.frames, f) {
		r.frames = append(r.frames, f)
	}
}

func (r *reader) take(f frame, b byte) {
	switch r.work++; f.phase {
	case ended:
	case value:
		if !r.space(f, b) {
			r.work += len(f.node.shapes)
			for _, s := range f.node.shapes {
				r.begin(frame{shape: s, then: f.then}, b)
			}
		}
	case constant:
		r.inConstant(f, b)
	case number:
		r.inNumber(f, b)
	case characters:
		r.inString(f, b)
	case afterItem:
		if b == ',' && f.gap == 0 && f.count > 0 {
			r.nextItem(f)
		} else if f.count >= f.shape.count.least {
			r.end(f, b, ']')
		}
	case afterMember:
		if b == ',' && f.gap == 0 && f.count > 0 {
			r.nextMember(f)
		} else if _, required := f.shape.upcoming(f.at); !required {
			r.end(f, b, '}')
		}
	case name:
		if f.text != "" || !r.space(f, b) {
			r.inName(f, b)
		}
	case colon:
		if b == ':' {
			r.add(frame{phase: value, node: f.node, then: f.then})
		}
	}
}

const fullGap = 1 + 32

// space takes a byte if it is white space that may come.
func (r *reader) space(f frame, b byte) bool {
	switch {
	case f.gap == 0 && b == ' ':
		f.gap = fullGap
	case f.gap == 0 && b == '\n', 0 < f.gap && f.gap < fullGap && (b == ' ' || b == '\t'):
		f.gap++
	default:
		return false
	}
	r.add(f)
	return true
}

func (r *reader) end(f frame, b, closer byte) {
	if !r.space(f, b) && b == closer {
		r.add(f.then.Value())
	}
}

// begin takes the first byte of a value.
func (r *reader) begin(f frame, b byte) {
	switch s := f.shape; {
	case s.constants != nil:
		f.phase = constant
		r.inConstant(f, b)
	case s.numeral != nil:
		f.phase = number
		r.inNumber(f, b)
	case s.kind == texts && b == '"':
		f.phase = characters
		r.add(f)
	case s.kind == arrays && b == '[':
		if f.phase = afterItem; s.count.least == 0 {
			r.add(f)
		}
		r.nextItem(f)
	case s.kind == objects && b == '{':
		f.phase = afterMember
		if _, required := s.upcoming(0); !required {
			r.add(f)
		}
		r.nextMember(f)
	}
}

func (r *reader) inConstant(f frame, b byte) {
	f.text += string([]byte{b})
	i, whole := slices.BinarySearch(f.shape.spellings, f.text)
	if whole {
		r.add(f.then.Value())
		i++
	}
	if i < len(f.shape.spellings) && strings.HasPrefix(f.shape.spellings[i], f.text) {
		r.add(f)
	}
}

func (r *reader) inNumber(f frame, b byte) {
	var whole bool
	if f.text, whole = f.shape.numeral.next(f.text, b); whole {
		r.add(f.then.Value())
	}
	if f.text != "" {
		r.work += digitWork
		r.add(f)
	}
}

func (r *reader) nextItem(f frame) {
	if s := f.shape; f.count < s.count.most {
		item := s.item(f.count)
		f.count = s.count.next(f.count, max(1, len(s.prefix)))
		r.add(frame{phase: value, node: item, then: unique.Make(f)})
	}
}

// upcoming returns the members that may come next, which end with the first that is required, if one is.
func (s *shape) upcoming(at int32) (members []member, required bool) {
	members = s.members[at:]
	if i := slices.IndexFunc(members, func(m member) bool { return m.required }); i >= 0 {
		return members[:i+1], true
	}
	return members, false
}

func (r *reader) nextMember(f frame) {
	members, required := f.shape.upcoming(f.at)
	if len(members) > 0 {
		r.add(frame{phase: name, at: f.at, shape: f.shape, then: f.then})
	}
	if !required && f.shape.names != nil {
		r.add(frame{phase: value, node: f.shape.names, then: unique.Make(afterName(f, f.shape.rest, len(f.shape.members)))})
	}
}

func (r *reader) inName(f frame, b byte) {
	f.text, f.gap = f.text+string([]byte{b}), 0
	members, _ := f.shape.upcoming(f.at)
	r.work += len(members) / 2
	for i, m := range members {
		if m.spelling == f.text {
			r.add(afterName(f, m.value, int(f.at)+i+1))
		} else if strings.HasPrefix(m.spelling, f.text) {
			r.add(f)
		}
	}
}

// afterName returns the frame that reads a member's value, and then the members from next on.
func afterName(f frame, value *node, next int) frame {
	return frame{phase: colon, node: value, then: unique.Make(frame{phase: afterMember, at: int32(next), count: 1, shape: f.shape, then: f.then})}
}

package cfamily

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An access is the operands of a load or a store.
type access struct {
	*ir.Instr
	index, mask *ir.Instr
}

func accessOf(in *ir.Instr, operands []*ir.Instr) access {
	a := access{Instr: in, index: operands[0]}
	if len(operands) > 1 {
		a.mask = operands[1]
	}
	return a
}

// element returns the element that a lane addresses.
func (a access) element(i any) string {
	if a.Lanes == 1 || a.index.Lanes > 1 {
		return fmt.Sprintf("%v[%s]", a.Buffer, lane(a.index, i))
	}
	return fmt.Sprintf("%v[%s + (long long)%d*%v]", a.Buffer, name(a.index), a.Stride, i)
}

func (a access) isContiguous() bool { return a.Lanes > 1 && a.index.Lanes == 1 && a.Stride == 1 }

func (a access) masksLanes() bool { return a.mask != nil && a.mask.Lanes > 1 }

// inMemory is the type of all the lanes as they are stored.
func (a access) inMemory() ir.Type { return ir.Type{Kind: a.Buffer.Elem, Lanes: a.Lanes} }

// whole returns the lanes of a contiguous access as one value of a type.
func (p *printer) whole(a access, t ir.Type) string {
	return fmt.Sprintf("*(%s%s *)(%v + %s)", p.Spaces[a.Buffer.Local], p.typ(t), a.Buffer, name(a.index))
}

// guard returns what goes before a statement that a scalar mask may turn off.
func (a access) guard() string {
	if a.mask == nil {
		return ""
	}
	return "if (" + name(a.mask) + ") "
}

func (p *printer) zero(t ir.Type) string {
	if t.Lanes > 1 && p.Join != "" {
		return fmt.Sprintf(p.Join, p.typ(t), "0"+strings.Repeat(", 0", t.Lanes-1))
	}
	return p.list(t, func(int) string { return "0" })
}

func (p *printer) isImage(b *ir.Buffer) bool { return slices.Contains(p.Images.Of, b) }

func (p *printer) load(in *ir.Instr) {
	a, t := accessOf(in, in.Args), in.Type
	if p.isPacked(in) {
		t = wordsOf(in)
	}
	typ := p.typ(t)
	var value string
	switch {
	case p.isImage(in.Buffer):
		value = fmt.Sprintf("%s(%v, %s)", p.define("read_pixel", func() string { return p.Images.Read }), in.Buffer, name(a.index))
	case in.Words:
		p.loadWords(a)
		return
	case p.isPacked(in):
		value = p.whole(a, t)
	case a.masksLanes():
		if a.isContiguous() && a.inMemory() == in.Type {
			if function := p.maskedLoad(in.Type); function != "" {
				p.line("%s %s = %s(%v + %s, %s);", typ, name(in), function, in.Buffer, name(a.index), name(a.mask))
				return
			}
		}
		p.line("%s %s = {0};", typ, name(in))
		p.line("for (int i = 0; i < %d; i++) if (%s) %s = %s;", in.Lanes, lane(a.mask, "i"), lane(in, "i"), a.element("i"))
		return
	case a.isContiguous() && p.wideningLoad(a.inMemory()) != "":
		value = fmt.Sprintf("%s(%v + %s)", p.wideningLoad(a.inMemory()), in.Buffer, name(a.index))
	case a.isContiguous():
		value = p.convert(p.whole(a, a.inMemory()), a.inMemory(), in.Type)
	default:
		value = p.list(in.Type, func(i int) string { return a.element(i) })
	}
	if a.mask == nil {
		p.line("%s %s = %s;", typ, name(in), value)
	} else {
		p.line("%s %s = %s;", typ, name(in), p.zero(t))
		p.line("%s%s = %s;", a.guard(), name(in), value)
	}
}

// loadWords copies bytes, since the words may lie anywhere.
func (p *printer) loadWords(a access) {
	p.line("%s %s = {0};", p.typ(a.Type), name(a.Instr))
	if a.index.Lanes == 1 && a.Stride == a.Span() && !a.masksLanes() {
		p.line("%s__builtin_memcpy(&%s, &%s, sizeof %[2]s);", a.guard(), name(a.Instr), a.element(0))
		return
	}
	for i := range a.Lanes {
		guard := ""
		if a.mask != nil {
			guard = "if (" + lane(a.mask, i) + ") "
		}
		p.line("%s{ unsigned word; __builtin_memcpy(&word, &%s, 4); %s = word; }", guard, a.element(i), lane(a.Instr, i))
	}
}

func (p *printer) store(in *ir.Instr) {
	a, value := accessOf(in, in.Args[1:]), in.Args[0]
	switch {
	case p.isPacked(in):
		p.line("%s%s = %s;", a.guard(), p.whole(a, wordsOf(in)), p.pack(in, value))
	case a.masksLanes():
		p.line("for (int i = 0; i < %d; i++) if (%s) %s = %s;", in.Lanes, lane(a.mask, "i"), a.element("i"), lane(value, "i"))
	case a.isContiguous():
		p.line("%s%s = %s;", a.guard(), p.whole(a, a.inMemory()), p.convert(name(value), in.Type, a.inMemory()))
	default:
		p.line("%sfor (int i = 0; i < %d; i++) %s = %s;", a.guard(), in.Lanes, a.element("i"), lane(value, "i"))
	}
}

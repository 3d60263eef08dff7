package wgsl

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// WGSL has no type narrower than 32 bits. A parameter's narrow elements are packed in words, which threads
// change atomically, and a local buffer's have a word each.
const wordBytes = 4

func isNarrow(b *ir.Buffer) bool { return b.Elem.Size() < wordBytes }

// Alignment is a multiple of the bytes at which any device lets a binding start.
const Alignment = 256

// Bound returns what to bind for some bytes of a buffer, which is up to Alignment more at each end.
// A kernel finds where they start from how far the length is over a multiple of that.
func Bound(offset, size int) (start, length int) {
	early := offset % Alignment
	return offset - early, early + (max(size, 1)+Alignment-1)/Alignment*Alignment
}

// element returns the type of a parameter's array.
func element(b *ir.Buffer) string {
	switch {
	case !isNarrow(b):
		return b.Elem.String()
	case b.Written:
		return "atomic<u32>"
	}
	return "u32"
}

// place returns the word or element that a lane addresses, and where in it a narrow element's bits start.
func place(b *ir.Buffer, index *ir.Instr, lane int) (word, shift string) {
	at := "u32(" + name(index) + ")"
	if lane > 0 {
		at = fmt.Sprintf("(%s + %du)", at, lane)
	}
	switch size := b.Elem.Size(); {
	case b.Local:
		return fmt.Sprintf("%v[%s]", b, at), "0u"
	case isNarrow(b):
		at, shift = fmt.Sprintf("%s / %du", at, wordBytes/size), fmt.Sprintf("(%s %% %du * %du)", at, wordBytes/size, 8*size)
	}
	return fmt.Sprintf("%v[start_%[1]v + %s]", b, at), shift
}

func (p *printer) load(in *ir.Instr) {
	b, lanes := in.Buffer, make([]string, in.Lanes)
	for i := range lanes {
		word, shift := place(b, in.Args[0], i)
		if isNarrow(b) {
			if b.Written && !b.Local {
				word = "atomicLoad(&" + word + ")"
			}
			spare := 32 - 8*b.Elem.Size()
			word = fmt.Sprintf("%v(%s >> %s) << %du", in.Kind, word, shift, spare)
			word = fmt.Sprintf("(%s) >> %du", word, spare)
		}
		lanes[i] = word
	}
	if len(in.Args) == 1 {
		p.line("let %s = %s;", name(in), vector(lanes))
		return
	}
	typ := in.Kind.String()
	if in.Lanes > 1 {
		typ = fmt.Sprintf("vec%d<%s>", in.Lanes, typ)
	}
	p.line("var %s = %s();", name(in), typ)
	p.line("if %s { %s = %s; }", name(in.Args[1]), name(in), vector(lanes))
}

func (p *printer) store(in *ir.Instr) {
	b := in.Buffer
	for i := range in.Lanes {
		value := name(in.Args[0])
		if in.Lanes > 1 {
			value = fmt.Sprintf("%s[%d]", value, i)
		}
		word, shift := place(b, in.Args[1], i)
		statement := word + " = " + value + ";"
		if isNarrow(b) && !b.Local {
			// No bit passes through a wrong value, so threads may store the same element at once.
			statement = fmt.Sprintf("atomicAnd(&%s, ~((~u32(%s) & %#xu) << %s)); atomicOr(&%[1]s, (u32(%[2]s) & %#[3]xu) << %[4]s);",
				word, value, 1<<(8*b.Elem.Size())-1, shift)
		}
		if len(in.Args) > 2 {
			statement = fmt.Sprintf("if %s { %s }", name(in.Args[2]), statement)
		}
		p.line("%s", statement)
	}
}

package native

import (
	"fmt"
	"strings"
)

// An Encoder appends instructions with real registers to an Assembly.
type Encoder interface {
	// Enter starts a function. It leaves the stack pointer at a frame of the given size, aligned for any vector.
	Enter(frame int)
	Leave(frame int)
	Encode(*Inst)
	// Branch goes to a place in the code if the last Compare found less, or if it did not. Forward, its size is fixed.
	Branch(ifLess bool, target int)
	// Align pads the code for the start of an innermost loop.
	Align()
}

// An Assembly is code that is being written.
type Assembly struct {
	Code    []byte
	Listing bool // each instruction gets a line
	Lines   []Line
}

// A Line is an instruction in the syntax of LLVM's disassembler, and where it is in the code.
type Line struct {
	Start, End int
	Text       string
	Remark     string
}

// Note adds the line for the code from start on.
func (a *Assembly) Note(start int, text, remark string) {
	a.Lines = append(a.Lines, Line{start, len(a.Code), text, remark})
}

// Remark returns what is worth knowing of an instruction's memory operand: the first bytes of a constant.
func (a *Assembly) Remark(in *Inst) string {
	if in.Space != Pool {
		return ""
	}
	return fmt.Sprintf("% x", a.Code[in.Offset:][:8])
}

// assemble returns the constants of a function with its instructions after them.
func (f *Function) assemble(listing bool) *Assembly {
	a := &Assembly{Code: make([]byte, f.Entry, f.Entry+8*len(f.insts)+256), Listing: listing}
	copy(a.Code, f.Code)
	e, insts := f.isa.Encoder(a), f.insts
	type loop struct {
		top, skip, skipLine int // skip is where the branch past it is, or 0
	}
	var open []loop
	e.Enter(f.frame)
	for i := range insts {
		switch in := &insts[i]; in.Role {
		case begin:
			var l loop
			if in.Imm == 1 {
				l.skip, l.skipLine = len(a.Code), len(a.Lines)
				e.Branch(false, len(a.Code))
			}
			if endsFirst(insts[i+1:]) {
				e.Align()
			}
			l.top = len(a.Code)
			open = append(open, l)
		case end:
			l := open[len(open)-1]
			open = open[:len(open)-1]
			if e.Branch(true, l.top); l.skip != 0 {
				whole := *a
				a.Code, a.Lines = a.Code[:l.skip], a.Lines[:l.skipLine]
				e.Branch(false, len(whole.Code)) // over the one that is there
				*a = whole
			}
		default:
			e.Encode(in)
		}
	}
	e.Leave(f.frame)
	return a
}

// endsFirst reports whether a loop ends before another begins.
func endsFirst(rest []Inst) bool {
	for i := range rest {
		if role := rest[i].Role; role == begin || role == end {
			return role == end
		}
	}
	return false
}

// Lines returns the instructions in order.
func (f *Function) Lines() []Line { return f.assemble(true).Lines }

// String returns the listing.
func (f *Function) String() string {
	var text strings.Builder
	for _, l := range f.Lines() {
		if fmt.Fprintf(&text, "%6x  %s", l.Start, l.Text); l.Remark != "" {
			text.WriteString("  // " + l.Remark)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

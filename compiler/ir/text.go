package ir

import (
	"fmt"
	"strings"
)

func (t Type) String() string {
	if t.Lanes == 1 {
		return t.Kind.String()
	}
	return fmt.Sprintf("%vx%d", t.Kind, t.Lanes)
}

func (b *Buffer) String() string {
	if b.Local {
		return fmt.Sprint("local", b.Index)
	}
	return fmt.Sprint("p", b.Index)
}

// String returns a listing of everything that the kernel's code depends on.
func (k *Kernel) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "kernel %s, %d tasks of %d threads\n", k.Name, k.Tasks, max(k.Threads, 1))
	for _, list := range [][]*Buffer{k.Params, k.Locals} {
		for _, b := range list {
			fmt.Fprintf(&text, "  %v [%d]%v\n", b, b.Size, b.Elem)
		}
	}
	list(&text, k.Body, "  ")
	return text.String()
}

func list(text *strings.Builder, body []*Instr, indent string) {
	for _, in := range body {
		fmt.Fprintf(text, "%sv%d = %v %v", indent, in.ID, in.Op, in.Type)
		if in.Buffer != nil {
			fmt.Fprintf(text, " %v/%d", in.Buffer, in.Stride)
		}
		if in.Into != nil {
			fmt.Fprintf(text, " into %v", in.Into)
		}
		if in.Unit != nil {
			text.WriteString(" " + in.Unit.Name)
		}
		if in.Aligned {
			text.WriteString(" aligned")
		}
		if in.Words {
			text.WriteString(" words")
		}
		if in.Op == Const || in.Op == Dot || in.Op == Extract || in.Op == Zip || in.Op == Shuffle || in.Bits != 0 {
			fmt.Fprintf(text, " %#x", in.Bits)
		}
		for _, arg := range in.Args {
			fmt.Fprintf(text, " v%d", arg.ID)
		}
		text.WriteByte('\n')
		list(text, in.Body, indent+"  ")
	}
}

package nest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

func (k Kind) String() string {
	return [...]string{"map", "contract", "quantized", "stream", "serial", "sort", "merge", "copy", "loop", "call"}[k]
}

// String lists the program's nests.
func (p *Program) String() string {
	var text strings.Builder
	var buffers []*Buffer
	place := func(v *Value) string {
		buffers = union(buffers, v.Buffer)
		return fmt.Sprintf("b%d%v", slices.Index(buffers, v.Buffer), v.At)
	}
	for _, n := range p.Nests {
		fmt.Fprintf(&text, "%v %v of %v over %v of %v\n", n.Kind, n.Axes, Sizes(n.Axes), n.Over, Sizes(n.Over))
		Walk(n.Roots(), true, func(v *Value) {
			fmt.Fprintf(&text, "  v%d %v = ", v.id, v.DType)
			switch v.Kind {
			case Load:
				text.WriteString(place(v))
			case Position:
				fmt.Fprint(&text, v.At[0])
			case Inside:
				fmt.Fprintf(&text, "0 <= %v < %v", v.At[0], v.At[1])
			case Total:
				fmt.Fprint(&text, "total ", v.Op)
			case Fallback:
				fmt.Fprint(&text, "fallback over ", v.Over)
			case Inner:
				fmt.Fprint(&text, "inner product over ", v.Over)
			default:
				if fmt.Fprint(&text, v.Op); v.Op == graph.Const {
					fmt.Fprint(&text, " ", v.DType.Float(v.Bits))
				}
			}
			for _, arg := range v.Args {
				fmt.Fprintf(&text, " v%d", arg.id)
			}
			text.WriteByte('\n')
		})
		for _, limit := range n.Limits {
			fmt.Fprintf(&text, "  %v stops at v%d\n", limit.Var, limit.End.id)
		}
		for _, s := range n.Stores {
			fmt.Fprintf(&text, "  %s = v%d\n", place(s.Place), s.Value.id)
		}
	}
	return text.String()
}

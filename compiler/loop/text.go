package loop

import (
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/index"
)

func (k Kind) String() string {
	return [...]string{"for", "parallel", "thread", "unrolled", "vector"}[k]
}

// String lists the tree, without the loops that have only one step. It numbers their variables in the order in which they come.
func (t *Tree) String() string {
	var text strings.Builder
	numbers := map[*index.Var]int{}
	var list func(body []*Node, indent string)
	list = func(body []*Node, indent string) {
		for _, n := range body {
			if f := n.Loop(); f != nil && f.Var.Size.Is(1) {
				list(n.Body, indent)
				continue
			}
			fmt.Fprintf(&text, "%s%s\n", indent, n.describe(numbers))
			list(n.Body, indent+"  ")
		}
	}
	list(t.Root.Body, "")
	return text.String()
}

func (n *Node) describe(numbers map[*index.Var]int) string {
	switch op := n.Op.(type) {
	case *For:
		if _, known := numbers[op.Var]; !known {
			numbers[op.Var] = len(numbers)
		}
		text := fmt.Sprintf("%v v%d < %v", op.Kind, numbers[op.Var], op.Var.Size)
		if op.IsTile {
			text += fmt.Sprintf(", %v at a time", op.Steps)
		}
		if op.Limit != nil {
			text += ", up to a limit"
		}
		return text
	case *Produce:
		text := "produce"
		for _, b := range op.Local {
			text += fmt.Sprintf(" local %v%v", b.DType, b.Shape)
		}
		return text
	case *StreamTile:
		return fmt.Sprintf("stream tile of %d rows, %d columns at a time", op.Height(), op.Width)
	case *GroupTile:
		return fmt.Sprintf("group tile of %dx%d, %d terms at a time in %d stages", op.Sides[0].Width(), op.Sides[1].Width(), op.Depth, op.Stages)
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", n.Op), "*loop."))
}

package crosscheck

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A path is a way in which the compiler speeds up a kernel. Each is told by what it leaves in the code that a CPU runs.
type path int

const (
	winogradPath  path = iota
	chainPath          // two products and the work between them, a block of rows at a time
	halfPath           // each task widens its part of a weight
	quantisedPath      // likewise
	foldedPath         // a jitted function packs a weight once for many calls
	lengthPath         // a loop stops at a length that it loads
	guardPath          // a product skips the tiles that a mask discards
	splitPath          // a sum is cut into parts
	rowsPath           // several nests take a row at a time
	transposePath      // it transposes in registers
	fallbackPath       // a sum is done again if it is not finite
	epiloguePath       // a product's kernel does the elementwise work after it
	dotsPath           // a few rows are multiplied along the sum
	pathCount
)

var pathNames = [pathCount]string{"winograd", "chain", "half", "quantised", "folded", "length", "guard", "split", "rows", "transpose", "fallback", "epilogue", "dots"}

// A pathSet says which paths something takes.
type pathSet [pathCount]bool

// pathsOf finds all but foldedPath, which takes several calls to see. later are the launches that follow the kernel's.
func pathsOf(k *ir.Kernel, later []*ir.Kernel) (s pathSet) {
	kind, _, _ := strings.Cut(k.Name, "_")
	var firstStore, firstResult *ir.Instr
	combined := map[[2]*ir.Instr]ir.Op{}
	ir.Walk(k.Body, func(in *ir.Instr) {
		switch in.Op {
		case ir.Add, ir.Sub: // Winograd's transforms have the sum and the difference of two values
			a, b := in.Args[0], in.Args[1]
			if in.Kind.IsFloat() && a.Op != ir.Const && b.Op != ir.Const {
				if op, ok := combined[[2]*ir.Instr{a, b}]; ok && op != in.Op {
					s[winogradPath] = true
				}
				combined[[2]*ir.Instr{a, b}], combined[[2]*ir.Instr{b, a}] = in.Op, in.Op
			}
		case ir.Zip:
			s[transposePath] = true
		case ir.Store:
			if firstStore = cmp.Or(firstStore, in); firstResult == nil && !in.Buffer.Local {
				firstResult = in.Args[0]
			}
		case ir.Loop:
			switch end := in.Args[1]; {
			case !isCondition(end):
				s[lengthPath] = s[lengthPath] || dependsOn(end, func(x *ir.Instr) bool { return x.Op == ir.Load })
			case dependsOn(end, func(x *ir.Instr) bool { return x.Op == ir.Equal && x.Args[0].Kind.IsFloat() }):
				s[fallbackPath] = true
			case !dependsOn(end, func(x *ir.Instr) bool { return x.Kind.IsFloat() }): // as the slow way to a sine does
				s[guardPath] = true
			}
		}
	})
	widens := func(bytes int) bool { // a task starts by filling a buffer of its own from narrow elements
		return kind == "contract" && firstStore.Buffer.Local &&
			dependsOn(firstStore, func(x *ir.Instr) bool { return x.Op == ir.Load && x.Buffer.Elem.Size() == bytes })
	}
	s[halfPath], s[quantisedPath] = widens(2), widens(1)
	s[chainPath], s[rowsPath], s[dotsPath] = kind == "chain", kind == "rows", kind == "dots"
	s[epiloguePath] = (kind == "contract" || s[chainPath]) && firstResult != nil && firstResult.Op != ir.Load && firstResult.Op != ir.Get
	s[splitPath] = len(later) > 0 && isFinishedBy(k, later[0])
	return s
}

// isCondition reports whether the end of a loop is 1 or 0, as some lane of a Bool is true or none is.
func isCondition(end *ir.Instr) bool {
	if end.Op == ir.Max || end.Op == ir.Extract {
		return slices.ContainsFunc(end.Args, isCondition)
	}
	return end.Op == ir.Select && end.Args[1].Op == ir.Const && end.Args[2].Op == ir.Const
}

// dependsOn reports whether a value is computed from one that matches. It does not look behind the variable of a loop.
func dependsOn(value *ir.Instr, matches func(*ir.Instr) bool) bool {
	seen := map[*ir.Instr]bool{}
	var visit func(*ir.Instr) bool
	visit = func(x *ir.Instr) bool {
		if seen[x] || x.Op == ir.Loop {
			return false
		}
		seen[x] = true
		return matches(x) || slices.ContainsFunc(x.Args, visit)
	}
	return visit(value)
}

// isFinishedBy reports whether the next kernel sums over the first axis of one that sums, as in contract_4x8x8_5000 and reduce_8x8_4.
func isFinishedBy(k, next *ir.Kernel) bool {
	name, nextName := strings.Split(k.Name, "_"), strings.Split(next.Name, "_")
	if len(name) != 3 || name[0] == "chain" || name[0] == "winograd" || len(nextName) != 3 || nextName[0] != "reduce" && nextName[0] != "rows" {
		return false
	}
	parts, rest, _ := strings.Cut(name[1], "x")
	return parts == nextName[2] && product(rest) == product(nextName[1])
}

// product returns 24 for "2x3x4".
func product(sizes string) int {
	all := 1
	for size := range strings.SplitSeq(sizes, "x") {
		n, _ := strconv.Atoi(size)
		all *= max(n, 1)
	}
	return all
}

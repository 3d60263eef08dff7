package crosscheck

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A census counts the programs that reach each path, and each pair of paths.
type census struct {
	programs, calls, plans int
	inProgram, inKernel    [pathCount][pathCount]int

	current [][]*ir.Kernel // what each call of the current program has launched
}

var reached *census

func (c *census) addCall(launched []*ir.Kernel, plans int) {
	c.calls, c.plans, c.current = c.calls+1, c.plans+plans, append(c.current, launched)
}

func (c *census) endProgram() {
	var all pathSet
	var together [pathCount][pathCount]bool
	for call, launches := range c.current {
		for i, k := range launches {
			s := pathsOf(k, launches[i+1:])
			s[foldedPath] = slices.ContainsFunc(c.current[call+1:], func(later []*ir.Kernel) bool { return leavesOut(k, later, launches) })
			for a := range pathCount {
				all[a] = all[a] || s[a]
				for b := range pathCount {
					together[a][b] = together[a][b] || s[a] && s[b]
				}
			}
		}
	}
	for a := range pathCount {
		for b := range pathCount {
			c.inProgram[a][b] += int(graph.BoolBits(all[a] && all[b]))
			c.inKernel[a][b] += int(graph.BoolBits(together[a][b]))
		}
	}
	c.programs, c.current = c.programs+1, nil
}

// leavesOut reports whether a later call launches what an earlier one did, or some of it, but not k.
func leavesOut(k *ir.Kernel, later, earlier []*ir.Kernel) bool {
	return len(later) > 0 && !slices.Contains(later, k) && !slices.ContainsFunc(later, func(other *ir.Kernel) bool { return !slices.Contains(earlier, other) })
}

func (c *census) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d programs compiled %d plans in %d calls. The diagonal counts those that reach a path.\n", c.programs, c.plans, c.calls)
	text.WriteString("Above it are those that reach both, and below it those that reach both in one kernel.\n")
	table := tabwriter.NewWriter(&text, 0, 0, 1, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "\t%s\t\n", strings.Join(pathNames[:], "\t"))
	for a, name := range pathNames {
		fmt.Fprint(table, name, "\t")
		for _, count := range slices.Concat(c.inKernel[a][:a], c.inProgram[a][a:]) {
			fmt.Fprint(table, count, "\t")
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // to a Builder
	return text.String()
}

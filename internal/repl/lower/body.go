package lower

import (
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// body is an SSA function that is being lowered, in either way.
type body struct {
	*compiler
	ssa         *ssa.Function
	from        token.Pos // where it was first mentioned
	beforeDefer bool      // of the instruction that is being lowered
}

// sharesDefers reports whether the function's deferred calls wait for the end of the cell.
func (b *body) sharesDefers() bool {
	return b.Defers != nil && b.ssa.Parent() == nil && strings.HasPrefix(b.ssa.Name(), "init#")
}

func (b *body) protected() bool { return b.ssa.Recover != nil && !b.sharesDefers() }

// at notes the position that is being lowered, if it lies in the user's code.
func (b *body) at(pos token.Pos) {
	if pos.IsValid() && !b.isTwin(b.ssa) {
		b.pos = pos
	}
}

// owner returns the package that declares fn or the function around it, or nil for one that SSA made up.
func owner(fn *ssa.Function) *types.Package {
	for fn.Parent() != nil {
		fn = fn.Parent()
	}
	switch {
	case fn.Object() != nil:
		return fn.Object().Pkg()
	case fn.Pkg != nil:
		return fn.Pkg.Pkg
	}
	return nil
}

func (c *compiler) isTwin(fn *ssa.Function) bool { return owner(fn) != nil && c.host.Owns(owner(fn)) }

// site returns the position at which a panic of the current instruction is reported.
func (b *body) site() token.Position {
	if b.isTwin(b.ssa) {
		return token.Position{}
	}
	return b.host.Fset.Position(b.pos)
}

// located marks an operation that can panic with the current position.
func (b *body) located(op rt.Op) rt.Op { return rt.Locate(b.site(), op, !b.beforeDefer) }

// each calls lower for each instruction of a block, in the order in which they run.
func (b *body) each(instrs []ssa.Instruction, lower func(i int, instr, next ssa.Instruction)) {
	for i, instr := range instrs {
		b.at(instr.Pos())
		if b.beforeDefer = false; b.ssa.Recover != nil || b.ssa.Parent() != nil {
			b.beforeDefer = leadsToDefer(instrs[i+1:])
		}
		lower(i, instr, instrs[min(i+1, len(instrs)-1)])
	}
}

// leadsToDefer reports whether a defer statement comes before any call.
// Ctrl-C waits for such a one, or it would part mu.Lock() from defer mu.Unlock().
func leadsToDefer(instrs []ssa.Instruction) bool {
	for _, instr := range instrs {
		switch instr.(type) {
		case *ssa.Defer:
			return true
		case *ssa.Call:
			return false
		}
	}
	return false
}

// onlyUser reports whether next is the only instruction that uses v.
func onlyUser(v ssa.Value, next ssa.Instruction) bool {
	return slices.Equal(*v.Referrers(), []ssa.Instruction{next})
}

func isNil(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && c.IsNil()
}

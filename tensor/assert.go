package tensor

// Assert returns t such that computing it fails, with an [*Error] of "op: complaint", unless the Bool tensor ok is true everywhere.
// It does not wait for ok, and works in a jitted function. The check goes with the result, so use that in place of t.
func (t *Tensor) Assert(ok *Tensor, op, complaint string) *Tensor {
	x, holds := t.node("Assert"), condition("Assert", ok)
	sameDevice("Assert", x, holds)
	return wrap(require(x, holds, op, complaint))
}

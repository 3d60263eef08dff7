package onnx

import "slices"

// items returns those of an input that is a sequence.
func (a *args) items(i int) []value {
	if !a.value(i).sequence {
		fail("input %d is not a sequence", i)
	}
	return a.in[i].items
}

// position returns input i as one of so many places, of which some may be past the sequence's end. The default is the last.
func (a *args) position(i, beyond int) int {
	length := len(a.items(0))
	at := a.numberOr(i, float64(length+beyond-1)).whole
	if at < -length || at >= length+beyond {
		fail("position %d is out of range for a sequence of %d", at, length)
	}
	if at < 0 {
		return at + length
	}
	return at
}

func sequenceConstruct(n *spec) kernel {
	n.idle("dtype") // of an empty one
	return lone(func(a *args) value { return sequenceOf(a.in...) })
}

func sequenceLength(*spec) kernel {
	return lone(func(a *args) value { return integers([]int{len(a.items(0))}) })
}

func sequenceAt(*spec) kernel {
	return lone(func(a *args) value { return a.items(0)[a.position(1, 0)] })
}

func sequenceInsert(*spec) kernel {
	return lone(func(a *args) value {
		return sequenceOf(slices.Insert(slices.Clip(a.items(0)), a.position(2, 1), a.value(1))...)
	})
}

func sequenceErase(*spec) kernel {
	return lone(func(a *args) value {
		at := a.position(1, 0)
		return sequenceOf(slices.Delete(slices.Clone(a.items(0)), at, at+1)...)
	})
}

func splitToSequence(n *spec) kernel {
	axis, keep := n.int("axis", 0), n.int("keepdims", 1) != 0
	return lone(func(a *args) value {
		x := a.value(0)
		axis := axisOf(axis, x.rank())
		length := x.shape()[axis]
		if a.has(1) && a.value(1).rank() > 0 {
			return sequenceOf(pieces(x, axis, a.ints(1))...)
		}
		each := a.numberOr(1, 1).whole
		if each < 1 || length/each > maxNodes {
			fail("cannot cut %d elements into pieces of %d", length, each)
		}
		return sequenceOf(mapped(span(0, ceilDiv(length, each)), func(i int) value {
			if !keep && !a.has(1) {
				return x.pick(axis, i)
			}
			return x.slice(axis, i*each, (i+1)*each, 1)
		})...)
	})
}

func concatFromSequence(n *spec) kernel {
	n.need("axis")
	axis, stack := n.int("axis", 0), n.flag("new_axis")
	return lone(func(a *args) value {
		if len(a.items(0)) == 0 {
			fail("the sequence is empty")
		}
		return a.joined(axis, mapped(a.items(0), func(v value) value {
			if stack {
				return v.reshape(slices.Insert(v.shape(), axisOf(axis, v.rank()+1), 1))
			}
			return v
		}))
	})
}

func sequenceMap(n *spec) kernel {
	body := n.body("body")
	return func(a *args) []value {
		results := slices.Repeat([]value{sequenceOf()}, len(body.outputs))
		for i := range a.items(0) {
			inputs := mapped(a.in, func(v value) value {
				if v.sequence {
					return v.items[i]
				}
				return v
			})
			for j, v := range a.call(body, inputs...) {
				results[j].items = append(results[j].items, v)
			}
		}
		return results
	}
}

func optional(n *spec) kernel {
	n.idle("type")
	return func(a *args) []value { return append(slices.Clip(a.in), value{}) }
}

func optionalHasElement(*spec) kernel {
	return lone(func(a *args) value { return boolean(a.has(0)) })
}

func optionalGetElement(*spec) kernel { return lone(func(a *args) value { return a.value(0) }) }

package native

import (
	"math/bits"
	"slices"
)

// pins is what the registers hold at both ends of a loop.
type pins struct {
	holders holders
	set     [classes]uint32
	dirty   [len(holders{})]bool
	outer   *pins
}

// enter brings the values that a loop pins into registers, and all others into memory.
func (a *allocator) enter(l *loop) {
	chosen := a.choose(l)
	for _, v := range a.holders {
		if v != 0 && !slices.Contains(chosen, v) {
			a.evict(v)
		}
	}
	for _, v := range chosen {
		a.fetch(v)
	}
	for _, o := range l.outers {
		if s := &a.values[o.reg]; o.written && s.reg != 0 {
			s.dirty = true // as it will be when the loop comes round
		}
	}
	a.pins = &pins{holders: a.holders, outer: a.pins}
	for class := range classes {
		a.pins.set[class] = a.machine.Registers[class] &^ a.free[class]
	}
	for r, v := range a.holders {
		a.pins.dirty[r] = a.values[v].dirty
	}
	for _, o := range l.outers {
		a.advance(o.reg, o.inside)
	}
}

// choose returns the values to pin: those that the loop uses, and if there is still room, those that are in registers now.
func (a *allocator) choose(l *loop) (chosen []Reg) {
	var room, wanted [classes]int
	for _, o := range l.outers {
		wanted[a.values[o.reg].class]++
	}
	for class := range classes {
		if room[class] = bits.OnesCount32(a.machine.Registers[class]) - l.demand[class]; wanted[class] > room[class] {
			room[class]-- // for loading the others
		}
	}
	consider := func(v Reg) {
		if class := a.values[v].class; room[class] > 0 {
			room[class]--
			chosen = append(chosen, v)
		}
	}
	for _, o := range l.outers {
		consider(o.reg)
	}
	bystanders := slices.DeleteFunc(slices.Clone(a.holders[:]), func(v Reg) bool { return v == 0 || a.values[v].next == a.at })
	slices.SortFunc(bystanders, func(x, y Reg) int { return int(a.values[x].next - a.values[y].next) })
	for _, v := range bystanders {
		consider(v)
	}
	return chosen
}

// leave puts everything back where it was at the start of the loop.
func (a *allocator) leave(l *loop) {
	p := a.pins
	for r, v := range a.holders {
		if v != 0 && p.holders[r] != v && !slices.Contains(p.holders[:], v) {
			a.evict(v)
		}
	}
	for r, v := range p.holders {
		if v == 0 || a.holders[r] == v {
			continue
		}
		a.evict(a.holders[r]) // another pinned value, which will be reloaded in its turn
		if from := a.values[v].reg; from != 0 {
			a.move(Reg(r), from, v)
			a.release(v)
			a.hold(v, Reg(r))
		} else {
			a.reload(v, Reg(r))
		}
	}
	for r, v := range p.holders {
		a.values[v].dirty = p.dirty[r]
	}
	a.pins = p.outer
	for _, o := range l.outers {
		a.advance(o.reg, o.after)
		a.retire(o.reg)
	}
}

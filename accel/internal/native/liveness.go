package native

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// never is the position of the next use of a value that has none.
const never = math.MaxInt32

// A liveness says when registers are needed. Positions are those of instructions.
type liveness struct {
	next  [][slots]int32 // for each register of each instruction, when what it then holds is next read
	first []int32        // the same for each register at the start
	last  []int32        // the last position at which each register is needed
	loops map[int]*loop  // by the positions of their begins and ends
}

// A loop is what allocation must know before it enters one.
type loop struct {
	begin  int
	outers []outer      // the most used first
	demand [classes]int // the most registers that it needs beyond those that are live throughout
}

// An outer is a register that a loop uses, and that comes from outside. It counts as read at both ends of the loop.
type outer struct {
	reg           Reg
	weight        int
	written       bool
	inside, after int32 // its next use from the start of the body, and from the end of the loop
}

// sweep drops the instructions whose results nothing reads.
func sweep(insts []Inst, registers int) []Inst {
	read := make([]bool, registers)
	start, dropped := len(insts), false
	for i := len(insts) - 1; i >= 0; i-- {
		in := &insts[i]
		def := in.Regs[Def]
		if dropped = in.Feeds && dropped || def != 0 && !read[def] && in.Role != Copy; dropped {
			continue
		}
		for slot, r := range in.Regs {
			read[r] = read[r] || slot >= A
		}
		start--
		insts[start] = *in
	}
	return insts[start:]
}

// findLoops returns the loops with their outers.
func findLoops(insts []Inst, registers int) map[int]*loop {
	type scope struct {
		*loop
		places map[Reg]int // in outers
	}
	loops, depths := map[int]*loop{}, make([]int, registers) // how many loops enclose the first write
	written := make([]bool, registers)
	var open []scope
	for at := range insts {
		switch in := &insts[at]; in.Role {
		case begin:
			loops[at] = &loop{begin: at}
			open = append(open, scope{loops[at], map[Reg]int{}})
		case end:
			loops[at], open = open[len(open)-1].loop, open[:len(open)-1]
			slices.SortStableFunc(loops[at].outers, func(a, b outer) int { return cmp.Compare(b.weight, a.weight) })
		default:
			for slot, r := range in.Regs {
				if r == 0 {
					continue
				}
				if slot < A && !written[r] {
					written[r], depths[r] = true, len(open)
				}
				for depth := depths[r]; depth < len(open); depth++ {
					l := open[depth]
					place, known := l.places[r]
					if !known {
						place, l.places[r], l.outers = len(l.outers), len(l.outers), append(l.outers, outer{reg: r})
					}
					l.outers[place].weight += Either(slot < A, 2, 1) << (3 * min(len(open)-depth, 12))
					l.outers[place].written = l.outers[place].written || slot < A
				}
			}
		}
	}
	return loops
}

func analyse(insts []Inst, virtuals []virtual) liveness {
	l := liveness{
		next: make([][slots]int32, len(insts)), first: slices.Repeat([]int32{never}, len(virtuals)),
		last: make([]int32, len(virtuals)), loops: findLoops(insts, len(virtuals)),
	}
	var live [classes]int
	set := func(r Reg, next int32) {
		live[virtuals[r].class] += Either(next != never, 1, 0) - Either(l.first[r] != never, 1, 0)
		l.first[r] = next
	}
	// For each open loop: how many are live at its end, and the most at any point since.
	type count struct{ through, most [classes]int }
	counts := []count{{}}
	note := func(now [classes]int) {
		for class, most := range counts[len(counts)-1].most {
			counts[len(counts)-1].most[class] = max(most, now[class])
		}
	}
	for i := len(insts) - 1; i >= 0; i-- {
		in, at := &insts[i], int32(i)
		if in.Role == begin || in.Role == end {
			loop := l.loops[i]
			for j := range loop.outers {
				o := &loop.outers[j]
				*Either(in.Role == end, &o.after, &o.inside), l.last[o.reg] = l.first[o.reg], max(l.last[o.reg], at)
				set(o.reg, at)
			}
			if in.Role == end {
				counts = append(counts, count{live, live})
				continue
			}
			c := counts[len(counts)-1]
			for class := range classes {
				loop.demand[class] = c.most[class] - c.through[class]
			}
			counts = counts[:len(counts)-1]
			note(c.most)
			continue
		}
		for slot, r := range in.Regs {
			if r != 0 {
				l.next[i][slot], l.last[r] = l.first[r], max(l.last[r], at)
				if slot < A {
					set(r, never)
				}
			}
		}
		for _, r := range in.Regs[A:] {
			if r != 0 {
				set(r, at)
			}
		}
		now := live
		now[General] += bits.OnesCount32(in.Clobbers)
		if temp := in.Regs[Temp]; temp != 0 {
			now[virtuals[temp].class]++
			now[virtuals[in.Regs[Def]].class]++
		}
		note(now)
	}
	return l
}

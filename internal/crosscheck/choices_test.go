package crosscheck

import "math/rand/v2"

// A program that is built again for another input should differ only in what follows from the input's shape.
// So each choice takes the same count of random numbers whatever the sizes, and those that pick a size are remembered.

func random(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func pick[E any](p *program, from ...E) E { return from[p.IntN(len(from))] }

func (p *program) oneIn(n int) bool { return p.IntN(n) == 0 }

// A choice is the nth of a layer.
type choice struct {
	layer uint64
	nth   int
}

// remembered returns n the first time that a program is built, and from then on what it returned then.
// n is at least 1, since a layer that takes another course at some size gets back a number that was meant for something else.
func (p *program) remembered(n int) int {
	p.at.nth++
	if _, ok := p.memory[p.at]; !ok {
		p.memory[p.at] = n
	}
	return p.memory[p.at]
}

// size returns a length of up to most: round, next to round, or any.
func (p *program) size(most int) int {
	most = max(most, 1)
	n := most/4 + 1 + p.IntN(most-most/4)
	if unit, off := pick(p, 1, 1, 8, 16, 16, 32, 64), pick(p, 0, 0, 0, 0, 1, -1); n > unit {
		n = n/unit*unit + off
	}
	if p.oneIn(12) {
		n = 1 + p.IntN(9)
	}
	return min(p.remembered(max(n, 1)), most)
}

func (p *program) divisor(n int) int {
	var all []int
	for d := 1; d <= n; d++ {
		if n%d == 0 {
			all = append(all, d)
		}
	}
	d := p.remembered(pick(p, all...))
	for n%d != 0 {
		d--
	}
	return d
}

// offset returns a position from 0 to most, which moves with the program's shift.
func (p *program) offset(most int) int { return (p.IntN(most+1) + p.shift) % (most + 1) }

func (p *program) inputShape() []int {
	if p.oneIn(25) { // so many tiles that a gradient by Winograd's method takes them in turns
		return []int{3 + p.IntN(2), pick(p, 16, 24, 32), 88 + p.IntN(3), 88 + p.IntN(3)}
	}
	switch p.IntN(6) {
	case 0:
		return []int{p.size(pick(p, 4, 100, 1500)), p.size(pick(p, 64, 600))}
	case 1:
		return []int{p.size(pick(p, 2, 40)), p.size(9000)}
	case 2:
		return []int{p.size(6), p.size(400), p.size(128)}
	case 3:
		return []int{p.size(3), p.size(8), p.size(260), p.size(64)}
	case 4:
		return []int{p.size(3), p.size(32), p.size(9), p.size(14), p.size(20)}
	}
	return []int{p.size(6), p.size(96), p.size(36), p.size(36)}
}

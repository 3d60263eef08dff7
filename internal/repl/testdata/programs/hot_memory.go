// Values in loops keep Go's meaning: when they are copied, what they share, and how they panic.
package main

import (
	"fmt"
	"runtime"
	"strconv"
)

func try(fn func()) {
	defer func() {
		r := recover()
		_, isRuntime := r.(runtime.Error)
		fmt.Println(r, isRuntime)
	}()
	fn()
}

type record struct {
	flag  bool
	small int8
	name  string
	_     int
	parts [2]*int
}

func copies() {
	var kept []record
	a, b, c := 1, 2, 3
	for i := range 3 {
		var r record
		fmt.Println(r.small, r.name, r.parts)
		r.small, r.name, r.parts[i%2] = int8(-i), strconv.Itoa(i), &i
		old := r
		r.small, r.flag = r.small-1, true
		r, old = old, r
		kept = append(kept, r, old)
		a, b, c = b, c, a
		runtime.GC()
	}
	kept = append(kept[:1], kept[2:]...)
	copy(kept[1:], kept)
	for i, r := range kept {
		fmt.Println(r.flag, r.small, r.name, r.parts[0] != nil, r == kept[0], a, b, c, i)
	}
}

func tables() {
	byByte, byRune, byPair := map[uint8]string{}, map[rune]struct{}{}, map[[2]int8][]int{}
	byName, byFloat := map[string]float32{}, map[float64]int{}
	for i := range 300 {
		byByte[uint8(i)] += "x"
		byRune[rune(-i)] = struct{}{}
		byPair[[2]int8{int8(i % 20), 1}] = append(byPair[[2]int8{int8(i % 20), 1}], i)
		byName[strconv.Itoa(i%50)] += 0.5
		byFloat[-float64(i%2)]++
		delete(byRune, rune(-i/2))
	}
	fmt.Println(byByte, len(byRune), byPair, byName, byFloat) // compiled code finds the same entries
}

func sizes(n int, huge uint64) {
	s, text, array := make([]int, 2, 3), "abc", new([3]int)
	for range 2 {
		try(func() { _ = make([]int, n, 4) })
		try(func() { _ = make([]int, -n, 4) })
		try(func() { _ = make([]int, huge) })
		try(func() { _ = s[:huge] })
		try(func() { _ = s[huge:] })
		try(func() { _ = s[1:n:3] })
		try(func() { _ = s[-n:2:3] })
		try(func() { _ = text[:n] })
		try(func() { _ = array[:2:n] })
		try(func() { _ = s[huge] })
	}
}

var names [500_000]string

func longest(all [len(names)]string) (most int) {
	for _, name := range all {
		most = max(most, len(name))
	}
	return most
}

func main() {
	names[len(names)-1] = "last"
	fmt.Println(longest(names))
	copies()
	tables()
	sizes(5, 1<<63)
	defer func() { fmt.Println(recover()) }()
	n := 5
	_ = make([]int, n, 4)
}

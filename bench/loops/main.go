// Loops is plain Go of the kinds that people write around tensors. `tinyrepl run` interprets it, beside bench/peers/loops.py.
// For each loop it prints the name, the result and the milliseconds.
package main

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

func main() {
	for _, loop := range []struct {
		name string
		run  func() int
	}{
		{"sieve", sieve}, {"product", product}, {"orbit", orbit}, {"recursion", func() int { return fibonacci(28) }},
		{"closures", closures}, {"iterators", iterators}, {"interfaces", interfaces}, {"deferred", deferred},
		{"counting", counting}, {"runes", runes}, {"format", format}, {"parse", parse},
		{"maze", maze}, {"searchtree", searchTree}, {"sorting", sorting}, {"heap", smallest},
	} {
		start := time.Now()
		result := loop.run()
		fmt.Println(loop.name, result, float64(time.Since(start))/float64(time.Millisecond))
	}
}

func randoms(n, limit int) (list []int) {
	for x := 7; len(list) < n; {
		x = (x*1103515245 + 12345) & (1<<31 - 1)
		list = append(list, x>>8%limit)
	}
	return list
}

func sieve() (primes int) {
	composite := make([]bool, 1_000_000)
	for n := 2; n < len(composite); n++ {
		if !composite[n] {
			primes++
			for multiple := n * n; multiple < len(composite); multiple += n {
				composite[multiple] = true
			}
		}
	}
	return primes
}

func product() int {
	const n = 110
	a := make([][]float64, n)
	for i := range a {
		for j := range n {
			a[i] = append(a[i], float64(i*j%5))
		}
	}
	total := 0.0
	for i := range n {
		for j := range n {
			for k := range n {
				total += a[i][k] * a[k][j]
			}
		}
	}
	return int(total)
}

type vector struct{ x, y float64 }

func (v vector) plus(w vector) vector   { return vector{v.x + w.x, v.y + w.y} }
func (v vector) times(s float64) vector { return vector{v.x * s, v.y * s} }

func orbit() int {
	position, speed := vector{1, 0}, vector{0, 1}
	for range 100_000 {
		r := math.Hypot(position.x, position.y)
		speed = speed.plus(position.times(-0.001 / (r * r * r)))
		position = position.plus(speed.times(0.001))
	}
	return int(position.x * 1000)
}

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func closures() (total int) {
	for i := range 100_000 {
		add := func(n int) { total += n ^ i }
		for n := range 4 {
			add(n)
		}
	}
	return total
}

func iterators() (total int) {
	list := randoms(100_000, 1000)
	for window := range slices.Chunk(list, 20) {
		for range 8 {
			for i, n := range slices.Backward(window) {
				total += i * n
			}
		}
	}
	return total
}

type shape interface{ area() int }

type (
	square    int
	rectangle struct{ width, height int }
)

func (s square) area() int     { return int(s * s) }
func (r *rectangle) area() int { return r.width * r.height }

func interfaces() (total int) {
	var shapes []shape
	for i := range 30_000 {
		shapes = append(shapes, square(i%9), &rectangle{i % 7, 3})
	}
	for range 10 {
		for _, s := range shapes {
			if _, ok := s.(square); ok {
				total++
			}
			total += s.area()
		}
	}
	return total
}

type counter struct {
	sync.Mutex
	n int
}

func (c *counter) add(n int) {
	c.Lock()
	defer c.Unlock()
	c.n += n
}

func deferred() int {
	var c counter
	for i := range 200_000 {
		c.add(i)
	}
	return c.n
}

func counting() int {
	var words []string
	for _, n := range randoms(100_000, 3000) {
		words = append(words, "w"+strconv.Itoa(n))
	}
	counts := map[string]int{}
	for i := range len(words) - 1 {
		counts[words[i]]++
		counts[words[i]+" "+words[i+1]]++
	}
	return len(counts) + slices.Max(slices.Collect(maps.Values(counts)))
}

func runes() int {
	var b strings.Builder
	for _, r := range strings.Repeat("Größe, 42 apples & a pear! ", 25_000) {
		if unicode.IsLetter(r) {
			b.WriteRune(unicode.ToLower(r))
		}
	}
	return strings.Count(b.String(), "a")
}

func format() (length int) {
	for i := range 100_000 {
		length += len(fmt.Sprintf("step %d: loss %.3f", i, 1/float64(i+1)))
	}
	return length
}

func parse() (total int) {
	for _, line := range strings.Split(strings.Repeat("12,7,301,5\n", 60_000), "\n") {
		for _, field := range strings.Split(line, ",") {
			if n, err := strconv.Atoi(field); err == nil {
				total += n
			}
		}
	}
	return total
}

type point struct{ x, y int }

func maze() int {
	const n = 250
	steps, queue := map[point]int{{}: 0}, []point{{}}
	for ; len(queue) > 0; queue = queue[1:] {
		p := queue[0]
		for _, q := range []point{{p.x + 1, p.y}, {p.x - 1, p.y}, {p.x, p.y + 1}, {p.x, p.y - 1}} {
			if _, seen := steps[q]; !seen && 0 <= q.x && q.x < n && 0 <= q.y && q.y < n && (q.x%4 != 2 || q.y%9 == q.x%9) {
				steps[q], queue = steps[p]+1, append(queue, q)
			}
		}
	}
	return len(steps) + steps[point{n - 1, n - 1}]
}

type node struct {
	key         int
	left, right *node
}

func (n *node) insert(key int) *node {
	switch {
	case n == nil:
		return &node{key: key}
	case key < n.key:
		n.left = n.left.insert(key)
	default:
		n.right = n.right.insert(key)
	}
	return n
}

func searchTree() int {
	var root *node
	for _, key := range randoms(40_000, 1<<20) {
		root = root.insert(key)
	}
	return root.left.key
}

func sorting() int {
	var points []point
	for i, n := range randoms(40_000, 1000) {
		points = append(points, point{n, i})
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Or(cmp.Compare(b.x, a.x), cmp.Compare(a.y, b.y)) })
	return points[len(points)/2].y
}

type queue []int

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i] < q[j] }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(x any)        { *q = append(*q, x.(int)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func smallest() (total int) {
	q := new(queue)
	for _, n := range randoms(60_000, 1<<20) {
		if heap.Push(q, n); q.Len() > 100 {
			total += heap.Pop(q).(int)
		}
	}
	return total
}

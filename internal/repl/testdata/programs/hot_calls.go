// Calls in loops: of compiled functions with each kind of signature, and back from them.
package main

import (
	"bytes"
	"cmp"
	"container/heap"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"io"
	"math"
	"math/bits"
	"math/cmplx"
	"runtime"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
)

func try(fn func()) {
	defer func() {
		r := recover()
		_, isRuntime := r.(runtime.Error)
		fmt.Println(r, isRuntime)
	}()
	fn()
}

func signatures() {
	var kept [][]string
	for i := range 3 {
		before, after, found := strings.Cut("key="+strconv.Itoa(i), "=")
		n, err := strconv.ParseInt("12"+before[:i], 10, 8)
		fraction, exponent := math.Frexp(float64(i) + 0.75)
		sin, cos := math.Sincos(float64(i))
		fmt.Println(before, after, found, n, err, fraction, exponent, sin, cos)
		fmt.Println(math.Float32frombits(0x3fc00000+uint32(i)), math.Nextafter32(float32(i), 9), bits.Reverse8(uint8(i)+1), bits.RotateLeft16(uint16(i), -1))
		day := time.Date(2020, time.February, 28+i, 1, 2, 3, 4, time.UTC)
		fmt.Println(day.AddDate(1, 0, 0).Sub(day), cmplx.Sqrt(complex(float64(-i*i), 0)))
		fmt.Println(color.RGBA{uint8(i), 2, 3, 4}.RGBA())
		fmt.Println(color.RGBToYCbCr(uint8(90*i), 20, 30))
		picture := image.NewRGBA(image.Rect(0, 0, 2, 2).Add(image.Pt(i, i)))
		picture.SetRGBA(i, i, color.RGBA{9, 8, 7, uint8(i)})
		fmt.Println(picture.RGBAAt(i, i), image.Image(picture).At(i, i), picture.Bounds().Union(image.Rect(7, 7, 8, 9)))
		for _, w := range []io.Writer{new(bytes.Buffer), io.Discard} {
			fmt.Println(w.Write(make([]byte, i)))
		}
		for _, f := range []func(float64) float64{math.Sqrt, func(x float64) float64 { return -x }} {
			fmt.Println(f(float64(i)))
		}
		fmt.Println(strings.Map(func(r rune) rune { return r + rune(i) }, "abc"), strings.IndexFunc("aB", unicode.IsUpper))
		kept = append(kept, strings.Fields(strings.Repeat("word ", i)))
		runtime.GC()
	}
	fmt.Println(kept)
}

type job struct {
	name string
	cost float64
}

type jobs []job

func (q jobs) Len() int           { return len(q) }
func (q jobs) Less(i, j int) bool { return 1/len(q[i].name) >= 0 && q[i].cost < q[j].cost }
func (q jobs) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *jobs) Push(x any)        { *q = append(*q, x.(job)) }

func (q *jobs) Pop() any {
	defer func() { *q = (*q)[:len(*q)-1] }()
	return (*q)[len(*q)-1]
}

func sorting() {
	q := new(jobs)
	for i := range 40 {
		heap.Push(q, job{strconv.Itoa(i), float64(i * 7 % 11)})
	}
	(*q)[3].cost = -1
	heap.Fix(q, 3)
	fmt.Println(heap.Pop(q), heap.Pop(q), *q)
	sort.Sort(sort.Reverse(q))
	fmt.Println(*q)
	sort.Stable(*q)
	fmt.Println(*q)
	sort.Slice(*q, func(i, j int) bool { // which sorts too
		letters := []byte((*q)[i].name + (*q)[j].name)
		sort.Slice(letters, func(i, j int) bool { return letters[i] < letters[j] })
		return (*q)[i].name < (*q)[j].name
	})
	fmt.Println(*q)
	for range 2 {
		try(func() { heap.Push(q, job{}) })
		try(func() { sort.Sort((*jobs)(nil)) })
		try(func() { sort.Slice(*q, func(i, j int) bool { return (*q)[i+100].cost > 0 }) })
	}
	numbers := []float64{2, math.NaN(), -1, math.Inf(1)}
	slices.SortFunc(numbers, func(a, b float64) int { return cmp.Compare(b, a) })
	fmt.Println(numbers)
}

// stubborn panics and recovers in both methods.
type stubborn struct{ sort.IntSlice }

func (s stubborn) Less(i, j int) (less bool) {
	defer func() { _ = recover() }()
	less = s.IntSlice.Less(i, j)
	panic("less")
}

func (s stubborn) Swap(i, j int) {
	defer func() { fmt.Println(recover()) }()
	s.IntSlice.Swap(i, j)
	panic("swap")
}

// tokens has a compiled interface without methods that is not any.
func tokens() {
	decoder, ready := json.NewDecoder(strings.NewReader(`[1, 2.5, "x", null]`)), make(chan json.Token, 1)
	for {
		token, err := decoder.Token()
		if err != nil {
			return
		}
		number, isNumber := token.(float64)
		fmt.Println(token, number, isNumber, token == "x", token == json.Delim('['))
		if isNumber {
			ready <- token
		}
		select {
		case got, open := <-ready:
			fmt.Println(got, open)
		default:
		}
	}
}

type link struct {
	next  atomic.Pointer[link]
	value int
}

func (l *link) length() int {
	if l == nil {
		return 0
	}
	return 1 + l.next.Load().length()
}

func main() {
	signatures()
	sorting()
	sort.Sort(stubborn{[]int{3, 2, 1}})
	tokens()
	var head atomic.Pointer[link]
	for i := range 100_000 {
		l := &link{value: i}
		l.next.Store(head.Swap(l))
	}
	fmt.Println(head.Load().length(), head.CompareAndSwap(nil, nil))
}

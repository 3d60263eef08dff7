package tensor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Rearrange splits, permutes and merges axes by a pattern in the manner of einops: "b (h d) n -> b h n d".
// Brackets group axes into one, "1" and "()" are axes of size 1, and "..." stands for any others.
// sizes, which may be nil, holds those of the named axes that cannot be worked out.
func (t *Tensor) Rearrange(pattern string, sizes map[string]int) *Tensor {
	x := t.node("Rearrange")
	r := rearrangement{pattern, x.Shape}
	left, right, ok := strings.Cut(pattern, "->")
	if !ok {
		panic(r.fail("it has no \"->\""))
	}
	spare := len(x.Shape) - len(r.parse(left, 0))
	from, to := r.parse(left, spare), r.parse(right, spare)
	if len(from) != len(x.Shape) {
		panic(r.fail("it has %d axes on the left", len(from)))
	}
	names, split := slices.Concat(from...), r.split(from, sizes)
	for name := range sizes {
		if !slices.Contains(names, name) {
			panic(r.fail("it has no axis %s", name))
		}
	}
	var order []int
	merged := ones(len(to))
	for i, group := range to {
		for _, name := range group {
			axis := slices.Index(names, name)
			if axis < 0 || slices.Contains(order, axis) {
				panic(r.fail("%s is not once on each side", name))
			}
			order, merged[i] = append(order, axis), merged[i]*split[axis]
		}
	}
	if len(order) != len(names) {
		panic(r.fail("some axis is not once on each side"))
	}
	return wrap(x.Reshape(split).Permute(order).Reshape(merged))
}

type rearrangement struct {
	pattern string
	shape   []int
}

func (r rearrangement) fail(format string, args ...any) *Error {
	return graph.Errorf("Rearrange", "%q does not fit shape %s: %s", r.pattern, graph.Tuple(r.shape), fmt.Sprintf(format, args...))
}

// parse returns the names in each axis of one side of the pattern, where an ellipsis stands for spare of them.
func (r rearrangement) parse(side string, spare int) (axes [][]string) {
	open := false
	add := func(names ...string) {
		if !open {
			axes = append(axes, nil)
		}
		axes[len(axes)-1] = append(axes[len(axes)-1], names...)
	}
	for _, word := range strings.Fields(strings.NewReplacer("(", " ( ", ")", " ) ").Replace(side)) {
		switch {
		case word == "1":
			add()
		case word == "(" && !open:
			add()
			open = true
		case word == ")" && open:
			open = false
		case word == "...":
			for i := range spare {
				add(word + strconv.Itoa(i))
			}
		case unicode.IsLetter([]rune(word)[0]) && !strings.ContainsAny(word, ",>."):
			add(word)
		default:
			panic(r.fail("%q is out of place", word))
		}
	}
	if open {
		panic(r.fail("a bracket is not closed"))
	}
	return axes
}

// split returns the size of each name in the axes.
func (r rearrangement) split(axes [][]string, sizes map[string]int) (split []int) {
	for axis, group := range axes {
		want := make([]int, len(group))
		for i, name := range group {
			size, known := sizes[name]
			switch {
			case known && size >= 0:
				want[i] = size
			case known || slices.Contains(want, -1):
				panic(r.fail("%s needs a size of 0 or more", name))
			default:
				want[i] = -1
			}
		}
		split = append(split, fitShape("Rearrange", r.shape[axis:axis+1], want)...)
	}
	return split
}

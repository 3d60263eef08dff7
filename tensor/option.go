package tensor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// An Option sets something that most callers of an op leave out. Each op lists those that it takes.
type Option struct {
	name string
	set  func(*settings)
}

type settings struct {
	kernel, stride, padding, dilation, outputPadding []int

	groups               int
	ceil, excludePadding bool

	upper, unitTriangular, adjoint bool
	frames                         frameSettings
	ctc                            ctcSettings

	padMode padMode
	fill    any

	interpolation string
	right         bool
	minLength     int

	alignCorners, antialias               bool
	descending, excludeSelf, fullMatrices bool
	reverse, pure                         bool

	causal  bool
	mask    *Tensor
	scale   *float64
	dropout float64
	length  any

	reduction         reduction
	weight, posWeight *Tensor
	ignoreIndex       int
	labelSmoothing    float64
}

// configure applies the options of a call to op, which takes those that are named.
func configure(op string, opts []Option, takes ...string) *settings {
	s := &settings{groups: 1, ignoreIndex: -100}
	for _, o := range opts {
		if !slices.Contains(takes, o.name) {
			panic(graph.Errorf(op, "%s does not apply; the options are %s", cmp.Or(o.name, "an empty option"), strings.Join(takes, ", ")))
		}
		o.set(s)
	}
	return s
}

func sizesOption(name string, n []int, field func(*settings) *[]int) Option {
	if len(n) == 0 {
		panic(graph.Errorf(name, "needs one size, or one for each axis"))
	}
	n = slices.Clone(n)
	return Option{name, func(s *settings) { *field(s) = n }}
}

// Stride sets the step between windows: one for all axes, or one for each.
func Stride(n ...int) Option {
	return sizesOption("Stride", n, func(s *settings) *[]int { return &s.stride })
}

// Padding sets how much is added at both ends: one amount for all axes, or one for each. Two for
// each are the amounts before and after it, first axis first.
func Padding(n ...int) Option {
	return sizesOption("Padding", n, func(s *settings) *[]int { return &s.padding })
}

// Dilation sets the step between the elements of a window: one for all axes, or one for each.
func Dilation(n ...int) Option {
	return sizesOption("Dilation", n, func(s *settings) *[]int { return &s.dilation })
}

// Kernel sets the size of a pooling window along each axis, in place of the op's one size.
func Kernel(n ...int) Option {
	return sizesOption("Kernel", n, func(s *settings) *[]int { return &s.kernel })
}

// OutputPadding lengthens the result of a transposed convolution at the end of each axis.
func OutputPadding(n ...int) Option {
	return sizesOption("OutputPadding", n, func(s *settings) *[]int { return &s.outputPadding })
}

// Groups splits the channels of a convolution into n groups that do not mix.
func Groups(n int) Option { return Option{"Groups", func(s *settings) { s.groups = n }} }

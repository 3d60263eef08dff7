package compiler_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/graph/reference"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// samples returns values of a type: its edges, and count random ones of all magnitudes.
func samples(d graph.DType, count int) []uint64 {
	r := rand.New(rand.NewPCG(1, 2))
	bits := []uint64{d.Lowest(), d.Highest(), 1}
	for _, x := range []float64{0, 0.5, 1, 1.5, 2, 2.5, 3, 10, 31, 32, 64, 88.5, 104, 465, 709.5, 65520, 0x1p31, 0x1p63, 1e22, math.NaN()} {
		bits = append(bits, d.FromFloat(x), d.FromFloat(-x))
	}
	for range count / 2 {
		bits = append(bits, d.FromFloat(r.NormFloat64()*math.Ldexp(1, r.IntN(12)-6)))
		if d != graph.Bool {
			bits = append(bits, r.Uint64()>>(64-8*d.Size()))
		}
	}
	return bits
}

// checkElementwise compares nodes with the reference: exactly, or for approximated functions within some units in the last place.
func checkElementwise(t *testing.T, values reference.Values, nodes []*graph.Node) {
	operands := make([][]*graph.Node, len(nodes))
	for i, n := range nodes {
		values.Of(n)
		operands[i] = n.Src
	}
	for i, got := range compute(t, nodes...) {
		n, d := nodes[i], nodes[i].DType
		for j, want := range values[n] {
			var inputs []float64
			for _, operand := range operands[i] {
				inputs = append(inputs, operand.DType.Float(values[operand][j]))
			}
			tolerance := 0.0
			if graph.Exp <= n.Op && n.Op <= graph.Erf || n.Op == graph.Pow {
				tolerance = places(n.Op, d, inputs) * math.Abs(d.Float(want|1)-d.Float(want&^1))
			}
			if (n.Op == graph.Sin || n.Op == graph.Cos) && math.Abs(inputs[0]) > 1 {
				tolerance += 2e-15 // math.Sin is itself no better near a zero
				if n.Device == "single" && math.Abs(inputs[0]) > 0x1p17 {
					tolerance += 1e-6 // a huge angle is reduced in float32 alone
				}
			}
			if !agree(d, got[j], want, tolerance) {
				t.Errorf("%v of %v %v is %v %v, not %v", n.Op, operands[i][0].DType, inputs, d, d.Float(got[j]), d.Float(want))
				break
			}
		}
	}
}

func places(op graph.Op, d graph.DType, inputs []float64) float64 {
	switch {
	case d.IsSmallFloat():
		return 1
	case op == graph.Pow && d == graph.Float64:
		return 4 + 2*min(math.Abs(inputs[1])+math.Abs(math.Log(math.Abs(inputs[0]))), 1e6) // math.Pow itself is no better
	}
	return 4
}

func TestElementwiseOpsAtEdges(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		device := device.Default()
		for d := graph.Bool; d <= graph.Float64; d++ {
			values, many, few := reference.Values{}, samples(d, 3000), samples(d, 20)
			x := reference.Data(d, []int{len(many)}, device, many)
			var nodes []*graph.Node
			for to := graph.Bool; to <= graph.Float64; to++ {
				if to != d {
					nodes = append(nodes, x.Cast(to))
				}
			}
			pairs := []int{len(few), len(few)}
			a := reference.Data(d, pairs[:1], device, few).Expand(pairs)
			for op := graph.Neg; op < graph.Where; op++ {
				ofFloats := graph.Sqrt <= op && op <= graph.Erf || op == graph.Pow
				switch {
				case ofFloats && (!d.IsFloat() || d < graph.Float16), d.IsFloat() && graph.And <= op && op <= graph.Shr:
				case op < graph.Add:
					nodes = append(nodes, x.Unary(op))
				default:
					nodes = append(nodes, a.Binary(op, a.Permute([]int{1, 0})))
				}
			}
			checkElementwise(t, values, nodes)
		}
	})
}

func TestExpKeepsTheLeastSubnormal(t *testing.T) {
	for d, edge := range map[graph.DType]float64{graph.Float32: -103.9, graph.Float64: -745.1} {
		x := []uint64{d.FromFloat(edge), d.FromFloat(edge - 0.1), d.FromFloat(edge - 1), d.FromFloat(math.Inf(-1))}
		got := compute(t, reference.Data(d, []int{len(x)}, "cpu", x).Unary(graph.Exp))[0]
		if want := []uint64{1, 0, 0, 0}; !slices.Equal(got, want) {
			t.Errorf("from %v down, %v has the bits %v, not %v", edge, d, got, want)
		}
	}
}

func TestPowIsExactWhereItCanBe(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		var bases, exponents, powers []uint64
		for base := 2.0; base < 100; base++ {
			for exponent, power := 1.0, base; power < 1<<53; exponent, power = exponent+1, power*base {
				bases, exponents = append(bases, math.Float64bits(base)), append(exponents, math.Float64bits(exponent))
				powers = append(powers, math.Float64bits(power))
			}
		}
		data := func(bits []uint64) *graph.Node {
			return reference.Data(graph.Float64, []int{len(bits)}, device.Default(), bits)
		}
		for i, got := range compute(t, data(bases).Binary(graph.Pow, data(exponents)))[0] {
			if got != powers[i] {
				t.Errorf("%v^%v is %v", math.Float64frombits(bases[i]), math.Float64frombits(exponents[i]), math.Float64frombits(got))
			}
		}
	})
}

func TestDeviceWithoutFloat64(t *testing.T) {
	many, few := samples(graph.Float32, 3000), samples(graph.Float32, 60)
	x := reference.Data(graph.Float32, []int{len(many)}, "single", many)
	a := reference.Data(graph.Float32, []int{len(few)}, "single", few).Expand([]int{len(few), len(few)})
	b := a.Permute([]int{1, 0})
	nodes := []*graph.Node{x.Unary(graph.Sin), x.Unary(graph.Cos), a.Binary(graph.Pow, b), a.Binary(graph.Rem, b)}
	if strings.Contains(plan.Describe(append(nodes, x.Scan(graph.Add, 0))...), " f64") {
		t.Error("a kernel uses float64")
	}
	checkElementwise(t, reference.Values{}, nodes)
	if err := tensor.Try(func() { handle.Realize(x.Cast(graph.Float64)) }); err == nil || !strings.Contains(err.Error(), "single has no float64") {
		t.Errorf("the error is %v", err)
	}
}

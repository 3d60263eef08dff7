package tensor

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

// A row of the op table is one call, in PyTorch and in Go, and the cases on which the two must agree:
// in the type, shape and values of each result and of its gradients, or else in failing.
//
// After changing a row, record PyTorch's answers again:
//
//	go test ./tensor -run 'TestOps$|InPyTorch' -record python3
type row struct {
	torch string // an expression in the inputs a, b, c, d and e; testdata/record.py has the other names
	fn    any    // a function of as many tensors, which returns tensors or a slice of them
	cases string
}

// T keeps the rows short.
type T = *Tensor

// Cases are separated by ";", and the inputs of a case by spaces. An input is a shape, such as 2x3, or
// "-" for a scalar, followed by any of these, each after a colon:
//
//	a key of dtypeNames  the type, if it is not float32
//	pos, unit            values above 0, or between 0 and 1; else they are from -3 to 3, or -9 to 9
//	ties                 few distinct values
//	odd                  the oddities in turn, and then ordinary values
//	nan                  some NaN and infinities among ordinary values
//	LOW..HIGH            whole numbers in this range, inclusive
//	perm                 each row is in 0..n-1, and repeats nothing
//	=1,2,3               these values
//	view                 a transposed and flipped view
//	const                no gradient is wanted
//
// Every other float gets its gradient checked, and its second gradient too if the first input is a float64.
var dtypeNames = map[string]graph.DType{
	"bool": graph.Bool, "u8": graph.Uint8, "i8": graph.Int8, "u16": graph.Uint16, "i16": graph.Int16,
	"u32": graph.Uint32, "i32": graph.Int32, "u64": graph.Uint64, "i64": graph.Int64,
	"e4m3": graph.Float8E4M3, "e5m2": graph.Float8E5M2, "f16": graph.Float16, "bf16": graph.BFloat16, "f64": graph.Float64,
}

var oddities = []float64{
	math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 1, -1, 0.5, -0.5, 1.5, 2.5, 3, -3, 6, 30, -30, 100, -100, 1e-6,
}

// An array is a tensor as PyTorch is sent it, and as it answers.
type array struct {
	DType string
	Shape []int
	Data  []byte
	Grad  bool `json:",omitempty"`
	view  bool
}

func (a array) dtype() graph.DType {
	for _, d := range dtypeNames {
		if d.String() == a.DType {
			return d
		}
	}
	return graph.Float32
}

func (a array) at(i int) float64 { return a.dtype().Float(a.dtype().Get(a.Data, i)) }

// parseInput makes up the values of an input.
func parseInput(spec string, random *rand.PCG) array {
	words := strings.Split(spec, ":")
	a, dtype, kind := array{Grad: true}, graph.Float32, ""
	if words[0] != "-" {
		for size := range strings.SplitSeq(words[0], "x") {
			a.Shape = append(a.Shape, int(mustParse(size)))
		}
	}
	for _, word := range words[1:] {
		switch d, isType := dtypeNames[word]; {
		case isType:
			dtype = d
		case word == "view":
			a.view = true
		case word == "const":
			a.Grad = false
		default:
			kind = word
		}
	}
	a.DType, a.Grad = dtype.String(), a.Grad && dtype.IsFloat()
	a.Data = make([]byte, graph.Count(a.Shape)*dtype.Size())
	for i := range graph.Count(a.Shape) {
		dtype.Put(a.Data, i, dtype.FromFloat(makeUp(kind, dtype, a.Shape, i, random)))
	}
	return a
}

func makeUp(kind string, dtype graph.DType, shape []int, i int, random *rand.PCG) float64 {
	between := func(low, high float64) float64 { return low + float64(random.Uint64()%uint64(high-low+1)) }
	unit := 64.0 // so that the small floats hold the values exactly
	if dtype == graph.Float64 {
		unit = 64.1 // so that a float32 does not
	}
	low, high, isRange := strings.Cut(kind, "..")
	switch {
	case isRange:
		return between(mustParse(low), mustParse(high))
	case strings.HasPrefix(kind, "="):
		return mustParse(strings.Split(kind[1:], ",")[i])
	case kind == "perm":
		n := shape[len(shape)-1]
		return float64((n - 1 - i%n + i/n) % n)
	case kind == "ties", dtype == graph.Bool:
		return between(0, 1) * between(1, 2)
	case kind == "odd" && i < len(oddities):
		return oddities[i]
	case kind == "nan" && i%8 == 2:
		return oddities[i/8%3]
	case kind == "pos" && dtype.IsInt():
		return between(1, 9)
	case kind == "pos":
		return between(8, 192) / unit
	case kind == "unit":
		return between(2, 62) / unit
	case kind != "" && kind != "odd" && kind != "nan":
		panic("unknown kind of input: " + kind)
	case dtype.IsInt():
		return between(-9, 9)
	}
	return between(-192, 192) / unit
}

func mustParse(number string) float64 {
	x, err := strconv.ParseFloat(number, 64)
	if err != nil {
		panic(err)
	}
	return x
}

// tensor returns a on the default device.
func (a array) tensor() *Tensor {
	dtype, shape, data := a.dtype(), a.Shape, a.Data
	backward := graph.Axes(len(shape))
	if slices.Reverse(backward); a.view {
		shape, data = slices.Clone(shape), make([]byte, len(data))
		slices.Reverse(shape)
		count, from, to := graph.Count(shape), graph.Strides(a.Shape), graph.Strides(shape)
		for i := range count {
			j := 0
			for axis, size := range a.Shape {
				j += i / from[axis] % size * to[backward[axis]]
			}
			dtype.Put(data, count-1-j, dtype.Get(a.Data, i))
		}
	}
	t := wrap(fromBytes(dtype, shape, device.Default(), data)).SetRequiresGrad(a.Grad)
	if a.view {
		return t.Permute(backward...).Flip()
	}
	return t
}

// A question is one case of a row.
type question struct {
	Torch  string
	Inputs []array
	Order  int     // of the highest gradient
	Plants []plant `json:",omitempty"`
	name   string
	fn     any
}

func (r row) questions() (qs []question) {
	for c := range strings.SplitSeq(r.cases, ";") {
		q := question{Torch: r.torch, name: r.torch + " of " + strings.TrimSpace(c), fn: r.fn}
		random := rand.NewPCG(1, uint64(len(strings.TrimSpace(c))))
		for _, spec := range strings.Fields(c) {
			a := parseInput(spec, random)
			if q.Inputs = append(q.Inputs, a); a.Grad {
				q.Order = 1
			}
		}
		if q.Order == 1 && q.Inputs[0].dtype() == graph.Float64 {
			q.Order = 2
		}
		qs = append(qs, q)
	}
	return qs
}

// key identifies everything about q that its answer depends on.
func (q question) key() string {
	h := fnv.New32a()
	_, _ = fmt.Fprint(h, q.Inputs, q.Order)
	for _, p := range q.Plants {
		_, _ = fmt.Fprint(h, p)
	}
	return fmt.Sprintf("%s #%08x", q.name, h.Sum32())
}

// evaluate returns the results of the Go side, their gradients, and so on up to the given order.
func (q question) evaluate(order int) [][]*Tensor {
	results, wanted := q.call()
	orders := [][]*Tensor{results}
	for i := range order {
		orders = append(orders, gradients(orders[i], wanted, nil))
	}
	return orders
}

// call returns the results of the Go side, and the inputs whose gradients are wanted.
func (q question) call() (results, wanted []*Tensor) {
	var args []reflect.Value
	for i, a := range q.Inputs {
		t := anyhowSharded(a.tensor(), i)
		if args = append(args, reflect.ValueOf(t)); a.Grad {
			wanted = append(wanted, t)
		}
	}
	for _, v := range reflect.ValueOf(q.fn).Call(args) {
		if ts, ok := v.Interface().([]*Tensor); ok {
			results = append(results, ts...)
		} else {
			results = append(results, v.Interface().(*Tensor))
		}
	}
	return results, wanted
}

// gradients differentiates a weighted sum of the outputs, as the recorder's function of this name does.
// If change is not nil, it alters the weights of the first output.
func gradients(outputs, wanted []*Tensor, change func(weights []float64)) []*Tensor {
	widest := Float64
	if !devices.HasFloat64() {
		widest = Float32
	}
	loss := NewAs(widest, 0)
	for k, y := range outputs { // each has weights of its own, or errors of opposite sign would cancel
		if y.RequiresGrad() {
			weights := make([]float64, y.Size())
			for i := range weights {
				weights[i] = (float64((i*5+k)%7) - 2.5) / 2
			}
			if change != nil && k == 0 && len(weights) > 0 {
				change(weights)
			}
			loss = loss.Add(y.Mul(NewAs(y.DType(), weights).Reshape(y.Shape()...)).Sum().Cast(widest))
		}
	}
	return Gradient(loss, wanted...)
}

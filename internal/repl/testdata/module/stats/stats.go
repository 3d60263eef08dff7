// Package stats summarises tensors.
package stats

import (
	_ "embed"
	"fmt"
	"reflect"
	"unsafe"

	"example.com/mine/stats/internal/count"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
	"gonum.org/v1/gonum/floats"
)

//go:embed unit.txt
var Unit string

var summaryType = reflect.TypeOf(Summary{})

func init() { fmt.Println("stats is ready after", count.Next()) }

// A Summary describes some numbers.
type Summary struct {
	Sum  float64 // of them all
	norm float64
}

func (s Summary) String() string { return fmt.Sprint(s.Sum, " ", s.norm, Unit) }

// Of summarises a tensor.
func Of(x *tensor.Tensor) Summary {
	values := make([]float64, x.Dim(0))
	for i := range values {
		values[i] = x.Index(i).Item() / 3
	}
	return Summary{floats.Sum(values), floats.Norm(values, 2)}
}

// A Net is a model.
type Net struct{ layer *nn.Linear }

func NewNet() *Net { return &Net{nn.NewLinear(3, 1)} }

func (n *Net) Forward(x *tensor.Tensor) *tensor.Tensor { return n.layer.Forward(x) }

// Apply maps a slice.
func Apply[A, B any](list []A, fn func(A) B) (mapped []B) {
	for _, a := range list {
		count.Next()
		mapped = append(mapped, fn(a))
	}
	return mapped
}

func Bytes(x []uint16) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(&x[0])), 2*len(x)) }

func Next() int { return count.Next() }

func TypeName() string { return summaryType.Name() }

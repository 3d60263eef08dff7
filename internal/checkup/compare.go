package checkup

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A result is the elements of a tensor, and the last op that made them.
type result struct {
	op    graph.Op
	dtype graph.DType
	bits  []uint64
}

func (r result) element(i int) any {
	switch {
	case r.dtype.IsFloat():
		return r.dtype.Float(r.bits[i])
	case r.dtype.IsSigned():
		return r.dtype.Int(r.bits[i])
	}
	return r.bits[i]
}

func (c check) results(device string) (results []result, _ error) {
	var reading error
	err := on(device, func() {
		computed := c.compute()
		for _, t := range computed {
			n := (*handle.Var)(t).Peek()
			results = append(results, result{n.Op, n.DType, make([]uint64, n.Size())})
		}
		tensor.Realize(computed...)
		for i, r := range results {
			reading = cmp.Or(reading, handle.Read("check", (*handle.Var)(computed[i]).Load(), func(data []byte) error {
				for j := range r.bits {
					r.bits[j] = r.dtype.Get(data, j)
				}
				return nil
			}))
		}
	})
	return results, cmp.Or(err, reading)
}

// suits reports whether a device has the types of a check.
func (c check) suits(name string) bool { return !c.hasFloat64 || !device.TargetOf(name).NoFloat64 }

// slack returns what a result may lose besides on a device that cuts its factors to TF32's ten bits.
func (c check) slack(name string, want result) (slack float64) {
	if !c.hasProducts || !slices.ContainsFunc(device.TargetOf(name).MatrixUnits, func(u *ir.MatrixUnit) bool { return u.Input == ir.TF32 }) {
		return 0
	}
	for _, bits := range want.bits {
		if y := want.dtype.Float(bits); !math.IsInf(y, 0) && !math.IsNaN(y) {
			slack = max(slack, math.Abs(y)*0x1p-8)
		}
	}
	return slack
}

// compare says where a device first differs from the CPU.
func (c check) compare(device string) error {
	wanted, err := c.results("cpu")
	if err != nil {
		return err
	}
	results, err := c.results(device)
	if err != nil {
		return err
	}
	for i, want := range wanted {
		got, d, slack := results[i], want.dtype, c.slack(device, want)
		for j, bits := range want.bits {
			x, y := d.Float(got.bits[j]), d.Float(bits)
			near := math.IsNaN(x) && math.IsNaN(y) || !math.IsInf(y, 0) && math.Abs(x-y) <= c.tolerance*max(1, math.Abs(y))+slack
			if got.bits[j] != bits && (!d.IsFloat() || !near) {
				return fmt.Errorf("element %d of result %d (%v to %v) is %v, and %v on the CPU", j, i, want.op, d, got.element(j), want.element(j))
			}
		}
	}
	return nil
}

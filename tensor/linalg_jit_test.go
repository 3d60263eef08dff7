package tensor_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type unaryFunc = func(*tensor.Tensor) *tensor.Tensor

// gram returns well conditioned symmetric matrices.
func gram(x *tensor.Tensor) *tensor.Tensor {
	return x.MatMul(x.Transpose(-1, -2)).Add(tensor.Eye(x.Dim(-1)).Mul(4).To(x.Device()))
}

// hostFuncs take a batch of square matrices.
var hostFuncs = map[string]unaryFunc{
	"Cholesky": func(x *tensor.Tensor) *tensor.Tensor { return gram(x).Cholesky() },
	"Solve":    func(x *tensor.Tensor) *tensor.Tensor { return gram(x).Solve(x) },
	"LogDet":   func(x *tensor.Tensor) *tensor.Tensor { return x.Add(gram(x).LogDet().Reshape(-1, 1, 1)) },
	"Eigh": func(x *tensor.Tensor) *tensor.Tensor {
		_, v := x.Eigh()
		return v.Square()
	},
	"QR": func(x *tensor.Tensor) *tensor.Tensor {
		q, _ := x.QR()
		return q
	},
	"SVD": func(x *tensor.Tensor) *tensor.Tensor {
		u, _, vh := x.SVD()
		return u.MatMul(vh)
	},
	"RFFT": func(x *tensor.Tensor) *tensor.Tensor {
		re, im := x.RFFT(-1)
		return im.IRFFT(re, -1, x.Dim(-1))
	},
	"CTCLoss": func(x *tensor.Tensor) *tensor.Tensor {
		ones := tensor.Ones(x.Dim(1)).Cast(tensor.Int64).To(x.Device())
		return x.Add(x.LogSoftmax(-1).CTCLoss(ones.Unsqueeze(1), ones.Mul(x.Dim(0)), ones))
	},
}

// withSlope returns fn beside the gradient of a function of it.
func withSlope(fn unaryFunc) unaryFunc {
	return func(x *tensor.Tensor) *tensor.Tensor {
		x = x.Detach().SetRequiresGrad(true)
		y := fn(x)
		return tensor.Stack(0, y, tensor.Gradient(y.Sin().Sum(), x)[0]).Detach()
	}
}

func needClose(t *testing.T, what string, got, want *tensor.Tensor) {
	t.Helper()
	if gap := got.Sub(want).Abs().Max().Item(); !(gap < 1e-8) {
		t.Errorf("%s: off by %v", what, gap)
	}
}

// From the third size on, a plan is open.
func TestHostOpsAreJittedAtManySizes(t *testing.T) {
	tensor.Seed(1)
	for name, fn := range hostFuncs {
		plain := withSlope(fn)
		checked, frozen := jit.New(plain), jit.New(plain, jit.Frozen())
		for _, size := range [][2]int{{2, 3}, {2, 3}, {3, 5}, {4, 6}, {5, 7}, {2, 3}} {
			x := tensor.Randn(size[0], size[1], size[1]).Cast(tensor.Float64).Realize()
			want := plain(x).Realize()
			needClose(t, fmt.Sprint(name, size), checked(x), want)
			needClose(t, fmt.Sprint("frozen ", name, size), frozen(x), want)
			if name != "CTCLoss" { // whose batch is another axis
				needClose(t, fmt.Sprint("the last of ", name, size), want.Index(tensor.Ellipsis(), -1, tensor.Slice(nil, nil, nil), tensor.Slice(nil, nil, nil)), plain(x.Index(-1).Unsqueeze(0)).Squeeze(1))
			}
		}
	}
}

func TestHostOpsInScan(t *testing.T) {
	tensor.Seed(2)
	xs := tensor.Randn(3, 2, 3, 3).Cast(tensor.Float64).Realize()
	for name, fn := range hostFuncs {
		scanned := func(xs *tensor.Tensor) *tensor.Tensor {
			_, stacked := tensor.Scan(func(states, elements []*tensor.Tensor) (next, outputs []*tensor.Tensor) {
				y := fn(states[0].Add(elements[0]))
				return []*tensor.Tensor{y}, []*tensor.Tensor{y}
			}, []*tensor.Tensor{xs.Index(0)}, []*tensor.Tensor{xs})
			return stacked[0]
		}
		writtenOut := func(xs *tensor.Tensor) *tensor.Tensor {
			ys := []*tensor.Tensor{xs.Index(0)}
			for i := range xs.Dim(0) {
				ys = append(ys, fn(ys[i].Add(xs.Index(i))))
			}
			return tensor.Stack(0, ys[1:]...)
		}
		needClose(t, name, withSlope(scanned)(xs), withSlope(writtenOut)(xs))
	}
}

func TestABadMatrixIsAnErrorThatChangesNothing(t *testing.T) {
	good, bad := tensor.Stack(0, tensor.Eye(2), tensor.Eye(2)).Realize(), tensor.Stack(0, tensor.Eye(2), tensor.New([][]float32{{1, 2}, {2, 4}}).Mul(tensor.New([]float32{1, 0}))).Realize()
	for want, fn := range map[string]unaryFunc{
		"Cholesky: at [1] of the batch, the matrix is not positive definite: its leading minor of order 2": (*tensor.Tensor).Cholesky,
		"Inverse: at [1] of the batch, the matrix is singular":                                             (*tensor.Tensor).Inverse,
		"Solve: at [1] of the batch, the matrix is singular":                                               func(a *tensor.Tensor) *tensor.Tensor { return a.Solve(a) },
		"SolveTriangular: at [1] of the batch, the matrix is singular":                                     func(a *tensor.Tensor) *tensor.Tensor { return a.SolveTriangular(a) },
	} {
		count, total := tensor.Zeros(2000).Realize(), tensor.Zeros().Realize()
		step := func(a *tensor.Tensor) {
			count.Assign(count.Add(1))
			total.Assign(total.Add(fn(a).Sum()))
		}
		for i, call := range []func(*tensor.Tensor){jit.New(step), jit.New(step, jit.Frozen())} {
			for range 3 {
				if err := tensor.Try(func() { call(bad) }); err == nil || !strings.HasPrefix(err.Error(), want) {
					t.Fatalf("got %v, want %s", err, want)
				}
				call(good)
			}
			if calls := float64(3 * (i + 1)); count.Mean().Item() != calls || total.Item() != 4*calls {
				t.Errorf("%s: after %v good calls the count is %v and the total %v", want, calls, count.Mean(), total)
			}
		}
		if err := tensor.Try(func() { fn(bad).Realize() }); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHostOpsNameTheirMistakes(t *testing.T) {
	logs, one := tensor.Zeros(4, 1, 3).SetRequiresGrad(true), tensor.New([]int64{1})
	for want, fn := range map[string]func() *tensor.Tensor{
		"CTCLoss: label 3 is out of range for 3 classes": func() *tensor.Tensor { return logs.CTCLoss(one.Mul(3), one, one) },
		"CTCLoss: label 1 is the blank":                  func() *tensor.Tensor { return logs.CTCLoss(one, one, one, tensor.Blank(1)) },
		"CTCLoss: an input length of -1":                 func() *tensor.Tensor { return logs.CTCLoss(one, one.Neg(), one) },
		"Backward: CTCLoss has no second gradient": func() *tensor.Tensor {
			return tensor.Gradient(tensor.Gradient(logs.CTCLoss(one, one, one), logs)[0].Square().Sum(), logs)[0]
		},
		"Eigh: the matrix holds NaN": func() *tensor.Tensor {
			values, _ := tensor.Ones(2, 2).Mul(math.NaN()).Eigh()
			return values
		},
		"Solve: a right side of shape (3,) does not fit matrices of shape (2, 2)": func() *tensor.Tensor { return tensor.Eye(2).Solve(tensor.Ones(3)) },
	} {
		if err := tensor.Try(func() { fn().Realize() }); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestHostOpsUnderTransforms(t *testing.T) {
	tensor.Seed(3)
	xs, v := tensor.Randn(3, 2, 4, 4).Cast(tensor.Float64).Realize(), tensor.Randn(2, 4, 4).Cast(tensor.Float64).Realize()
	for name, fn := range hostFuncs {
		x, sloped := xs.Index(1), withSlope(fn)
		want := sloped(x)
		needClose(t, "Vmap of "+name, tensor.Vmap(func(xs ...*tensor.Tensor) *tensor.Tensor { return sloped(xs[0]) }, xs).Index(1), want)
		needClose(t, "Checkpoint of "+name, withSlope(func(x *tensor.Tensor) *tensor.Tensor { return tensor.Checkpoint(fn, x) })(x), want)
		needClose(t, "shards of "+name, sloped(x.Shard(0, "cpu,cpu:1")).To(x.Device()), want)
		tensor.DetectAnomaly(func() { needClose(t, "DetectAnomaly of "+name, sloped(x), want) })
		y, dy := tensor.JVP(fn, x, v)
		needClose(t, "JVP of "+name, y.Cos().Mul(dy).Sum(), want.Index(1).Mul(v).Sum())
	}
}

func TestWhatIsNotAskedForIsNoAnomaly(t *testing.T) {
	tensor.DetectAnomaly(func() {
		logs, two := tensor.Zeros(2, 1, 3).SetRequiresGrad(true), tensor.New([]int64{2})
		loss := logs.CTCLoss(tensor.New([]int64{1, 1}), two, two, tensor.ZeroInfinity())
		needClose(t, "the loss and gradient of too long a target", tensor.Gradient(loss, logs)[0].Add(loss), logs.Detach())
		needClose(t, "a singular determinant", tensor.Ones(2, 2).Det(), tensor.Zeros())
		_, logAbs := tensor.Eye(2).Mul(1e30).SlogDet()
		needClose(t, "the log of one that overflows", logAbs.Round(), tensor.New(float32(138)))
	})
}

func TestTheFirstBadMatrixOfALargeBatchIsNamed(t *testing.T) {
	scale := tensor.Arange(4000).Sub(1999).Neg().Reshape(40, 100, 1, 1)
	err := tensor.Try(func() { tensor.Eye(3).Mul(scale).Cholesky().Realize() })
	if err == nil || !strings.Contains(err.Error(), "at [19 99] of the batch") {
		t.Errorf("got %v", err)
	}
}

func TestQRLeavesNoNumberThatDependsOnAnInfinity(t *testing.T) {
	_, r := tensor.New([][]float64{{4, 1, 0.5}, {math.Inf(1), 5, 2}, {0.5, 2, 6}}).QR()
	needClose(t, "the finite elements of R", r.IsNaN().Or(r.IsInf()).Not().Cast(tensor.Float32), tensor.Ones(3, 3).Tril(-1))
}

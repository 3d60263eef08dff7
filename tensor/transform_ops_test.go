package tensor

import (
	"flag"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var transformEvery = flag.Int("transform-every", 16, "put one in so many rows of the op table through each transform")

// A tableOp is the function of a row, on slices.
type tableOp = func(inputs []T) []T

// throughTransform holds some rows of the op table to PyTorch's answers, after change has made an equal function of each.
func throughTransform(t *testing.T, first int, change func(tableOp) tableOp) {
	answers, count := loadAnswers(t, answersFile), first
	maps.Copy(answers, loadAnswers(t, hostAnswersFile))
	families := [][]row{hostRows}
	for _, family := range opTable {
		families = append(families, family.rows)
	}
	for _, rows := range families {
		for _, r := range rows {
			plain := reflect.ValueOf(r.fn)
			if count++; count%*transformEvery != 0 || plain.Type().NumIn() == 0 {
				continue
			}
			op := func(inputs []T) (results []T) {
				var args []reflect.Value
				for _, x := range inputs {
					args = append(args, reflect.ValueOf(x))
				}
				for _, v := range plain.Call(args) {
					if ts, ok := v.Interface().([]T); ok {
						results = append(results, ts...)
					} else {
						results = append(results, v.Interface().(T))
					}
				}
				return results
			}
			if r.fn = func(inputs ...T) []T { return change(op)(inputs) }; readsValues(op, r) {
				t.Logf("%s reads values", r.torch)
			} else {
				checkRows(t, []row{r}, answers)
			}
		}
	}
}

// readsValues reports whether an op needs the values of its inputs to know the shape of its result, as Nonzero does.
func readsValues(op tableOp, r row) bool {
	r.fn = func(inputs ...T) []T { return inBatch(func(int) bool { return true }, false)(op)(inputs) }
	return slices.ContainsFunc(r.questions(), func(q question) bool {
		err := Try(func() { q.call() })
		return err != nil && strings.Contains(err.Error(), "no value of its own to read")
	})
}

// eachResult makes an op with several results of a transform that takes a function with one.
func eachResult(op tableOp, inputs []T, transform func(fn func([]T) T) T) (results []T) {
	for i := range op(inputs) {
		results = append(results, transform(func(inputs []T) T { return op(inputs)[i] }))
	}
	return results
}

// inBatch takes the chosen inputs as the second of three samples. The first is flipped, if it may be and the op allows that.
func inBatch(isBatched func(input int) bool, flip bool) func(tableOp) tableOp {
	return func(op tableOp) tableOp {
		return func(inputs []T) []T {
			var others, batches []T
			for _, x := range inputs {
				others = append(others, x.Detach().Flip())
			}
			if !flip || Try(func() { Realize(op(others)...) }) != nil {
				others = inputs
			}
			for i, x := range inputs {
				batches = append(batches, Stack(0, others[i].Detach(), x, x.Detach()))
			}
			return eachResult(op, inputs, func(fn func([]T) T) T {
				return Vmap(func(samples ...T) T {
					for i := range samples {
						if !isBatched(i) {
							samples[i] = inputs[i]
						}
					}
					return fn(samples)
				}, batches...).Index(1)
			})
		}
	}
}

func TestVmapOfEachOp(t *testing.T) {
	for i, way := range []func(tableOp) tableOp{
		inBatch(func(int) bool { return true }, true),
		inBatch(func(i int) bool { return i == 0 }, false),
		inBatch(func(i int) bool { return i > 0 }, false),
	} {
		throughTransform(t, i, way)
	}
}

// Here the gradient is taken inside Vmap, and given to the plain result as its rule.
func TestVmapOfEachGradient(t *testing.T) {
	throughTransform(t, 3, withRule(func(fn func([]T) T, inputs []T, input int, g T) T {
		var batches []T
		for _, x := range append(slices.Clone(inputs), g) {
			batches = append(batches, Stack(0, x.Detach(), x))
		}
		return Vmap(func(xs ...T) T {
			if last := len(inputs); input > 0 {
				xs[input] = inputs[input] // as a weight is
				return VJP(fn(xs[:last]), xs[last], xs[input])[0]
			}
			return VJP(fn(xs[:len(inputs)]), xs[len(inputs)], xs[0])[0]
		}, batches...).Index(1)
	}))
}

// Here the gradient is found by transposing the derivative in forward mode.
func TestJVPOfEachOp(t *testing.T) {
	throughTransform(t, 4, withRule(func(fn func([]T) T, inputs []T, input int, g T) T {
		v := ZerosLike(inputs[input]).SetRequiresGrad(true)
		_, dy := JVP(func(x T) T { return fn(slices.Replace(slices.Clone(inputs), input, input+1, x)) }, inputs[input], v)
		return VJP(dy, g, v)[0]
	}))
}

// withRule gives each result of an op the gradients that a function finds.
func withRule(gradient func(fn func([]T) T, inputs []T, input int, g T) T) func(tableOp) tableOp {
	return func(op tableOp) tableOp {
		return func(inputs []T) []T {
			return eachResult(op, inputs, func(fn func([]T) T) T {
				y := fn(inputs)
				if !y.RequiresGrad() {
					return y
				}
				return y.WithGradient(func(g, _ T, _ []T) []T {
					grads := make([]T, len(inputs))
					for i, x := range inputs {
						if x.RequiresGrad() {
							grads[i] = gradient(fn, inputs, i, g)
						}
					}
					return grads
				}, inputs...)
			})
		}
	}
}

func TestCheckpointOfEachOp(t *testing.T) {
	throughTransform(t, 5, func(op tableOp) tableOp {
		return func(inputs []T) []T {
			return eachResult(op, inputs, func(fn func([]T) T) T { return Checkpoint(func(T) T { return fn(inputs) }, inputs[0]) })
		}
	})
}

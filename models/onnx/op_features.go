package onnx

import (
	"math"
	"strconv"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// rows returns a matrix of features, of which a vector is one row.
func rows(x ten) ten {
	if x.Rank() == 1 {
		return x.Unsqueeze(0)
	}
	if x.Rank() != 2 {
		fail("needs rows of features, not shape %v", tensor.Shape(x.Shape()))
	}
	return x
}

// floating casts integers to Float32.
func floating(x ten) ten {
	if x.DType().IsFloat() {
		return x
	}
	return x.Cast(tensor.Float32)
}

func scaler(n *spec) kernel {
	n.need("offset", "scale")
	offset, scale := n.vector("offset"), n.vector("scale")
	return single(func(a *args) ten { return floating(a.tensor(0)).Sub(offset(a)).Mul(scale(a)).Cast(tensor.Float32) })
}

func normalizer(n *spec) kernel {
	norm := map[string]reducer{"MAX": ten.MaxKeep, "L1": reduceL1, "L2": reduceL2}[n.choice("norm", "MAX", "L1", "L2")]
	return single(func(a *args) ten {
		x := a.tensor(0).Cast(tensor.Float32)
		return overOrSame(x, norm(x, -1))
	})
}

func binarizer(n *spec) kernel {
	threshold := n.float("threshold", 0)
	return unary(func(x ten) ten { return x.Gt(threshold) })(n)
}

func imputer(n *spec) kernel {
	replacements := tensor.NewAs(tensor.Float32, n.floats("imputed_value_floats"))
	var missing any = n.float("replaced_value_float", 0)
	if ints, whole := n.ints("imputed_value_int64s"), n.int("replaced_value_int64", 0); len(ints) > 0 {
		replacements, missing = tensor.New(ints), whole
	}
	replacement := n.constant(replacements)
	return single(func(a *args) ten {
		x := a.tensor(0)
		return tensor.Where(matches(x, tensor.FullLike(x, missing)), replacement(a).Cast(x.DType()), x)
	})
}

// matches is Eq, for which NaN equals NaN.
func matches(x, y ten) ten { return x.Eq(y).Or(x.Ne(x).And(y.Ne(y))) }

// list returns whichever of the attributes the node has: a list of any kind, or a tensor.
func (n *spec) list(names ...string) ten {
	n.idle(names...)
	for _, name := range names {
		if a := n.attributes[name]; a != nil && tensorIn(a) != nil {
			if v := n.builder.load(tensorIn(a)); v.size() > 0 {
				return v.on(tensor.DefaultDevice()).Flatten().Realize()
			}
		}
	}
	fail("it has none of the attributes %v", names)
	return nil
}

func oneHotEncoder(n *spec) kernel {
	categories, allowsUnknown := n.constant(n.list("cats_int64s", "cats_strings")), n.int("zeros", 1) != 0
	return single(func(a *args) ten {
		hot := a.tensor(0).Cast(categories(a).DType()).Unsqueeze(-1).Eq(categories(a))
		if !allowsUnknown {
			hot = hot.Assert(hot.Any(-1), "OneHotEncoder", "a value is in none of the categories")
		}
		return hot.Cast(tensor.Float32)
	})
}

// lookedUp returns, for each element of x, the value of the last key that matches it, or else fallback.
func lookedUp(x, keys, values, fallback ten) ten {
	found := tensor.Where(matches(x.Unsqueeze(-1), keys), positions(keys.Size(), x).Add(1), 0).Max(-1)
	return tensor.Cat(0, fallback, values).Embedding(found)
}

// fallback returns what a mapping to a type gives for a key that it lacks.
func (n *spec) fallback(d dtype) ten {
	text, whole, real := n.string("default_string", "_Unused"), n.int("default_int64", -1), n.float("default_float", float32(math.Copysign(0, -1)))
	switch {
	case n.has("default_tensor"):
		return n.list("default_tensor")
	case d == textType:
		return n.builder.strings([]string{text})
	case d.IsFloat():
		return tensor.NewAs(d, []float64{real})
	}
	return tensor.NewAs(d, []int{whole})
}

func labelEncoder(n *spec) kernel {
	listed := n.list("values_int64s", "values_floats", "values_strings", "values_tensor")
	keys, values, fallback := n.constant(n.list("keys_int64s", "keys_floats", "keys_strings", "keys_tensor")), n.constant(listed), n.constant(n.fallback(listed.DType()))
	return single(func(a *args) ten { return lookedUp(a.tensor(0), keys(a), values(a), fallback(a)) })
}

func categoryMapper(n *spec) kernel {
	numbers, noNumber := n.constant(n.list("cats_int64s")), n.constant(n.fallback(tensor.Int64))
	names, noName := n.constant(n.list("cats_strings")), n.constant(n.fallback(textType))
	return single(func(a *args) ten {
		if a.value(0).dtype() == textType {
			return lookedUp(a.tensor(0), names(a), numbers(a), noNumber(a))
		}
		return lookedUp(a.tensor(0), numbers(a), names(a), noName(a))
	})
}

func arrayFeatureExtractor(*spec) kernel {
	return single(func(a *args) ten {
		x := a.tensor(0)
		if x.Rank() == 1 {
			x = rows(x)
		}
		return x.IndexSelect(-1, a.tensor(1).Flatten())
	})
}

func featureVectorizer(n *spec) kernel {
	widths := n.ints("inputdimensions")
	return single(func(a *args) ten {
		return tensor.Cat(1, mapped(span(0, len(a.in)), func(i int) ten {
			x := a.tensor(i).Cast(tensor.Float32)
			if x.Rank() > 2 {
				x = x.Flatten(1)
			}
			return padAxis(rows(x), 1, 0, widths[i]-x.Dim(-1))
		})...)
	})
}

// zipMap leaves its matrix as it is. If that is an output, its port gets the labels of the columns.
func zipMap(n *spec) kernel {
	labels := append(mapped(n.ints("classlabels_int64s"), strconv.Itoa), n.strings("classlabels_strings")...)
	if n.wants(0) {
		n.builder.labels[n.out[0]] = labels
	}
	return single(func(a *args) ten { return rows(a.tensor(0)) })
}

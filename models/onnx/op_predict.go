package onnx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// transforms are what may be applied to rows of scores, in the order of TreeEnsemble's numbers for them.
var transforms = []string{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"}

func transformed(scores ten, transform string) ten {
	switch transform {
	case "SOFTMAX":
		return scores.Softmax(1)
	case "LOGISTIC":
		return scores.Sigmoid()
	case "SOFTMAX_ZERO": // a score of 0 stays 0
		return scores.MaskedFill(scores.Abs().Le(1e-7), math.Inf(-1)).Softmax(1)
	}
	return scores
}

// labels returns those of a classifier's classes, as a constant.
func (n *spec) labels() func(a *args) ten {
	return n.constant(n.list("classlabels_ints", "classlabels_int64s", "classlabels_strings"))
}

// linearScores returns a row of scores for each row of features.
func linearScores(n *spec) func(a *args) ten {
	coefficients, intercepts := n.vector("coefficients"), n.vector("intercepts")
	return func(a *args) ten {
		x := floating(rows(a.tensor(0)))
		y := x.Linear(coefficients(a).Reshape(-1, x.Dim(1)), nil)
		if intercepts(a).Size() > 0 {
			y = y.Add(intercepts(a))
		}
		return y.Cast(tensor.Float32)
	}
}

func linearRegressor(n *spec) kernel {
	score, targets, transform := linearScores(n), n.int("targets", 1), n.choice("post_transform", transforms...)
	return single(func(a *args) ten {
		y := score(a)
		return transformed(y.Reshape(y.Dim(0), targets), transform)
	})
}

func linearClassifier(n *spec) kernel {
	score, labels, transform := linearScores(n), n.labels(), n.choice("post_transform", transforms...)
	n.idle("multi_class") // the transform says it too
	return func(a *args) []value {
		y := score(a)
		if y.Dim(1) != labels(a).Size() {
			refuse("%d rows of coefficients for %d classes", y.Dim(1), labels(a).Size())
		}
		return valuesOf(labels(a).Embedding(y.ArgMax(1)), transformed(y, transform))
	}
}

package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// similarities returns the node's kernel, between each row of features and each support vector.
func similarities(n *spec) func(a *args) ten {
	kind, parameters := n.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID"), append(n.floats("kernel_params"), 0, 0, 0)
	if len(n.floats("support_vectors")) == 0 {
		refuse("no support vectors")
	}
	gamma, offset, degree, support := parameters[0], parameters[1], parameters[2], n.vector("support_vectors")
	return func(a *args) ten {
		x := rows(a.tensor(0)).Cast(tensor.Float32)
		vectors := support(a).Reshape(-1, x.Dim(1))
		switch products := x.Linear(vectors, nil); kind {
		case "POLY":
			return products.Mul(gamma).Add(offset).Pow(degree)
		case "RBF":
			return x.Unsqueeze(1).Sub(vectors).Square().Sum(2).Mul(-gamma).Exp()
		case "SIGMOID":
			return products.Mul(gamma).Add(offset).Tanh()
		default:
			return products
		}
	}
}

func svmRegressor(n *spec) kernel {
	similar, coefficients, rho, oneClass := similarities(n), n.vector("coefficients"), n.vector("rho"), n.flag("one_class")
	n.choice("post_transform", "NONE")
	n.idle("n_supports")
	return single(func(a *args) ten {
		y := similar(a).Linear(coefficients(a).Unsqueeze(0), rho(a))
		if oneClass {
			return tensor.Where(y.Gt(0), 1.0, -1.0)
		}
		return y
	})
}

// svmClassifier has a score for each pair of classes, which votes for the first if it is positive.
func svmClassifier(n *spec) kernel {
	similar, labels, counts, dual := similarities(n), n.labels(), n.ints("vectors_per_class"), n.floats("coefficients")
	rho, slopes, offsets := n.vector("rho"), n.floats("prob_a"), n.floats("prob_b")
	n.choice("post_transform", "NONE")
	classes, starts := len(counts), []int{0}
	for _, count := range counts {
		starts = append(starts, starts[len(starts)-1]+count)
	}
	vectors := starts[classes]
	tableSize(classes, classes, max(vectors, classes))
	var weights [][]float64
	var firsts, seconds []int
	for i := range classes {
		for j := i + 1; j < classes; j++ {
			row := make([]float64, vectors)
			copy(row[starts[i]:starts[i+1]], dual[(j-1)*vectors+starts[i]:])
			copy(row[starts[j]:starts[j+1]], dual[i*vectors+starts[j]:])
			weights, firsts, seconds = append(weights, row), append(firsts, i), append(seconds, j)
		}
	}
	pairs, first, second := n.constant(tensor.New(weights)), n.constant(tensor.New(firsts)), n.constant(tensor.New(seconds))
	return func(a *args) []value {
		if len(slopes) > 0 {
			a.untraced()
		}
		y := similar(a).Linear(pairs(a), rho(a))
		label := labels(a).Embedding(tensor.Where(y.Gt(0), first(a), second(a)).OneHot(classes).Sum(1).ArgMax(1))
		switch {
		case len(slopes) > 0:
			wins := y.Mul(table(slopes, y)).Add(table(offsets, y)).Neg().Sigmoid().Clamp(1e-7, 1-1e-7).Float64s()
			chances := mapped(slices.Collect(slices.Chunk(wins, len(firsts))), func(wins []float64) []float64 { return coupled(wins, firsts, seconds, classes) })
			y = table(slices.Concat(chances...), y).Reshape(y.Dim(0), classes)
		case classes == 2:
			y = tensor.Cat(1, y.Neg(), y)
		}
		return valuesOf(label, y)
	}
}

// coupled finds the chance of each class from those of each first class against each second: the p that sums to 1 with the least
// pᵀQp. It is the second method of Wu, Lin and Weng (2004), stopped where scikit-learn stops it.
func coupled(wins []float64, firsts, seconds []int, classes int) []float64 {
	q := mapped(span(0, classes), func(int) []float64 { return make([]float64, classes) })
	for pair, win := range wins {
		i, j, loss := firsts[pair], seconds[pair], 1-win
		q[i][i], q[j][j], q[i][j], q[j][i] = q[i][i]+loss*loss, q[j][j]+win*win, -win*loss, -win*loss
	}
	p := slices.Repeat([]float64{1 / float64(classes)}, classes)
	dot := func(x []float64) (sum float64) {
		for i := range x {
			sum += x[i] * p[i]
		}
		return sum
	}
	for range max(100, classes) {
		if qp := mapped(q, dot); all(qp, func(x float64) bool { return math.Abs(x-dot(qp)) < 0.005/float64(classes) }) {
			break
		}
		for i := range p {
			qp := mapped(q, dot)
			step := (dot(qp) - qp[i]) / q[i][i]
			p[i] += step
			p = mapped(p, func(x float64) float64 { return x / (1 + step) })
		}
	}
	return p
}

package tensor

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A term is an operand of Einsum, with a label for each axis. The axes under an ellipsis are
// labelled -n to -1, so that they line up from the right.
type term struct {
	*graph.Node
	labels []rune
}

// Einsum multiplies tensors and sums over axes, as spec says in Einstein's notation: "ij,jk->ik".
// Without "->", the result has the letters that appear once, in alphabetical order. "..." stands for
// axes that broadcast. The tensors are multiplied in pairs, from the left.
func Einsum(spec string, ts ...*Tensor) *Tensor {
	const op = "Einsum"
	xs := joinable(op, ts)
	d := numbers(op, xs[0].DType)
	inputs, output, explicit := strings.Cut(strings.ReplaceAll(spec, " ", ""), "->")
	specs := strings.Split(inputs, ",")
	if len(specs) != len(xs) {
		panic(graph.Errorf(op, "%q has %d operands, but there are %d tensors", spec, len(specs), len(xs)))
	}
	terms, sizes, uses, unnamed := make([]term, len(xs)), map[rune]int{}, map[rune]int{}, 0
	for i, x := range xs {
		spare := len(x.Shape) - len(strings.Replace(specs[i], "...", "", 1))
		terms[i] = term{x.Cast(working(d)), labelsOf(specs[i], spare)}
		if len(terms[i].labels) != len(x.Shape) {
			panic(graph.Errorf(op, "%q does not fit shape %s", specs[i], graph.Tuple(x.Shape)))
		}
		for axis, label := range terms[i].labels {
			size := x.Shape[axis]
			if uses[label]++; uses[label] == 1 || sizes[label] == 1 {
				sizes[label] = size
			} else if size != 1 && size != sizes[label] {
				panic(graph.Errorf(op, "axis %d of shape %s (%q) has size %d, but elsewhere %d",
					axis, graph.Tuple(x.Shape), specs[i], size, sizes[label]))
			}
		}
		terms[i], unnamed = terms[i].diagonals(), max(unnamed, spare)
	}
	result := labelsOf(output, unnamed)
	if !explicit {
		result = slices.DeleteFunc(slices.Sorted(maps.Keys(uses)), func(label rune) bool { return label > 0 && uses[label] > 1 })
	}
	for i, label := range result {
		if uses[label] == 0 || slices.Contains(result[:i], label) {
			panic(graph.Errorf(op, "the result of %q repeats %q, or no operand has it", spec, label))
		}
	}
	if isProduct(terms, result) {
		d = autocast("MatMul", xs[0]).DType
		for i, t := range terms {
			terms[i].Node = t.Cast(d).Cast(working(d))
		}
	}
	return wrap(multiplyOut(terms, result).Cast(d))
}

// isProduct reports whether two terms are multiplied and summed over an axis, as in a matrix product.
func isProduct(terms []term, result []rune) bool {
	for i, t := range terms {
		if _, shared := unwanted(t.labels, nil, terms[i+1:]); slices.ContainsFunc(shared, func(label rune) bool { return !slices.Contains(result, label) }) {
			return true
		}
	}
	return false
}

// labelsOf parses the labels of one operand, in which an ellipsis stands for spare axes.
func labelsOf(spec string, spare int) []rune {
	before, after, found := strings.Cut(spec, "...")
	for _, r := range before + after {
		if r > unicode.MaxASCII || !unicode.IsLetter(r) {
			panic(graph.Errorf("Einsum", "%q may hold only letters and one \"...\", not %q", spec, r))
		}
	}
	labels := []rune(before)
	for i := -spare; found && i < 0; i++ {
		labels = append(labels, rune(i))
	}
	return append(labels, []rune(after)...)
}

// diagonals merges the axes of t that share a label.
func (t term) diagonals() term {
	for b, label := range t.labels {
		if a := slices.Index(t.labels, label); a < b {
			if t.Shape[a] != t.Shape[b] {
				panic(graph.Errorf("Einsum", "%q labels axes of different sizes in shape %s", label, graph.Tuple(t.Shape)))
			}
			rest := slices.Concat(t.labels[:a], t.labels[a+1:b], t.labels[b+1:])
			return term{diagonal(t.Node, 0, a, b), append(rest, label)}.diagonals()
		}
	}
	return t
}

// arranged returns t with an axis for each of the labels, which include its own.
func (t term) arranged(labels []rune) *graph.Node {
	var order []int
	shape := ones(len(labels))
	for i, label := range labels {
		if axis := slices.Index(t.labels, label); axis >= 0 {
			order, shape[i] = append(order, axis), t.Shape[axis]
		}
	}
	return t.Permute(order).Reshape(shape)
}

// summed adds up the axes of t whose labels are neither in the result nor in one of the other terms.
func (t term) summed(result []rune, others ...term) term {
	axes, kept := unwanted(t.labels, result, others)
	return term{squeeze(sum(t.Node, axes), axes...), kept}
}

// unwanted returns the places of the labels that are neither in the result nor in one of some terms, and the other labels.
func unwanted(labels, result []rune, terms []term) (axes []int, kept []rune) {
	for axis, label := range labels {
		if slices.Contains(result, label) || slices.ContainsFunc(terms, func(t term) bool { return slices.Contains(t.labels, label) }) {
			kept = append(kept, label)
		} else {
			axes = append(axes, axis)
		}
	}
	return axes, kept
}

func multiplyOut(terms []term, result []rune) *graph.Node {
	a := terms[0].summed(result, terms[1:]...)
	for i, b := range terms[1:] {
		later := terms[i+2:]
		b = b.summed(result, append([]term{a}, later...)...)
		labels := slices.Clone(a.labels)
		for _, label := range b.labels {
			if !slices.Contains(labels, label) {
				labels = append(labels, label)
			}
		}
		axes, kept := unwanted(labels, result, later)
		a = term{squeeze(contract("Einsum", a.arranged(labels), b.arranged(labels), axes...), axes...), kept}
	}
	return a.arranged(result)
}

package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// reals returns a list of floats, which may be a tensor under a longer name.
func (n *spec) reals(name string) []float64 {
	if list := n.floats(name); !n.has(name + "_as_tensor") {
		return list
	}
	return n.array(name + "_as_tensor").floats()
}

// branchesOf reads what both forms of trees have in common.
func branchesOf(n *spec, thresholds []float64) []branch {
	features, missing := n.ints("nodes_featureids"), n.ints("nodes_missing_value_tracks_true")
	n.idle("nodes_hitrates", "nodes_hitrates_as_tensor") // hints for speed
	return mapped(span(0, len(features)), func(i int) branch {
		return branch{threshold: thresholds[i], feature: int32(features[i]), missingPasses: i < len(missing) && missing[i] != 0}
	})
}

// listedForest reads trees whose nodes have numbers within their tree. The names of the votes' attributes start with prefix.
func listedForest(n *spec, prefix string, targets int) *forest {
	f := &forest{branches: branchesOf(n, n.reals("nodes_values")), targets: targets, aggregate: "SUM"}
	trees, numbers, modes := n.ints("nodes_treeids"), n.ints("nodes_nodeids"), n.strings("nodes_modes")
	places, isChild := make(map[[2]int]int32, len(trees)), map[int32]bool{}
	for i, tree := range trees {
		if places[[2]int{tree, numbers[i]}] = int32(i); modes[i] == "LEAF" {
			places[[2]int{tree, numbers[i]}], f.leaves = ^int32(len(f.leaves)), append(f.leaves, nil)
		}
	}
	find := func(tree, number int) int32 {
		at, ok := places[[2]int{tree, number}]
		if !ok {
			fail("tree %d has no node %d", tree, number)
		}
		return at
	}
	failing, passing := n.ints("nodes_falsenodeids"), n.ints("nodes_truenodeids")
	for i, tree := range trees {
		if b := &f.branches[i]; modes[i] != "LEAF" {
			b.next, b.test = [2]int32{find(tree, failing[i]), find(tree, passing[i])}, uint8(slices.Index(tests, modes[i]))
			isChild[b.next[0]], isChild[b.next[1]] = true, true
		}
	}
	rooted := map[int]bool{}
	for i, tree := range trees {
		if at := find(tree, numbers[i]); !isChild[at] && !rooted[tree] {
			f.roots, rooted[tree] = append(f.roots, at), true
		}
	}
	if !all(trees, func(tree int) bool { return rooted[tree] }) {
		fail("a tree has a cycle")
	}
	leaves, ids, weights := n.ints(prefix+"nodeids"), n.ints(prefix+"ids"), n.reals(prefix+"weights")
	for i, tree := range n.ints(prefix + "treeids") {
		if at := find(tree, leaves[i]); at < 0 {
			f.leaves[^at] = append(f.leaves[^at], vote{ids[i], weights[i]})
		}
	}
	f.check()
	return f
}

// offsetScores returns the scores of a forest in Float32, with a base for each target or none.
func offsetScores(a *args, f *forest, base []float64) ten {
	scores, count := f.scores(a)
	for i := 0; i < len(scores) && len(base) > 0; i++ {
		scores[i] += base[i%f.targets]
	}
	return tensor.New(scores).To(a.device).Reshape(count, f.targets)
}

func treeRegressor(n *spec) kernel {
	f, base, transform := listedForest(n, "target_", n.int("n_targets", 1)), n.reals("base_values"), n.choice("post_transform", transforms...)
	f.aggregate = n.choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")
	return single(func(a *args) ten { return transformed(offsetScores(a, f, base), transform) })
}

// treeClassifier may have one score for two classes: the chance of the second, or else a margin for it.
func treeClassifier(n *spec) kernel {
	labels, base, transform := n.labels(), n.reals("base_values"), n.choice("post_transform", transforms...)
	f := listedForest(n, "class_", len(n.ints("classlabels_int64s"))+len(n.strings("classlabels_strings")))
	voted := slices.Compact(slices.Sorted(slices.Values(n.ints("class_ids"))))
	isLone, isChance := f.targets == 2 && len(voted) == 1, transform == "NONE" && all(n.reals("class_weights"), func(w float64) bool { return w >= 0 })
	if isLone && len(base) > 1 { // the standard does not say what that means
		refuse("one score and two base_values")
	} else if isLone {
		base = slices.Repeat(base, 2)
	}
	return func(a *args) []value {
		y := offsetScores(a, f, base)
		if isLone && isChance {
			y = tensor.Stack(1, y.Index(tensor.Range{}, voted[0]).RSub(1), y.Index(tensor.Range{}, voted[0]))
		} else if isLone {
			y = tensor.Stack(1, y.Index(tensor.Range{}, voted[0]).Neg(), y.Index(tensor.Range{}, voted[0]))
		}
		return valuesOf(labels(a).Embedding(y.ArgMax(1)), transformed(y, transform))
	}
}

func treeEnsemble(n *spec) kernel {
	f := &forest{branches: branchesOf(n, n.array("nodes_splits").floats()), members: map[int32][]float64{}, targets: n.int("n_targets", 1)}
	f.aggregate = []string{"AVERAGE", "SUM", "MIN", "MAX"}[n.int("aggregate_function", 1)]
	transform := n.int("post_transform", 0)
	if outside(0, len(transforms)-1)(transform) {
		refuse("post_transform %d", transform)
	}
	var members []float64
	if n.has("membership_values") {
		members = n.array("membership_values").floats()
	}
	for i, mode := range n.array("nodes_modes").ints() {
		if f.branches[i].test = uint8(mode); tests[mode] == "BRANCH_MEMBER" {
			end := slices.IndexFunc(append(members, math.NaN()), math.IsNaN)
			f.members[int32(i)], members = members[:end], members[min(end+1, len(members)):]
		}
	}
	for side, name := range []string{"nodes_false", "nodes_true"} {
		isLeaf := n.ints(name + "leafs")
		for i, next := range n.ints(name + "nodeids") {
			if f.branches[i].next[side] = int32(next); isLeaf[i] != 0 {
				f.branches[i].next[side] = ^int32(next)
			}
		}
	}
	weights := n.array("leaf_weights").floats()
	for i, target := range n.ints("leaf_targetids") {
		f.leaves = append(f.leaves, []vote{{target, weights[i]}})
	}
	f.roots = mapped(n.ints("tree_roots"), func(root int) int32 { return int32(root) })
	f.check()
	return single(func(a *args) ten {
		scores, count := f.scores(a)
		return transformed(table(scores, a.tensor(0)).Reshape(count, f.targets), transforms[transform])
	})
}

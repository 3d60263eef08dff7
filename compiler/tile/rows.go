package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	maxRowNests = 12        // in one kernel
	maxLoneRow  = 64 << 10  // terms of a nest in one row, if the rows are too few for all the cores
	maxRowBytes = 128 << 10 // of all that a kernel writes for one row
)

// A group is a kernel that later ones may join.
type group struct {
	tree    *loop.Tree
	members []*order   // nil if none may
	row     *index.Var // the loop that they share, once there are two
}

// Group returns the kernels, with those around a reduction over rows joined into one that takes a row at a time
// through all of them while it is in the cache. A softmax is three nests:
//
//	parallel i: m[i] = max over j of x[i, j]                  parallel i
//	parallel i: s[i] = sum over j of exp(x[i, j] - m[i])        produce local m
//	parallel i, j: y[i, j] = exp(x[i, j] - m[i]) / s[i]         produce local s
//	                                                            for j: store y[i, j]
func (s *Schedule) Group() (kernels []*loop.Tree) {
	writes := map[*nest.Buffer]int{}
	for _, t := range s.Kernels {
		for _, b := range t.Root.Produced() {
			writes[b]++
		}
	}
	var groups []*group
	writer, readers := map[*nest.Buffer]int{}, map[*nest.Buffer][]*group{}
	for _, t := range s.Kernels {
		own, loads, results := &group{tree: t}, t.Loads(), t.Root.Produced()
		if o := s.orders[t]; o != nil && !slices.ContainsFunc(results, func(b *nest.Buffer) bool { return writes[b] > 1 }) {
			own.members = []*order{o}
		}
		at := -1 // a kernel can move up as far as the latest one that it needs
		for _, load := range loads {
			if i, ok := writer[load.Buffer]; ok {
				at = max(at, i)
			}
		}
		if at < 0 || own.members == nil || !s.join(groups[at], own.members[0]) {
			at, groups = len(groups), append(groups, own)
		}
		for _, load := range loads {
			readers[load.Buffer] = append(readers[load.Buffer], groups[at])
		}
		for _, b := range results {
			writer[b] = at
		}
	}
	for _, g := range groups {
		if g.row != nil {
			g.finish(s.target(g.tree.Stage.Device()), func(b *nest.Buffer) bool {
				return !b.Visible && !slices.ContainsFunc(readers[b], func(reader *group) bool { return reader != g })
			})
		}
		kernels = append(kernels, g.tree)
	}
	return kernels
}

// join adds a nest to a group if all their nests can run one row at a time, and gain by it.
func (s *Schedule) join(g *group, newcomer *order) bool {
	members := append(slices.Clip(g.members), newcomer)
	first := slices.IndexFunc(members, (*order).reducesRows)
	if g.members == nil || first < 0 || g.tree.Stage.Device() != newcomer.Device() {
		return false
	}
	leader, tree := members[first], g.tree
	rows := nest.Count(leader.Axes)
	if !fit(members, leader, rows, s.target(newcomer.Device())) {
		return false
	}
	if g.row == nil {
		if tree, _ = members[0].byRows(s.Table, leader, rows); tree == nil {
			return false
		}
	}
	joined, row := newcomer.byRows(s.Table, leader, rows)
	if joined == nil || joined.ComputeAt(row, tree, row) != nil {
		return false
	}
	g.tree, g.members, g.row = joined, members, row
	return true
}

// fit reports whether all that some nests write for one row stays in a core's cache, or in the shared memory of a GPU's group.
func fit(members []*order, leader *order, rows size.Size, target ir.Target) bool {
	bytes := size.Of(0)
	for _, m := range members {
		for _, place := range m.Places() {
			share, equal := place.Buffer.Size().Over(rows)
			if !equal {
				return false
			}
			bytes = bytes.Add(share.Times(place.DType.Size()))
		}
	}
	return len(members) <= maxRowNests && bytes.Typical() <= maxRowBytes && bytes.Most() <= 8*maxRowBytes &&
		(target.Threads == 0 || fitsGroup(members, leader, bytes.Most(), target))
}

// reducesRows reports whether the nest runs its vectors along what it reduces, or would but for a fixed order.
func (o *order) reducesRows() bool {
	return o.Order == nest.FixedTerms && newView(o.Nest).addsAlongRows() || slices.ContainsFunc(o.inner, func(s strip) bool { return s.lanes > 1 || s.byTeam })
}

// byRows returns a tree of the nest whose outermost loop, which it also returns, runs over so many rows. It is nil if there is no good one.
func (o *order) byRows(table *nest.Table, leader *order, rows size.Size) (t *loop.Tree, row *index.Var) {
	if typical := rows.Typical(); typical < wantedTasks && nest.Typical(o.Axes)*nest.Typical(o.Over) > typical*maxLoneRow {
		return nil, nil // a few rows would leave cores idle on work that is worth sharing, as a matrix times a vector is
	}
	rest, vars := o.peel(rows)
	if rest == nil {
		return nil, nil
	}
	if leader.team > 0 && !o.reducesRows() {
		rest.outer = byTeam(rest.outer, leader.team)
	}
	t = loop.New(table, o.Nest)
	t.Reorder(slices.Concat(vars, varsOf(rest.outer...))...)
	row = t.Fuse(vars...)
	// A launch costs a GPU more than stores that are scattered. ComputeAt refuses a later nest that reads those.
	if leader.team == 0 && slices.ContainsFunc(o.Places(), func(place *nest.Value) bool { return !t.Stage.KeepsToShare(place, []*index.Var{row}) }) {
		return nil, nil
	}
	if rest.apply(t); leader.team > 0 {
		t.SkipUnused()
	} else {
		t.Speculate(row)
	}
	return t, row
}

// peel returns the order without its outermost variables, which must have rows combinations, and those variables. It is nil if there is none.
func (o *order) peel(rows size.Size) (rest *order, vars []*index.Var) {
	rest = new(*o)
	rest.outer = slices.Clone(o.outer)
	for nest.Typical(vars) < rows.Typical() && len(rest.outer) > 0 {
		first := &rest.outer[0]
		vars, first.vars = append(vars, first.vars[0]), first.vars[1:]
		if first.lanes > first.size().Least() && len(o.Over) > 0 {
			return nil, nil // it would lose its vectors
		}
		for first.lanes > max(first.size().Least(), 1) || o.team > 0 && !first.size().IsMultipleOf(first.lanes) {
			first.lanes /= 2
		}
		if len(first.vars) == 0 {
			rest.outer = rest.outer[1:]
		}
	}
	if !nest.Count(vars).Equal(rows) {
		return nil, nil
	}
	return rest, vars
}

// finish gives each row of a group a task, or a team of threads, and keeps there the buffers that nothing else needs.
func (g *group) finish(target ir.Target, isPrivate func(*nest.Buffer) bool) {
	t, last := g.tree, len(g.members)-1
	for _, m := range g.members[:last] {
		for _, place := range m.Places() {
			if isPrivate(place.Buffer) {
				t.Localize(place.Buffer)
			}
		}
	}
	if t.Name = nameOf("rows", g.members[0].Nest); target.Threads > 0 {
		g.members[slices.IndexFunc(g.members, (*order).reducesRows)].inTeams(t, g.row)
		return
	}
	prefetchNextStep(t, []*index.Var{g.row}, false)
	t.Parallelize(0, g.row)
}

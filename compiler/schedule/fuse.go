package schedule

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// maxCost is the most that fusion lets a nest grow to.
const maxCost = 400

// A host is a nest that later ones may join.
type host struct {
	*nest.Nest
	rank     int  // nests run in the order of their ranks
	depended bool // a later nest needs it
}

// An anchor is an access by a host that meets each element of a buffer once. A nest that does the
// same can take its variables from the host's.
type anchor struct {
	*host
	access *nest.Value
	stores bool
}

type fuser struct {
	*nest.Table
	hosts   []*host
	ranks   int
	writers map[*nest.Buffer][]*host
	anchors map[*nest.Buffer][]anchor
}

// Fuse merges each nest, if it can, into one that writes or reads the same elements in step with it.
// So elementwise work joins the reduction or contraction before it, as its epilogue, and siblings share one pass over their input:
//
//	a[i] = total over k of x[i, k]                        y[i] = sqrt(total over k of x[i, k])
//	b[i] = max over k of x[i, k]           becomes        b[i] = max over k of x[i, k]           in one nest
//	y[i] = sqrt(a[i])
func Fuse(p *nest.Program) {
	f := fuser{Table: p.Table, writers: map[*nest.Buffer][]*host{}, anchors: map[*nest.Buffer][]anchor{}}
	writes := map[*nest.Buffer]int{}
	for _, n := range p.Nests {
		writes[n.Stores[0].Place.Buffer]++
	}
	for _, n := range p.Nests {
		f.place(n, writes[n.Stores[0].Place.Buffer] == 1)
	}
	slices.SortFunc(f.hosts, func(a, b *host) int { return cmp.Compare(a.rank, b.rank) })

	// Going backward, drop the stores that nothing reads any more.
	read := map[*nest.Buffer]bool{}
	p.Nests = nil
	for _, h := range slices.Backward(f.hosts) {
		if h.Kind != nest.Repeat {
			h.Stores = slices.DeleteFunc(h.Stores, func(s nest.Store) bool { return !s.Place.Buffer.Visible && !read[s.Place.Buffer] })
		}
		if len(h.Stores) > 0 {
			p.Nests = append(p.Nests, h.Nest)
		}
		for _, load := range h.Values(nest.Load) {
			read[load.Buffer] = true
		}
	}
	slices.Reverse(p.Nests)
	inlineRuns(p)
}

// place gives a nest a host: an earlier one, or itself. A nest that shares its buffer with others stays alone.
func (f *fuser) place(n *nest.Nest, soleWriter bool) {
	loads, target := n.Values(nest.Load), n.Stores[0].Place.Buffer
	var needs []*host
	for _, load := range loads {
		needs = append(needs, f.writers[load.Buffer]...)
	}
	needs = append(needs, f.writers[target]...)

	var h *host
	if soleWriter && n.Kind == nest.Map {
		h = f.join(n, loads, needs)
	}
	if h == nil {
		h = &host{Nest: n, rank: f.nextRank()}
		f.hosts = append(f.hosts, h)
	}
	for _, need := range needs {
		need.depended = need.depended || need != h
	}
	for _, place := range n.Places() {
		f.writers[place.Buffer] = append(f.writers[place.Buffer], h)
	}
	if !soleWriter || h.Kind != nest.Map && h.Kind != nest.Contract && h.Kind != nest.Quantized {
		return
	}
	f.anchors[target] = []anchor{{h, h.Stores[len(h.Stores)-1].Place, true}}
	if h.Nest == n && n.Kind == nest.Map {
		for _, load := range loads {
			if anchors := f.anchors[load.Buffer]; !load.Buffer.Size().Is(1) && len(anchors) < 16 && covers(load, n) != nil {
				f.anchors[load.Buffer] = append(anchors, anchor{h, load, false})
			}
		}
	}
}

func (f *fuser) nextRank() int {
	f.ranks++
	return f.ranks
}

// covers returns the row-major stride in its buffer of each variable of a nest, if the load meets
// each element of the buffer exactly once. Otherwise it returns nil.
func covers(load *nest.Value, n *nest.Nest) map[*index.Var]size.Size {
	flat, vars := load.Number(), slices.Concat(n.Axes, n.Over)
	if len(load.Args) > 0 || !flat.Const.Is(0) || len(flat.Terms) != len(vars) {
		return nil
	}
	strides, next := map[*index.Var]size.Size{}, size.Of(1)
	for _, t := range slices.SortedFunc(slices.Values(flat.Terms), func(a, b index.Term) int { return cmp.Compare(a.Times.Typical(), b.Times.Typical()) }) {
		if !t.Times.Equal(next) || !slices.Contains(vars, t.Var) {
			return nil
		}
		strides[t.Var], next = t.Times, next.Mul(t.Var.Size)
	}
	if !next.Equal(load.Buffer.Size()) {
		return nil
	}
	return strides
}

// join merges n into the latest host that can take it, and returns that, or nil.
func (f *fuser) join(n *nest.Nest, loads []*nest.Value, needs []*host) *host {
	type candidate struct {
		anchor
		strides map[*index.Var]size.Size
	}
	var candidates []candidate
	for _, load := range loads {
		if strides := covers(load, n); strides != nil {
			for _, o := range f.anchors[load.Buffer] {
				candidates = append(candidates, candidate{o, strides})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.rank, a.rank) })
	for _, c := range candidates {
		// What n needs must run first. A host that nothing needs yet can wait for it.
		waits := slices.ContainsFunc(needs, func(h *host) bool { return h.rank > c.rank })
		if waits && (c.depended || !c.stores) {
			continue
		}
		if vars := align(n, c.strides, c.anchor); vars != nil && f.merge(c.Nest, n, vars) {
			if waits {
				c.rank = f.nextRank()
			}
			return c.host
		}
	}
	return nil
}

// align returns the variables of n in terms of a host's, such that both are at the same element of the
// anchor's buffer, or nil if the two do not reduce the same elements together.
func align(n *nest.Nest, strides map[*index.Var]size.Size, o anchor) map[*index.Var]index.Expr {
	if !nest.Count(n.Axes).Equal(nest.Count(o.Axes)) {
		return nil
	}
	vars := varsAt(o.access.Number(), strides)
	if slices.ContainsFunc(n.Axes, func(v *index.Var) bool { return slices.ContainsFunc(o.Over, vars[v].Mentions) }) {
		return nil
	}
	return vars
}

// varsAt returns the values at a row-major position of variables that have the given strides.
func varsAt(flat index.Expr, strides map[*index.Var]size.Size) map[*index.Var]index.Expr {
	vars := map[*index.Var]index.Expr{}
	for v, stride := range strides {
		quotient, _ := flat.DivMod(stride)
		_, vars[v] = quotient.DivMod(v.Size)
	}
	return vars
}

// merge adds the store of n to a host, unless it needs other elements of the host's results than the current ones.
func (f *fuser) merge(into, n *nest.Nest, vars map[*index.Var]index.Expr) bool {
	if len(n.Over) > 0 && (n.Order != nest.AnyOrder || into.Order != nest.AnyOrder) {
		return false // it would take the host's order
	}
	inStep := true
	r := &nest.Rewriter{Table: f.Table, Vars: vars}
	place := r.Value(n.Stores[0].Place)
	r.Replace = func(v *nest.Value) *nest.Value {
		for _, s := range into.Stores {
			if v.Buffer == s.Place.Buffer {
				// A Total is not complete while its siblings run.
				inStep = inStep && len(n.Over) == 0 && len(v.Args) == 0 && v.Number().Equal(s.Place.Number())
				return s.Value
			}
		}
		return v
	}
	merged := *into
	merged.Stores = append(slices.Clone(into.Stores), nest.Store{Place: place, Value: r.Value(n.Stores[0].Value)})
	if !inStep || n.Device() != into.Device() || tooBig(&merged) {
		return false
	}
	*into = merged
	return true
}

func tooBig(n *nest.Nest) bool {
	roots, buffers := n.Roots(), map[*nest.Buffer]bool{}
	if n.Kind != nest.Quantized { // whose term is long whatever joins it
		roots = append(roots, n.Terms()...)
	}
	for _, access := range n.Accesses() {
		buffers[access.Buffer] = true
	}
	return len(buffers) > nest.MaxBuffers || nest.CostOf(roots...) > maxCost
}

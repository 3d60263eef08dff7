package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// To find where a NaN or an infinity came from, a subgraph runs again, one op at a time. Then the elements at fault are followed
// back as a gradient would be, through those that are not finite either, until an op has made them of finite ones:
//
//	a = Log(x)            [NaN  0   0 ]
//	b = Div(y, z)         [ 1  Inf  1 ]   the cause
//	c = Where(x>0, a, 0)  [ 0   0   0 ]   finite, so a is never asked
//	d = Add(b, c)         [ 1  Inf  1 ]

// A cause is where values that are not finite began.
type cause struct {
	text     string
	meant    bool       // it is an infinity that the user wrote
	backward bool       // it began in a gradient
	through  graph.Site // the op by whose gradient a value of the forward pass came in, if any
}

func (c cause) precedes(other cause) bool {
	if c.meant != other.meant {
		return other.meant
	}
	return !c.backward && other.backward || c.backward == other.backward && c.through == 0 && other.through != 0
}

func (c cause) describe() string {
	switch {
	case c.meant:
		return c.text + ", and it has reached a loss or a gradient"
	case c.through != 0:
		return c.text + ", which came into " + nameOf(c.through)
	}
	return c.text
}

// Earlier returns the site of the ops that were written before detection began.
func Earlier() graph.Site { return profile.SiteOf(earlier) }

const earlier = "an op from before DetectAnomaly"

// nameOf returns a site as "Log at train.go:12", or "the gradient of Log at train.go:12".
func nameOf(site graph.Site) string {
	if site&graph.Backward != 0 {
		return "the gradient of " + nameOf(site&^graph.Backward)
	}
	text := cmp.Or(profile.Describe(site), earlier)
	space := strings.LastIndexByte(text, ' ')
	switch {
	case text == earlier || !strings.Contains(text, ":"):
		return text
	case strings.Contains(text[space+1:], ":"):
		return "an op at " + text
	}
	return text[space+1:] + " at " + text[:space]
}

// A rerun has the values of the entries of a subgraph, as far as they may be to blame.
type rerun struct {
	*Subgraph
	values  []*graph.Node // stored, or views of those
	sources [][]int       // those of a Result are its loop's
	bad     []bool        // some element is not finite
}

func (g *Subgraph) rerun(inputs []Binding, outputs []*device.Buffer) *rerun {
	count := len(g.entries)
	r := &rerun{g, make([]*graph.Node, count), make([][]int, count), make([]bool, count)}
	lastUse := make([]int, count)
	for i, e := range g.entries {
		if r.sources[i] = g.sourcesOf(i); e.node.Op == graph.Result && e.input < 0 {
			lastUse[r.sources[i][0]] = count
		}
		for _, s := range r.sources[i] {
			if lastUse[s] = max(lastUse[s], i); e.node.Op == graph.Loop {
				lastUse[s] = count
			}
		}
	}
	for i, e := range g.entries {
		n, sources := e.node, r.sources[i]
		switch {
		case e.input < 0 && n.Op == graph.Collective: // which must not run twice, and is always an output
			r.values[i], r.sources[i] = n.Stored(outputs[slices.Index(g.outputs, i)]), sources[:1]
		case e.input < 0:
			r.values[i] = n.With(r.valuesOf(sources)...)
			if n.Op == graph.Transfer { // which only waits for its other sources
				r.sources[i] = sources[:1]
			}
		case g.Inputs[e.input].Scalar:
			r.values[i] = graph.NewScalar(n.DType, n.Shape, n.Device, inputs[e.input].Bits)
		default:
			r.values[i] = n.Stored(inputs[e.input].Buffer)
		}
		op := r.values[i].Op
		if op == graph.Loop {
			continue
		} else if op == graph.Result {
			r.sources[i] = r.sources[sources[0]]
		}
		if op == graph.Transfer {
			r.sources[i] = sources[:1] // it only waits for the others
		}
		if len(sources) > 0 && !op.IsView() {
			r.values[i] = evaluate(r.values[i])
		}
		mayBeBad := !op.IsView() || r.bad[sources[0]]
		r.bad[i] = n.DType.IsFloat() && mayBeBad && anywhere(notFinite(r.values[i]))
		for _, s := range sources {
			if r.bad[i] {
				lastUse[s] = count
			} else if lastUse[s] == i && !r.bad[s] {
				r.values[s] = nil
			}
		}
	}
	return r
}

func (r *rerun) valuesOf(entries []int) (values []*graph.Node) {
	for _, i := range entries {
		values = append(values, r.values[i])
	}
	return values
}

// blame returns why an entry is not finite. It finds no cause if the values have only been moved there from an input.
func (r *rerun) blame(output int) (best cause, found bool) {
	if !r.bad[output] {
		return cause{text: nameOf(r.entries[output].node.Site()) + " is not finite when it is fused with the ops before it, though it is when they run one at a time"}, true
	}
	type suspect struct {
		elements *graph.Node // Bool
		user     graph.Site  // of the earliest op that computes with them
		used     bool
		through  graph.Site
	}
	suspects := map[int]suspect{output: {elements: notFinite(r.values[output])}}
	var ofInfinity *cause // the earliest NaN that was made of one
	for i := output; i >= 0; i-- {
		s, is := suspects[i]
		if !is {
			continue
		}
		delete(suspects, i)
		n := r.entries[i].node
		faulty := r.faultySources(i, s.elements)
		if !moves(n) && r.entries[i].input < 0 {
			s.user, s.used = n.Site(), true
		}
		if n.Site()&graph.Backward != 0 {
			s.through = n.Site()
		}
		c := cause{backward: n.Site()&graph.Backward != 0}
		if !c.backward {
			c.through = s.through
		}
		kind := kindOf(r.values[i], s.elements)
		for j, elements := range faulty.elements {
			if source := r.sources[i][j]; elements != nil {
				if other, is := suspects[source]; is {
					elements = evaluate(elements.Binary(graph.Or, other.elements))
				}
				suspects[source] = suspect{elements, s.user, s.used, s.through}
			}
		}
		switch {
		case faulty.any && kind == "NaN" && !faulty.nan:
			c.text = nameOf(n.Site()) + " made NaN of an infinity"
			ofInfinity = &c
			continue
		case faulty.any:
			continue
		case r.values[i].Op == graph.Data && r.entries[i].input >= 0:
			if a := anomalyOf(device.BufferOf(r.values[i])); a != nil {
				inherited := a.cause
				if !inherited.backward {
					inherited.through = cmp.Or(inherited.through, s.through)
				}
				c = inherited
			} else if !s.used {
				continue
			} else {
				c = cause{text: describeInput(n, kind, s.user), meant: kind == "-Inf" && !n.Has(graph.Weight)}
			}
		case len(r.sources[i]) == 0 || n.Op == graph.Pad:
			c.text, c.meant = fmt.Sprintf("%s was given the number %s", nameOf(cmp.Or(n.Site(), s.user)), kind), kind != "NaN"
			if !s.used && kind == "NaN" {
				continue
			}
		case n.Op == graph.Collective:
			c.text = fmt.Sprintf("a collective brought %s from another rank, or its sum overflowed", kind)
		default:
			c.text = fmt.Sprintf("%s made %s of finite values", nameOf(n.Site()), kind)
		}
		if !found || !best.precedes(c) { // c comes earlier in the graph
			best, found = c, true
		}
	}
	if ofInfinity != nil && found && best.meant {
		ofInfinity.text += ": " + best.text
		return *ofInfinity, true
	}
	return best, found
}

func describeInput(n *graph.Node, kind string, user graph.Site) string {
	what := "an input"
	if n.Has(graph.Weight) {
		what = "a weight"
	}
	return fmt.Sprintf("%s of shape %s already held %s when %s used it", what, graph.Tuple(n.Shape), kind, nameOf(user))
}

// moves reports whether n only copies elements of its sources.
func moves(n *graph.Node) bool {
	return n.Op.IsView() || slices.Contains([]graph.Op{graph.Pad, graph.Gather, graph.Concat, graph.Transfer, graph.Cast, graph.Where}, n.Op) || n.Op == graph.Const
}

// faults are the elements of each source of a node that are to blame, or nil.
type faults struct {
	elements []*graph.Node
	any, nan bool
}

// faultySources returns what is not finite among all that some elements of an entry depend on. If there is a NaN, only those count.
func (r *rerun) faultySources(entry int, elements *graph.Node) faults {
	sources := r.sources[entry]
	for _, nan := range []bool{true, false} {
		f := faults{elements: make([]*graph.Node, len(sources)), nan: nan}
		for j, s := range sources {
			if !r.bad[s] {
				continue
			}
			bad := notFinite(r.values[s])
			if nan {
				bad = isNaN(r.values[s])
			}
			if at := evaluate(bad.Binary(graph.And, r.dependence(entry, j, elements))); anywhere(at) {
				f.elements[j], f.any = at, true
			}
		}
		if f.any {
			return f
		}
	}
	return faults{}
}

// dependence returns the elements of source j that some elements of an entry depend on. Where that is hard to tell, it gives all.
func (r *rerun) dependence(entry, j int, elements *graph.Node) *graph.Node {
	n, src := r.entries[entry].node, r.valuesOf(r.sources[entry])
	switch {
	case n.Op == graph.Reduce && (n.Fn == graph.Max || n.Fn == graph.Min):
		return elements.Expand(src[0].Shape).Binary(graph.And, src[0].Attains(r.values[entry].Expand(src[0].Shape)))
	case n.Op == graph.Reduce:
		return elements.Expand(src[0].Shape)
	case n.Op == graph.Max || n.Op == graph.Min:
		return elements.Binary(graph.And, src[j].Attains(r.values[entry]))
	case n.Op.IsElementwise() && n.Op != graph.Where:
		return elements
	case !moves(n) && n.Op != graph.Contract && n.Op != graph.Conv && (n.Op != graph.Scatter || n.Fn != graph.Add && n.Fn != graph.Replace):
		return graph.NewConst(graph.Bool, src[j].Shape, src[j].Device, 1)
	}
	// The op is linear in the source, so its gradient at operands of ones is not zero just where it looks.
	for k, s := range src {
		if s.DType.IsFloat() {
			src[k] = s.Like(1).Beside(s)
		}
	}
	src[j] = src[j].Leaf(nil, 0)
	_, grads := graph.Gradients(n.With(src...), elements.Cast(n.DType), func(m *graph.Node) bool { return m == src[j] })
	return not(grads[0].Equal(grads[0].Like(0)))
}

// kindOf names the worst of some elements of n, which are not finite.
func kindOf(n, elements *graph.Node) string {
	switch x := widened(n); {
	case anywhere(elements.Binary(graph.And, isNaN(n))):
		return "NaN"
	case anywhere(elements.Binary(graph.And, x.Like(0).Less(x))):
		return "+Inf"
	}
	return "-Inf"
}

func widened(n *graph.Node) *graph.Node { return n.Cast(max(n.DType, graph.Float32)) }

func not(n *graph.Node) *graph.Node {
	return n.Binary(graph.Xor, graph.NewConst(graph.Bool, n.Shape, n.Device, 1))
}

func isNaN(n *graph.Node) *graph.Node { return not(widened(n).Equal(widened(n))) }

func notFinite(n *graph.Node) *graph.Node {
	x := widened(n)
	return not(x.Unary(graph.Abs).Less(x.Like(math.Inf(1))))
}

// anywhere reports whether a Bool node has a true element.
func anywhere(n *graph.Node) (is bool) {
	if n.Size() == 0 {
		return false
	}
	device.Check(device.BufferOf(evaluate(n.Cast(graph.Int32).Reduce(graph.Max, graph.Axes(len(n.Shape))))).Read(func(data []byte) error {
		is = graph.Int32.Get(data, 0) != 0
		return nil
	}))
	return is
}

// evaluate returns a stored node with the value of n. It is not itself checked for anomalies.
func evaluate(n *graph.Node) *graph.Node {
	g := Extract([]*graph.Node{n}, KeepNone)
	bound := make([]Binding, len(g.Inputs))
	for i, in := range g.Inputs {
		bound[i] = in.Bind()
	}
	return n.Stored(g.Targets[0].Result(bound, g.Plan().Run(bound, g.Failures, Replay{})))
}

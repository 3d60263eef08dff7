package handle

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A barrier is the Ref of a graph.Barrier that stands in place of a value's history. It knows the parameters that a gradient could
// have reached. When they have all been updated none could pass anyway, so the barrier of an Assign expires: a carried state is a constant for the next step.
type barrier struct {
	reason       string
	expires      bool
	trace        *Context // in which the versions count
	dependencies []dependency
	unknown      bool // the history also ends at a barrier whose parameters are not known
}

// A dependency is a parameter at a version.
type dependency struct {
	parameter *Var
	version   uint32
}

const (
	throughAssign = "no gradient passes through Assign, which also fills a KVCache; write x = x.Add(v) or x = x.Put(v, i) where one should, " +
		"and otherwise Detach the value or assign it inside NoGrad"
	throughJIT = "cannot differentiate through the result of a jitted function; call Backward inside it, or Detach the result"
)

// spent is the barrier of a history that has been let go.
var spent = &barrier{reason: spentHistory}

func (b *barrier) String() string { return b.reason }

// follow adds the parameters at the ends of a history that still have the values that it used.
func (b *barrier) follow(ends []*graph.Node) *barrier {
	seen := map[*Var]bool{}
	add := func(d dependency) {
		if !seen[d.parameter] && d.parameter.versionIn(b.trace) == d.version {
			b.dependencies, seen[d.parameter] = append(b.dependencies, d), true
		}
	}
	for _, end := range ends {
		switch ref := end.Ref.(type) {
		case *Var:
			add(dependency{ref, uint32(end.Bits)})
		case *barrier:
			b.unknown = b.unknown || ref.unknown
			for _, d := range ref.dependencies {
				add(d)
			}
		default:
			b.unknown = true
		}
	}
	return b
}

// barrierOf returns the barrier of n, or nil.
func barrierOf(n *graph.Node) (b *barrier) {
	if n.Op == graph.Barrier {
		b, _ = n.Ref.(*barrier)
	}
	return b
}

// inside returns the barrier that an outside handle has, as a trace counts versions.
func (b *barrier) inside(t *Context) *barrier {
	if b == spent {
		return b
	}
	inner := &barrier{reason: b.reason, expires: b.expires, trace: t, unknown: b.unknown}
	for _, d := range b.dependencies {
		if d.parameter.version.Load() == d.version {
			inner.dependencies = append(inner.dependencies, dependency{d.parameter, 0})
		}
	}
	return inner
}

// stopGradient returns value such that differentiating it is an error for as long as a gradient could pass to the history of source.
func stopGradient(value, source *graph.Node) *graph.Node {
	if !source.Tracked || !value.DType.IsFloat() {
		return value
	}
	b := (&barrier{reason: throughAssign, expires: true, trace: currentTrace()}).follow(endsOf(source))
	if b.expired() {
		return value
	}
	if b.trace != nil {
		value = b.trace.Lift(value)
	}
	return value.Barrier(b)
}

func (b *barrier) expired() bool {
	return b.expires && !b.unknown && !slices.ContainsFunc(b.dependencies, func(d dependency) bool { return d.parameter.versionIn(b.trace) == d.version })
}

// unlessExpired returns n, or its bare value if it is a barrier that has expired.
func unlessExpired(n *graph.Node) *graph.Node {
	if n != nil && n.Op == graph.Barrier && (n.Origin == nil || currentTrace().owns(n)) {
		if b := barrierOf(n); b != nil && b.expired() {
			return n.Src[0]
		}
	}
	return n
}

// A Reach is what is kept of the history of a value that leaves a trace.
type Reach struct {
	Parameters []*Var // that a gradient would arrive at
	Unknown    bool   // there may be others
}

// ReachOf returns the reach of a node on the tape.
func (t *Context) ReachOf(n *graph.Node) Reach {
	b := (&barrier{trace: t}).follow(n.Ends())
	r := Reach{Unknown: b.unknown}
	for _, d := range b.dependencies {
		r.Parameters = append(r.Parameters, d.parameter)
	}
	return r
}

// Result returns value as the result of a jitted function, which cannot be differentiated.
func (r Reach) Result(value *graph.Node) *graph.Node { return value.Barrier(r.barrier(throughJIT)) }

// barrier returns a barrier on the parameters as they are now.
func (r Reach) barrier(reason string) *barrier {
	b := &barrier{reason: reason, expires: reason == throughAssign, unknown: r.Unknown, dependencies: make([]dependency, len(r.Parameters))}
	for i, p := range r.Parameters {
		b.dependencies[i] = dependency{p, p.version.Load()}
	}
	return b
}

package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

// The limits of a model, with its functions written out.
const (
	maxNodes   = 1 << 20
	maxNesting = 64
)

// A builder turns a file into a graph.
type builder struct {
	open      format.Opener
	functions map[string]*format.Function
	texts     *texts

	inputs, outputs []Port
	labels          map[*edge][]string // of each ZipMap's columns
	specs           map[*node]*spec

	initializers map[*format.Tensor]*edge // outside functions
	roles        map[*edge]role
	unread       []ten // of the file's tensors
	foldable     int   // the bytes that constants may yet grow by

	nodes   int
	missing map[string]bool
}

func newBuilder(open format.Opener) *builder {
	return &builder{
		open: open, functions: map[string]*format.Function{}, texts: new(texts), labels: map[*edge][]string{}, specs: map[*node]*spec{},
		initializers: map[*format.Tensor]*edge{}, roles: map[*edge]role{}, foldable: foldableBytes, missing: map[string]bool{},
	}
}

// A scope gives names their meaning, in a graph or in one call of a function.
type scope struct {
	outer  *scope
	graph  *graph
	edges  map[string]*edge
	opsets map[string]int
	given  map[string]*format.Attribute // to the function
	depth  int
}

func functionKey(domain, name, overload string) string {
	return qualified(domain, name) + ":" + overload
}

// qualified returns the name of an operator in [operators].
func qualified(domain, op string) string {
	return strings.TrimPrefix(standard(domain)+"."+op, ".")
}

// standard gives the standard domain one name.
func standard(domain string) string {
	if domain == "ai.onnx" {
		return ""
	}
	return domain
}

// withOpsets returns the versions of the domains, with some changed.
func withOpsets(versions map[string]int, changes []*format.Opset) map[string]int {
	changed := map[string]int{}
	maps.Copy(changed, versions)
	for _, o := range changes {
		changed[standard(o.Domain)] = int(o.Version)
	}
	return changed
}

// build returns the graph of a file, as it is written. It fails with all that we lack.
func (b *builder) build(m *format.Model) *graph {
	for _, f := range m.Functions {
		b.functions[functionKey(f.Domain, f.Name, f.Overload)] = f
	}
	g := b.graph(m.Graph, &scope{opsets: withOpsets(nil, m.Opsets)})
	for _, port := range inputPorts(m.Graph) {
		b.noting("", func() { b.inputs = append(b.inputs, portOf(port, true)) })
	}
	for i, port := range m.Graph.Outputs {
		b.noting("", func() {
			p := portOf(port, false)
			p.Labels = b.labels[g.outputs[i].original()]
			b.outputs = append(b.outputs, p)
		})
	}
	b.texts.used = b.texts.used || slices.ContainsFunc(b.inputs, func(p Port) bool { return p.Text })
	if len(b.missing) > 0 {
		fail("not supported: %s", strings.Join(slices.Sorted(maps.Keys(b.missing)), "; "))
	}
	return g
}

// noting runs fn, and notes what it refuses, after a prefix.
func (b *builder) noting(prefix string, fn func()) {
	err := attempt(fn)
	if feature, ok := errors.AsType[unsupported](err); ok {
		b.missing[prefix+string(feature)] = true
	} else if err != nil {
		panic(failure{err})
	}
}

func (b *builder) graph(stored *format.Graph, outer *scope) *graph {
	g := new(graph)
	s := &scope{outer, g, map[string]*edge{}, outer.opsets, outer.given, outer.depth + 1}
	if len(stored.Sparse) > 0 {
		b.missing["sparse initializers"] = true
	}
	for _, t := range stored.Initializers {
		e := s.define(t.Name)
		b.noting("", func() { b.setConstant(e, t) })
		if s.given == nil {
			b.initializers[t] = e
		}
	}
	for _, port := range inputPorts(stored) {
		g.inputs = append(g.inputs, s.define(port.Name))
	}
	b.add(stored.Nodes, s, nil)
	for _, port := range stored.Outputs {
		if g.outputs = append(g.outputs, s.find(port.Name)); s.find(port.Name) == nil {
			fail("the output %q is left out", port.Name)
		}
	}
	g.sort()
	return g
}

// inputPorts returns the inputs of a graph, without the initializers that some files list among them.
func inputPorts(g *format.Graph) []*format.Port {
	stored := map[string]bool{}
	for _, t := range g.Initializers {
		stored[t.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(p *format.Port) bool { return stored[p.Name] })
}

func (s *scope) define(name string) *edge {
	if _, taken := s.edges[name]; taken {
		fail("%q is defined twice", name)
	}
	s.edges[name] = &edge{name: name, graph: s.graph}
	return s.edges[name]
}

// find returns the edge of a name, which is nil if a call has left it out.
func (s *scope) find(name string) *edge {
	for ; s != nil; s = s.outer {
		if e, ok := s.edges[name]; ok {
			return e
		}
	}
	fail("%q is used, but nothing defines it", name)
	return nil
}

// add adds nodes, in any order. results has the edges that some of their outputs are to be.
func (b *builder) add(nodes []*format.Node, s *scope, results map[string]*edge) {
	if b.nodes += len(nodes) + 1; b.nodes > maxNodes || s.depth > maxNesting {
		fail("with its functions written out, it has more than %d nodes, or nests them more than %d deep", maxNodes, maxNesting)
	}
	specs := make([]*spec, len(nodes))
	for i, stored := range nodes {
		n := &node{op: qualified(stored.Domain, stored.Op), name: stored.Name, out: make([]*edge, len(stored.Outputs))}
		for j, name := range stored.Outputs {
			if name == "" {
				continue
			}
			if n.out[j] = s.define(name); results[name] != nil {
				n.out[j], s.edges[name] = results[name], results[name]
				delete(results, name)
			}
			n.out[j].from = n
		}
		if specs[i] = newSpec(b, s, n, stored); n.op == "Constant" {
			b.noting("Constant with ", specs[i].defineConstant)
		}
	}
	for name := range results {
		fail("a function does not compute its output %q", name)
	}
	for i, stored := range nodes {
		for _, name := range stored.Inputs {
			var e *edge
			if name != "" {
				e = s.find(name)
			}
			specs[i].in = append(specs[i].in, e)
		}
		b.implement(specs[i], stored)
	}
}

// implement gives a node its kernel, or else puts the nodes of a function in its place.
func (b *builder) implement(n *spec, stored *format.Node) {
	domain := standard(stored.Domain)
	op, function := findOperator(domain, stored.Op, n.opset), b.functions[functionKey(domain, stored.Op, stored.Overload)]
	switch latest, known := latestOpsets[domain]; {
	case n.op == "Constant":
	case function != nil && (op == nil || domain != ""):
		b.call(function, n)
	case known && n.opset > latest:
		b.missing[fmt.Sprintf("opset %d of %s (the latest is %d)", n.opset, domainName(domain), latest)] = true
	case known && n.opset < 1:
		fail("it uses %s, but names no opset of %s", n.op, domainName(domain))
	case op == nil:
		b.missing[n.op] = true
	default:
		b.noting(n.op+" with ", func() {
			if err := attempt(func() { n.kernel = op(n) }); err != nil {
				fail("%v: %w", n.node, err)
			}
			n.checkAttributes()
		})
		b.noteRoles(n.node)
		b.specs[n.node] = n
	}
}

func domainName(domain string) string {
	if domain == "" {
		return "ai.onnx"
	}
	return domain
}

// call writes out a function for one node.
func (b *builder) call(f *format.Function, n *spec) {
	if len(n.in) > len(f.Inputs) || len(n.out) > len(f.Outputs) {
		fail("%v has more inputs or outputs than its function", n.node)
	}
	s := &scope{nil, n.scope.graph, map[string]*edge{}, withOpsets(n.scope.opsets, f.Opsets), map[string]*format.Attribute{}, n.scope.depth + 1}
	for _, a := range f.Defaults {
		s.given[a.Name] = a
	}
	maps.Copy(s.given, n.attributes)
	for i, name := range f.Inputs {
		if s.edges[name] = nil; i < len(n.in) {
			s.edges[name] = n.in[i]
		}
	}
	results := map[string]*edge{}
	for i, e := range n.out {
		if e != nil {
			results[f.Outputs[i]] = e
		}
	}
	b.add(f.Nodes, s, results)
}

package parquet

import (
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tinyrepl/tinyrepl/datasets/internal/value"
)

// A node is a field of the schema. Each leaf is stored as a column, in which every value has two levels, as in
// Google's Dremel: how many of the optional and repeated fields above it are defined, and which of them repeats.
type node struct {
	format.SchemaElement
	children               []*node
	definition, repetition int // the levels at which it is there, and at which it repeats
	first, end             int // the numbers of its leaves
}

const maxDepth = 100

// parseSchema returns the top fields of a tree that is listed depth first, and the number of its leaves.
func parseSchema(elements []format.SchemaElement) (fields []*node, leaves int) {
	var parse func(parent *node, depth int) *node
	parse = func(parent *node, depth int) *node {
		need(len(elements) > 0 && depth < maxDepth, "its schema is cut off or nested too deeply")
		n := &node{SchemaElement: elements[0], definition: parent.definition, repetition: parent.repetition, first: leaves}
		elements = elements[1:]
		if depth > 0 && n.RepetitionType.V != format.Required {
			n.definition++
		}
		if depth > 0 && n.repeated() {
			n.repetition++
		}
		for range n.NumChildren.V {
			n.children = append(n.children, parse(n, depth+1))
		}
		if n.children == nil {
			need(depth > 0 && n.Type.Valid, "its schema has no columns, or one with no type")
			leaves++
		}
		n.end = leaves
		return n
	}
	root := parse(&node{}, 0)
	need(len(elements) == 0, "its schema is not one tree")
	return root.children, leaves
}

func (n *node) repeated() bool { return n.RepetitionType.V == format.Repeated }

func (n *node) converted(t deprecated.ConvertedType) bool {
	return n.ConvertedType.Valid && n.ConvertedType.V == t
}

func logical[T any](n *node) bool {
	_, ok := any(n.LogicalType.Value).(*T)
	return ok
}

// wrapsList reports whether n stands for the repeated field in it.
func (n *node) wrapsList() bool {
	marked := n.converted(deprecated.List) || n.converted(deprecated.Map) || logical[format.ListType](n) || logical[format.MapType](n)
	return marked && len(n.children) == 1 && n.children[0].repeated()
}

// wrapsElement reports whether n, the repeated field of a list, stands for its only field. In some old files it is the element itself.
func (n *node) wrapsElement(list *node) bool {
	return len(n.children) == 1 && !n.children[0].repeated() && n.Name != "array" && n.Name != list.Name+"_tuple"
}

// field assembles a field, whose first values must have the given level of repetition.
func (r *Rows) field(n *node, repetition int) any {
	if n.repeated() {
		return r.list(n, n, repetition)
	} else if r.absent(n, repetition) {
		return nil
	}
	return r.present(n, repetition)
}

// present assembles a field that is not null, or one element of a repeated field.
func (r *Rows) present(n *node, repetition int) any {
	switch {
	case n.children == nil:
		return r.take(n, n.definition, repetition)
	case n.wrapsList() && n.children[0].wrapsElement(n):
		return r.list(n.children[0], n.children[0].children[0], repetition)
	case n.wrapsList():
		return r.field(n.children[0], repetition)
	}
	fields := make(map[string]any, len(n.children))
	r.bytes += value.RecordBytes
	for _, child := range n.children {
		fields[child.Name] = r.field(child, repetition)
	}
	return fields
}

// list assembles a repeated field, of which element is itself or its only field.
func (r *Rows) list(n, element *node, repetition int) any {
	if r.absent(n, repetition) {
		return []any{}
	}
	var elements []any
	for c := r.column(n); elements == nil || c.more() && c.repetition == n.repetition; repetition = n.repetition {
		if element == n {
			elements = append(elements, r.present(n, repetition))
		} else {
			elements = append(elements, r.field(element, repetition))
		}
	}
	return value.List(elements)
}

// absent reports whether a field is null or empty, and if so takes the entry that says it from each of its columns.
func (r *Rows) absent(n *node, repetition int) bool {
	c := r.column(n)
	if need(c.more(), "it has fewer values than rows"); c.definition >= n.definition {
		return false
	}
	r.takeAll(n, n.definition-1, repetition)
	return true
}

func (r *Rows) takeAll(n *node, definition, repetition int) {
	if n.children == nil {
		r.take(n, definition, repetition)
	}
	for _, child := range n.children {
		r.takeAll(child, definition, repetition)
	}
}

// take returns the next value of a leaf, which must have the given levels.
func (r *Rows) take(leaf *node, definition, repetition int) (v any) {
	c := r.column(leaf)
	need(c.more() && c.definition == definition && c.repetition == repetition, "its values do not line up into rows")
	if c.peeked = false; definition == leaf.definition {
		v = c.values()
	}
	if r.values, r.bytes = r.values+1, r.bytes+value.Bytes(v); r.values > maxRowValues || r.bytes > maxRowBytes {
		panic(fault{errRowTooLarge})
	}
	return v
}

// column returns that of the first leaf of n.
func (r *Rows) column(n *node) *column {
	if r.columns[n.first] == nil {
		for n.children != nil {
			n = n.children[0]
		}
		r.columns[n.first] = r.file.openColumn(n, &r.chunks[n.first])
	}
	return r.columns[n.first]
}

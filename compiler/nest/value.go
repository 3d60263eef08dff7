package nest

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Value is a scalar expression of loop variables. Values come from a Table, so equal ones are the same pointer.
type Value struct {
	Kind   ValueKind
	Op     graph.Op
	DType  graph.DType
	Args   []*Value
	Bits   uint64
	Buffer *Buffer
	At     []index.Expr
	Over   []*index.Var

	Deps []*index.Var // the loop variables that it depends on
	Data []*index.Var // the variables in At that stand for other values
	id   int
}

// A ValueKind says what a value is.
type ValueKind uint8

// The kinds of value.
const (
	Compute  ValueKind = iota // the elementwise Op of Args; a Const of Bits; or a Random of key and counter
	Load                      // Buffer at At, or a Uint32 word of its bytes from there on; 0 if there is an Args[0] and it is false
	Position                  // At[0]
	Inside                    // 0 <= At[0] < At[1], which is a size
	Total                     // Args[0] combined by Op over the nest's Over variables; Bits counts its masks if the innermost is that of a sparse factor
	Fallback                  // Args[0] where that is finite, and elsewhere the sum of Args[1] over its own Over variables
	Inner                     // the sum of Args[0] times Args[1] over its one Over variable
)

// Mentions reports whether the value depends on any of the variables.
func (v *Value) Mentions(vars ...*index.Var) bool {
	return slices.ContainsFunc(vars, func(x *index.Var) bool { return slices.Contains(v.Deps, x) })
}

// Operands returns the values that v is computed from.
func (v *Value) Operands() []*Value {
	operands := slices.Clip(v.Args)
	for _, data := range v.Data {
		operands = append(operands, data.Def.(*Value))
	}
	return operands
}

// A Table makes values.
type Table struct {
	values map[valueKey]*Value
	data   map[dataKey]*index.Var
}

type valueKey struct {
	buffer *Buffer
	rest   string
}

type dataKey struct {
	def  *Value
	size string
}

// NewTable returns an empty table.
func NewTable() *Table { return &Table{map[valueKey]*Value{}, map[dataKey]*index.Var{}} }

// Make returns the value that v describes.
func (t *Table) Make(v Value) *Value {
	text := binary.AppendUvarint(append(make([]byte, 0, 128), byte(v.Kind), byte(v.Op), byte(v.DType), byte(len(v.Args))), v.Bits)
	for _, arg := range v.Args {
		text = binary.AppendUvarint(text, uint64(arg.id))
	}
	text = index.AppendKey(text, v.At...)
	if known := t.values[valueKey{v.Buffer, string(text)}]; known != nil {
		return known
	}
	return t.add(valueKey{v.Buffer, string(text)}, v)
}

func (t *Table) add(key valueKey, v Value) *Value {
	v.id, v.Deps, v.Data = len(t.values), nil, nil
	for _, arg := range v.Args {
		v.Deps = union(v.Deps, arg.Deps...)
	}
	v.Deps = slices.DeleteFunc(v.Deps, func(x *index.Var) bool { return slices.Contains(v.Over, x) })
	for _, e := range v.At {
		e.Atoms(func(a *index.Atom) {
			switch {
			case a.Kind != index.Variable:
			case a.Var.Def == nil:
				v.Deps = union(v.Deps, a.Var)
			default:
				v.Deps, v.Data = union(v.Deps, a.Var.Deps...), union(v.Data, a.Var)
			}
		})
	}
	t.values[key] = &v
	return &v
}

func union[T comparable](set []T, more ...T) []T {
	for _, x := range more {
		if !slices.Contains(set, x) {
			set = append(set, x)
		}
	}
	return set
}

// Const returns a constant.
func (t *Table) Const(dtype graph.DType, bits uint64) *Value {
	return t.Make(Value{Op: graph.Const, DType: dtype, Bits: bits})
}

// Compute returns an elementwise op of the arguments.
func (t *Table) Compute(op graph.Op, dtype graph.DType, args ...*Value) *Value {
	if op == graph.Cast && args[0].DType == dtype {
		return args[0]
	}
	if op == graph.Bitcast && args[0].Kind == Compute && args[0].Op == graph.Const && dtype.Size() == 8 {
		return t.Const(dtype, args[0].Bits)
	}
	return t.Make(Value{Op: op, DType: dtype, Args: args})
}

// Total returns a term combined by an op over the Over variables of its nest.
func (t *Table) Total(op graph.Op, term *Value) *Value {
	return t.Make(Value{Kind: Total, Op: op, DType: term.DType, Args: []*Value{term}})
}

// Fallback returns a quick way to a sum, to be mended by adding up a term over some variables wherever it is not finite.
func (t *Table) Fallback(quick, term *Value, over []*index.Var) *Value {
	own, r := index.NewVars(Sizes(over)), &Rewriter{Table: t, Vars: map[*index.Var]index.Expr{}}
	for i, v := range over {
		r.Vars[v] = own[i].Expr()
	}
	return t.Make(Value{Kind: Fallback, DType: quick.DType, Args: []*Value{quick, r.Value(term)}, Over: own})
}

// Position returns the value of an index expression.
func (t *Table) Position(dtype graph.DType, e index.Expr) *Value {
	return t.Make(Value{Kind: Position, DType: dtype, At: []index.Expr{e}})
}

// Size returns a size as an Int64.
func (t *Table) Size(s size.Size) *Value {
	if s.IsOpen() {
		return t.Position(graph.Int64, index.Of(s))
	}
	return t.Const(graph.Int64, uint64(s.Fixed()))
}

// Inside returns whether a position lies within a shape, or nil if it is sure to.
func (t *Table) Inside(at []index.Expr, shape []size.Size) *Value {
	var all *Value
	for i, e := range at {
		if e.Within(shape[i]) {
			continue
		}
		all = t.Both(all, t.Make(Value{Kind: Inside, DType: graph.Bool, At: []index.Expr{e, index.Of(shape[i])}}))
	}
	return all
}

// Both returns whether two conditions hold, where nil is one that always does.
func (t *Table) Both(x, y *Value) *Value {
	if x == nil || y == nil {
		return cmp.Or(x, y)
	}
	return t.Compute(graph.And, graph.Bool, x, y)
}

// NewArray returns the current element of a new row-major buffer with an axis for each variable.
func (t *Table) NewArray(dtype graph.DType, device string, vars []*index.Var) *Value {
	return t.Load((&Buffer{DType: dtype, Shape: Sizes(vars), Device: device}).RowMajor(), index.Exprs(vars))
}

// Load returns an element of a buffer. A position outside it gives 0, so no load ever strays.
func (t *Table) Load(b *Buffer, at []index.Expr) *Value {
	v := Value{Kind: Load, DType: b.DType, Buffer: b, At: at}
	if inside := t.Inside(at, b.Shape); inside != nil {
		v.Args = []*Value{inside}
	}
	return t.Make(v)
}

// Word returns the four bytes from a position of a buffer of narrow elements on, which must all be in it.
// Before the tile pass, that must be Visible, so that no other pass takes it apart.
func (t *Table) Word(b *Buffer, at ...index.Expr) *Value {
	return t.Make(Value{Kind: Load, DType: graph.Uint32, Buffer: b, At: at})
}

// Index returns an Int64 value that is sure to lie in [0, end) as an index expression.
func (t *Table) Index(def *Value, end size.Size) index.Expr {
	key := dataKey{def, string(end.AppendKey(nil))}
	if t.data[key] == nil {
		v := index.Over(end)
		v.Def, v.Deps, t.data[key] = def, def.Deps, v
	}
	return t.data[key].Expr()
}

// Walk calls visit once for each value that the roots need, operands first. It goes under a Total only if deep is set.
// It never goes into the term of a Fallback, which is so seldom needed that no plan should heed it.
func Walk(roots []*Value, deep bool, visit func(*Value)) {
	seen := map[int]uint64{} // a bit for each value; those of one nest have numbers near one another
	var walk func(*Value)
	walk = func(v *Value) {
		if v == nil || seen[v.id/64]>>(v.id%64)&1 != 0 {
			return
		}
		seen[v.id/64] |= 1 << (v.id % 64)
		for _, data := range v.Data {
			walk(data.Def.(*Value))
		}
		for i, arg := range v.Args {
			if (deep || v.Kind != Total) && (i == 0 || v.Kind != Fallback) {
				walk(arg)
			}
		}
		visit(v)
	}
	for _, v := range roots {
		walk(v)
	}
}

// A Rewriter copies values with changes.
type Rewriter struct {
	*Table
	Vars    map[*index.Var]index.Expr // what variables become
	Replace func(*Value) *Value       // if set, has the last word on each copy
	done    map[*Value]*Value
}

// With returns a rewriter that puts an expression in place of a variable.
func (t *Table) With(v *index.Var, e index.Expr) *Rewriter {
	return &Rewriter{Table: t, Vars: map[*index.Var]index.Expr{v: e}}
}

// Replacing returns a rewriter that puts one value in place of another.
func (t *Table) Replacing(old, by *Value) *Rewriter {
	return &Rewriter{Table: t, done: map[*Value]*Value{old: by}}
}

// Value returns the changed copy of v, which may be nil.
func (r *Rewriter) Value(v *Value) *Value {
	if v == nil || r.done[v] != nil {
		return r.done[v]
	}
	c := *v
	c.Args, c.At = make([]*Value, len(v.Args)), make([]index.Expr, len(v.At))
	for i, arg := range v.Args {
		c.Args[i] = r.Value(arg)
	}
	for i, e := range v.At {
		c.At[i] = e.Subst(r.variable)
	}
	made := r.Make(c)
	if r.Replace != nil {
		made = r.Replace(made)
	}
	if r.done == nil {
		r.done = map[*Value]*Value{}
	}
	r.done[v] = made
	return made
}

func (r *Rewriter) variable(v *index.Var) index.Expr {
	if v.Def != nil {
		return r.Index(r.Value(v.Def.(*Value)), v.Size)
	}
	if e, changed := r.Vars[v]; changed {
		return e
	}
	return v.Expr()
}

// Stores returns changed copies of stores.
func (r *Rewriter) Stores(stores []Store) []Store {
	copies := make([]Store, len(stores))
	for i, s := range stores {
		copies[i] = Store{r.Value(s.Place), r.Value(s.Value)}
	}
	return copies
}

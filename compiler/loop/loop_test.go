package loop_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

type vars = []*index.Var

// A product is y[i, j] = the sum over k of a[i, k] * b[k, j], with its tree.
type product struct {
	*loop.Tree
	*nest.Program
	i, j, k *index.Var
	a, b, y *nest.Value
}

func newProduct(rows, columns, terms int) product {
	p := product{Program: &nest.Program{Table: nest.NewTable()}, i: index.NewVar(rows), j: index.NewVar(columns), k: index.NewVar(terms)}
	p.a, p.b, p.y = p.array(p.i, p.k), p.array(p.k, p.j), p.array(p.i, p.j)
	total := p.Total(graph.Add, p.Compute(graph.Mul, graph.Float32, p.a, p.b))
	p.Inputs = []*nest.Buffer{p.a.Buffer, p.b.Buffer}
	p.Tree = loop.New(p.Table, &nest.Nest{Kind: nest.Contract, Axes: vars{p.i, p.j}, Over: vars{p.k}, Stores: []nest.Store{{Place: p.y, Value: total}}})
	return p
}

func (p product) array(axes ...*index.Var) *nest.Value { return p.NewArray(graph.Float32, "cpu", axes) }

// reader returns the tree of a nest that copies y, or its transpose, and that tree's outermost loop.
func (p product) reader(transposed bool) (*loop.Tree, *index.Var) {
	r, c := index.Over(p.i.Size), index.Over(p.j.Size)
	at := vars{r, c}
	if transposed {
		at = vars{c, r}
	}
	return loop.New(p.Table, &nest.Nest{Axes: vars{r, c}, Stores: []nest.Store{{Place: p.array(r, c), Value: p.Load(p.y.Buffer, index.Exprs(at))}}}), r
}

// scatter returns the tree of y[i, 0] += a[i, k] for each k in turn.
func (p product) scatter() *loop.Tree {
	place := p.Load(p.y.Buffer, []index.Expr{p.i.Expr(), index.Const(0)})
	store := nest.Store{Place: place, Value: p.Compute(graph.Add, graph.Float32, place, p.a)}
	return loop.New(p.Table, &nest.Nest{Kind: nest.Serial, Axes: vars{p.i}, Over: vars{p.k}, Stores: []nest.Store{store}})
}

func TestChanges(t *testing.T) {
	for _, c := range []struct {
		change func(p *product)
		want   string
	}{
		{func(*product) {}, "for v0 < 20| for v1 < 20|  sum|   for v2 < 100|    term|  store"},
		{func(p *product) { p.Reorder(p.j, p.Split(p.i, 6)[0]) }, "for v0 < 20| for v1 < 6|  for v2 < 4|   sum|    for v3 < 100|     term|   store"},
		{func(p *product) { p.Parallelize(0, p.Tile(p.Fuse(p.i, p.j), 64)) }, "parallel v0 < 7| for v1 < 400, 64 at a time|  sum|   for v2 < 100|    term|  store"},
		{func(p *product) {
			loops := p.Split(p.j, 2, 8)
			p.Unroll(loops[1])
			p.Vectorize(loops[2])
		}, "for v0 < 20| for v1 < 2|  unrolled v2 < 2|   vector v3 < 8|    sum|     for v4 < 100|      term|    store"},
		{func(p *product) { p.SumInBlocks(p.Tile(p.k, 25)) }, "for v0 < 20| for v1 < 20|  sum|   for v2 < 4|    sum|     for v3 < 100, 25 at a time|      term|  store"},
		{func(p *product) { p.SplitSum(p.k, 3, vars{p.i, p.j}) }, "for v0 < 3| for v1 < 20|  for v2 < 20|   sum|    for v3 < 100, 34 at a time|     term|   store"},
		{func(p *product) { p.CacheWrite(p.i) }, "for v0 < 20| produce local float32[20]|  for v1 < 20|   sum|    for v2 < 100|     term|   store| for v1 < 20|  store"},
		{func(p *product) { p.Accumulate(p.k, p.j) }, "for v0 < 20| for v1 < 20|  store| for v2 < 100|  for v1 < 20|   sum|    term|   store"},
		{func(p *product) {
			copier := p.Pack(p.a, p.i, p.k)
			if p.ComputeAt(p.i, loop.New(p.Table, copier), p.i) == nil {
				p.Localize(copier.Stores[0].Place.Buffer)
			}
		}, "for v0 < 20| produce local float32[20 100]|  for v1 < 100|   store| for v2 < 20|  sum|   for v1 < 100|    term|  store"},
		{func(p *product) {
			reader, row := p.reader(false)
			if reader.ComputeAt(row, p.Tree, p.i) == nil {
				t.Error("a loop of the producer was taken for one of the reader")
			}
		}, ""},
	} {
		p := newProduct(20, 20, 100)
		if err := refusal(func() { c.change(&p) }); (err != nil) != (c.want == "") {
			t.Errorf("%q: %v", c.want, err)
		} else if got := strings.ReplaceAll(strings.ReplaceAll(strings.TrimSpace(p.Tree.String()), "  ", " "), "\n", "|"); err == nil && got != c.want {
			t.Errorf("the tree is\n%s, not\n%s", got, c.want)
		} else if err := loop.Verify(p.Program, []*loop.Tree{p.Tree}); err != nil {
			t.Errorf("%q: %v", c.want, err)
		}
	}
}

func refusal(change func()) (illegal *loop.Illegal) {
	defer func() {
		if cause := recover(); cause != nil && !errors.As(cause.(error), &illegal) {
			panic(cause)
		}
	}()
	change()
	return nil
}

func TestIllegalChangesAreRefused(t *testing.T) {
	for want, change := range map[string]func(p product){
		"Split: the loop may be shorter than one run":              func(p product) { p.Split(p.i, 32) },
		"Split: a position would be added twice":                   func(p product) { p.scatter().Split(p.i, 8) },
		"Split: the loop is not a plain one":                       func(p product) { p.Tile(p.i, 8); p.Split(p.i, 4) },
		"Fuse: the loops are not directly inside one another":      func(p product) { p.Fuse(p.j, p.k) },
		"Reorder: the loops are not directly inside one another":   func(p product) { p.Reorder(p.k, p.j) },
		"Reorder: a tile would be outside the loop over the tiles": func(p product) { p.Reorder(p.i, p.Tile(p.i, 8)) },
		"Reorder: the steps of a scan or a scatter have an order":  func(p product) { s := p.scatter(); k := s.Split(p.k, 4); s.Reorder(k[1], k[0]) },
		"Vectorize: the steps are not a power of two":              func(p product) { p.Vectorize(p.j) },
		"Unroll: each step needs the one before":                   func(p product) { p.scatter().Unroll(p.k) },
		"Unroll: another stage is computed inside the loop":        func(p product) { p.CacheWrite(p.i); p.Unroll(p.i) },
		"Parallelize: the loops are not the outermost":             func(p product) { p.Parallelize(0, p.j) },
		"Parallelize: the steps are not independent": func(p product) {
			p.Accumulate(p.k, p.i)
			p.Root.Body = p.Root.Body[1:]
			p.Parallelize(0, p.k)
		},
		"Thread: idle threads would be waited for":              func(p product) { p.Thread(p.Split(p.k, 4, 1)[1]); p.Tile(p.i, 8); p.Thread(p.i) },
		"Accumulate: a result would be added twice":             func(p product) { p.Accumulate(p.k, p.Split(p.j, 8)[0]) },
		"SumInBlocks: the loop is not the outermost of a sum":   func(p product) { p.Tile(p.k, 10); p.SumInBlocks(p.k) },
		"SplitSum: the order is not one of the nest's axes":     func(p product) { p.SplitSum(p.k, 2, vars{p.i}) },
		"Pack: the value changes along another loop":            func(p product) { p.Pack(p.b, p.j) },
		"Transpose: the store is not that of a square of":       func(p product) { p.Transpose([]*nest.Value{p.a}) },
		"Localize: the buffer is not one that is computed at a": func(p product) { p.Localize(p.y.Buffer) },
		"Cooperate: the term is not a product of a row's":       func(p product) { p.Reorder(p.j, p.i); p.Cooperate(p.j, p.i, p.k, loop.GroupTile{}) },
	} {
		if err := refusal(func() { change(newProduct(20, 20, 100)) }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, and want %q", err, want)
		}
	}
}

func TestAProducerIsComputedAtALoopOnlyIfEachStepReadsItsOwnShare(t *testing.T) {
	for _, transposed := range []bool{false, true} {
		p := newProduct(20, 20, 100)
		reader, row := p.reader(transposed)
		before := reader.String()
		switch err := reader.ComputeAt(row, p.Tree, row); {
		case transposed && (err == nil || reader.String() != before):
			t.Errorf("a transpose took a row at a time:\n%v", reader)
		case !transposed && (err != nil || loop.Verify(p.Program, []*loop.Tree{reader}) != nil):
			t.Errorf("a copy did not: %v", err)
		}
	}
}

// The trees are put together by hand, or by changes that are each legal alone.
func TestTheVerifierFinds(t *testing.T) {
	joined := func(p product) (*loop.Tree, *index.Var) {
		reader, row := p.reader(false)
		if err := reader.ComputeAt(row, p.Tree, row); err != nil {
			t.Fatal(err)
		}
		return reader, row
	}
	for want, kernels := range map[string]func(p product) []*loop.Tree{
		"not written yet": func(p product) []*loop.Tree {
			reader, _ := p.reader(false)
			return []*loop.Tree{reader, p.Tree}
		},
		"it reads a buffer that is not written": func(p product) []*loop.Tree {
			p.Accumulate(p.k, p.i)
			p.Root.Body = p.Root.Body[1:] // without the zeros
			return []*loop.Tree{p.Tree}
		},
		"or is another's own": func(p product) []*loop.Tree {
			first, _ := joined(p)
			second, _ := p.reader(true)
			first.Localize(p.y.Buffer)
			return []*loop.Tree{first, second}
		},
		"a variable is used outside its loop": func(p product) []*loop.Tree {
			p.Root.Body = p.At(p.i).Body
			return []*loop.Tree{p.Tree}
		},
		"several tasks produce the same elements": func(p product) []*loop.Tree {
			if err := p.ComputeAt(p.j, loop.New(p.Table, p.Pack(p.a, p.i, p.k)), p.i); err != nil {
				t.Fatal(err)
			}
			p.Parallelize(0, p.i, p.j)
			return []*loop.Tree{p.Tree}
		},
		"the lanes of several loops": func(p product) []*loop.Tree {
			p.Vectorize(p.Split(p.i, 4)[1])
			p.Vectorize(p.Split(p.j, 4)[1])
			return []*loop.Tree{p.Tree}
		},
		"do not fit its group": func(p product) []*loop.Tree {
			p.Parallelize(32, p.i)
			p.Thread(p.j)
			return []*loop.Tree{p.Tree}
		},
	} {
		p := newProduct(20, 20, 100)
		if err := loop.Verify(p.Program, kernels(p)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, and want %q", err, want)
		}
	}
}

package walk

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type leaf struct {
	id    int
	inner *leaf // is never looked at
}

type embedded struct{ Scale *leaf }

type model struct {
	embedded
	RunningMean, QProj, LN1, WeightIH *leaf

	byValue leaf
	Tagged  *leaf `state:"w.0"`
	Xscript *leaf `tinyrepl:"script"`
	Hidden  *leaf `state:"-"`
	layers  []any
	numbers map[int][1]*leaf
	names   map[string]*leaf
	self    *model
	pool    sync.Pool
}

func newModel() *model {
	id := 0
	next := func() *leaf {
		id++
		return &leaf{id, &leaf{}}
	}
	m := &model{embedded: embedded{next()}, RunningMean: next(), QProj: next(), LN1: next(), WeightIH: next(), byValue: *next(), Tagged: next(), Xscript: next(), Hidden: next()}
	m.layers = []any{nil, embedded{next()}, &m.embedded, &m.embedded}
	m.numbers = map[int][1]*leaf{2: {next()}, 10: {next()}}
	m.names = map[string]*leaf{"-": next(), "b": next(), "c": nil}
	m.self = m
	m.pool.Put(next()) // which is machinery, and not searched
	return m
}

func TestFindNamesEveryPlace(t *testing.T) {
	var got []string
	for _, found := range Find[leaf](newModel()) {
		got = append(got, fmt.Sprint(found.Name, "=", found.Value.id))
	}
	want := strings.Fields(`scale=1 running_mean=2 q_proj=3 ln1=4 weight_ih=5 by_value=6 w.0=7 script=8
		layers.1.scale=10 layers.2.scale=1 layers.3.scale=1 numbers.2.0=11 numbers.10.0=12 names.-=13 names.b=14`)
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
	if found := Find[leaf](nil); found != nil {
		t.Errorf("nil holds %v", found)
	}
}

func TestNoSearchEntersATensor(t *testing.T) {
	if nodes := All[graph.Node](tensor.Ones(1)); nodes != nil {
		t.Errorf("found %d nodes", len(nodes))
	}
}

func TestAllListsEachOnce(t *testing.T) {
	m := newModel()
	all := All[leaf](m)
	for i, l := range all {
		if l.id != i+1 {
			t.Errorf("place %d has leaf %d", i, l.id)
		}
	}
	if len(all) != 14 || all[5] != &m.byValue {
		t.Errorf("got %d leaves, or a copy of a field", len(all))
	}
}

func split(values ...any) ([]*leaf, string, bool) {
	return Split[leaf]([]reflect.Value{reflect.ValueOf(values)})
}

func TestSplitKeysDifferByAllButTheLeaves(t *testing.T) {
	kinds := func() [][]any {
		a, b, n := &leaf{}, &leaf{}, 1
		return [][]any{
			{a}, {a, a}, {a, b}, {a, b, a}, {a, b, b}, {(*leaf)(nil)}, {nil}, {newModel()},
			{1}, {2}, {int64(1)}, {1.0}, {true}, {&n}, {&n, &n}, {&n, new(1)}, {"ab", "c"}, {"a", "bc"},
			{[]int(nil)}, {[]int{}}, {[]int{1}, []int{}}, {[]int{}, []int{1}},
			{map[string]*leaf{"a": a}}, {map[string]*leaf{"b": a}}, {map[string]int{"a": 1, "b": 2}}, {map[string]int{"a": 2, "b": 1}},
			{Names{}}, {Names{"A": "a", "B": "b"}}, {Names{"A": "b", "B": "a"}},
		}
	}
	seen, again := map[string]int{}, kinds()
	for i, values := range kinds() {
		_, key, _ := split(values...)
		if earlier, clash := seen[key]; clash {
			t.Errorf("kinds %d and %d have one key", earlier, i)
		}
		if _, other, _ := split(again[i]...); other != key {
			t.Errorf("kind %d has two keys", i)
		}
		seen[key] = i
	}
}

func TestSplitSaysWhenAKeyHoldsAnAddress(t *testing.T) {
	a, b := &leaf{}, &leaf{}
	if found, _, byAddress := split(b, 3, a, b); byAddress || !slices.Equal(found, []*leaf{b, a}) {
		t.Errorf("got %v, %v", found, byAddress)
	}
	adder := func(n int) func() int { return func() int { return n } }
	one, two := adder(1), adder(2)
	_, first, byAddress := split(one)
	if _, second, _ := split(two); first == second || !byAddress || one() == two() {
		t.Error("two closures of one function count as the same")
	}
}

func TestRebuildCopiesDeeply(t *testing.T) {
	type result struct {
		model *model
		data  []int
		err   error
	}
	old := result{newModel(), []int{1}, errors.New("kept")}
	replacement := &leaf{}
	built := Rebuild(reflect.ValueOf(old), func(*leaf) *leaf { return replacement }).Interface().(result)
	built.data[0] = 2
	if m := built.model; m == old.model || m.self != m || old.data[0] != 1 || !errors.Is(built.err, old.err) {
		t.Errorf("the copy is %+v", built)
	}
	if all := All[leaf](built); len(all) != 2 || all[0] != replacement { // and the one that is held by value
		t.Errorf("the copy holds %d leaves", len(all))
	}
	if len(All[leaf](old)) != 14 {
		t.Error("the original changed")
	}
}

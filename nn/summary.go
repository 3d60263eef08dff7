package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// LayerSummary calls run, which gives model an example input, and returns a table of its layers in the order in which they ran:
// the shape of each one's first output, and how many parameters it holds, with those of the layers inside it.
// The layers are those of [LayerNames]. Those with parameters that did not run come last. The totals count a tied weight once.
//
// run is called under tensor.NoGrad and in evaluation mode, so the model is left as it was. Nothing is computed unless run reads it.
func LayerSummary(model any, run func()) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "layer\ttype\toutput\tparameters\ttrainable")
	for _, r := range layerRows(model, run) {
		count := countOf(r.layer)
		if r.calls == 0 && count.trainable+count.frozen == 0 {
			continue
		}
		output := cmp.Or(r.output, "did not run")
		if r.calls > 1 {
			output += fmt.Sprintf(", %d calls", r.calls)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", cmp.Or(r.name, "(model)"), typeName(r.layer), output, grouped(count.trainable+count.frozen), grouped(count.trainable))
	}
	_ = table.Flush() // a Builder does not fail
	return text.String() + countOf(model).String()
}

type layerRow struct {
	point
	output string
	calls  int
}

// layerRows runs a model, and lists its layers once each: those that ran in the order in which they began, and then the others.
func layerRows(model any, run func()) (rows []*layerRow) {
	for _, m := range walk.All[Mode](model) {
		defer m.evaluating.Set(m.evaluating.On())
		m.evaluating.Set(true)
	}
	var mu sync.Mutex
	var all []*layerRow
	hooks, seen := new(Hook), map[any]bool{}
	defer hooks.Remove()
	for _, p := range points(model) {
		if seen[p.identity] {
			continue
		}
		r := &layerRow{point: p}
		seen[p.identity], all = true, append(all, r)
		hooks.attach(p, &hook{
			before: func(*tensor.Tensor) *tensor.Tensor {
				mu.Lock()
				defer mu.Unlock()
				if r.calls++; r.calls == 1 {
					rows = append(rows, r)
				}
				return nil
			},
			after: func(_, y *tensor.Tensor) *tensor.Tensor {
				mu.Lock()
				defer mu.Unlock()
				r.output = cmp.Or(r.output, shapeOf(y).String())
				return nil
			},
		})
	}
	tensor.NoGrad(run)
	return append(rows, slices.DeleteFunc(all, func(r *layerRow) bool { return r.calls > 0 })...)
}

// typeName returns the name of a layer's type without its package, or "-" if it has none.
func typeName(layer any) string {
	if f, is := layer.(*function); is {
		return f.name
	}
	_, name := walk.Unbox(layer)
	if t := reflect.TypeOf(layer); name == "" && t != nil {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		name = t.Name()
	}
	name, _, _ = strings.Cut(name, "[")
	return cmp.Or(name[strings.LastIndexAny(name, "*.")+1:], "-")
}

// A count is of the elements and bytes in a state dict.
type count struct{ trainable, frozen, buffers, bytes int }

func countOf(model any) (c count) {
	seen := map[*tensor.Tensor]bool{}
	for _, found := range walk.Find[tensor.Tensor](model) {
		t := found.Value
		switch {
		case seen[t]:
			continue
		case isTrainable(t):
			c.trainable += t.Size()
		case t.IsParameter():
			c.frozen += t.Size()
		default:
			c.buffers += t.Size()
		}
		seen[t], c.bytes = true, c.bytes+t.Size()*t.DType().Size()
	}
	return c
}

func (c count) String() string {
	return fmt.Sprintf("%s trainable, %s frozen, %s in buffers; %s bytes\n", grouped(c.trainable), grouped(c.frozen), grouped(c.buffers), grouped(c.bytes))
}

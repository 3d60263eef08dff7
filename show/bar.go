package show

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Bar shows how far a loop has come, and its latest metrics, on standard error. When that is not
// a terminal it prints a plain line every ten seconds and at the end.
type Bar struct {
	bar *display.Bar

	mu      sync.Mutex
	metrics []metric
}

type metric struct {
	name  string
	value number
}

// NewBar shows a bar of total steps. A total of 0 means that it is not known.
func NewBar(label string, total int) *Bar {
	b := &Bar{}
	b.bar = display.NewBar(label, int64(total), b.note)
	return b
}

// Add counts more steps, and sets metrics, which alternate between names and values:
//
//	bar.Add(1, "loss", loss, "lr", 1e-3)
//
// A value is a Go number or a tensor of one element. A tensor is read only when the bar is drawn,
// so most steps do not wait for the device. The bar is done when it reaches its total.
func (b *Bar) Add(steps int, metrics ...any) {
	if len(metrics)%2 != 0 {
		panic(tensor.Errorf("Bar.Add", "metrics alternate between names and values, but there are %d arguments", len(metrics)))
	}
	for pair := range slices.Chunk(metrics, 2) {
		name, ok := pair[0].(string)
		if !ok {
			panic(tensor.Errorf("Bar.Add", "the name of a metric is a string, not a %T", pair[0]))
		}
		b.set(metric{name, numberOf("Bar.Add", pair[1])})
	}
	b.bar.Add(int64(steps))
}

// Done ends a bar that will not reach its total, or has none. Otherwise it does nothing.
func (b *Bar) Done() { b.bar.Done() }

func (b *Bar) set(m metric) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.metrics, func(old metric) bool { return old.name == m.name }); i >= 0 {
		b.metrics[i] = m
	} else {
		b.metrics = append(b.metrics, m)
	}
}

func (b *Bar) note() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	parts := make([]string, len(b.metrics))
	for i, m := range b.metrics {
		parts[i] = m.name + " " + m.value.String()
	}
	return strings.Join(parts, ", ")
}

// Printf is fmt.Printf for use while a bar or a plot is live: the text goes above them.
// Lines that are printed in other ways, several at a time, may pick up the ends of live lines.
func Printf(format string, args ...any) { display.Print(fmt.Sprintf(format, args...)) }

package onnx

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// load returns a tensor of the file. A small one is read now, and stays on the host.
func (b *builder) load(t *format.Tensor) value {
	d, ok := t.Element.DType()
	bits, widened := t.Element.Packed()
	if !ok && bits == 0 && t.Element != format.String {
		refuse("the type %v", t.Element)
	}
	check := func(err error) {
		if err != nil {
			fail("the tensor %q: %w", t.Name, err)
		}
	}
	shape, err := t.Sizes()
	if check(err); t.Element == format.String {
		return of(b.strings(t.Strings).Reshape(shape...))
	}
	raw, err := t.Bytes(b.open)
	check(err)
	fill := func(dst []byte) error {
		if _, err := io.ReadFull(io.NewSectionReader(raw, 0, raw.Size()), dst[:raw.Size()]); err != nil {
			return fmt.Errorf("the tensor %q: %w", t.Name, err)
		}
		switch {
		case bits > 0:
			widen(dst, product(shape), bits, widened == tensor.Int8)
		case d == tensor.Bool:
			for i := range dst {
				dst[i] = min(dst[i], 1)
			}
		}
		return nil
	}
	if bits > 0 {
		d = widened
	}
	if fitsHost(shape) {
		return value{host: arrayOf(tensor.FromFunc(d, "cpu", fill, shape...))}
	}
	x := tensor.FromFunc(d, tensor.DefaultDevice(), fill, shape...)
	b.unread, b.foldable = append(b.unread, x), b.foldable+maxGrowth*bytesOf(of(x))
	return of(x)
}

// widen gives a byte to each of count elements that are packed at the start of data, lowest bits first.
func widen(data []byte, count, bits int, signed bool) {
	for i := count - 1; i >= 0; i-- {
		high := data[i*bits/8] << (8 - bits - i*bits%8)
		if data[i] = high >> (8 - bits); signed {
			data[i] = byte(int8(high) >> (8 - bits))
		}
	}
}

// readAll reads the file's tensors into their memory, on several threads.
func (b *builder) readAll() {
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range b.unread {
		readers.Go(func() error { return tensor.Try(func() { t.Realize() }) })
	}
	if err := readers.Wait(); err != nil {
		panic(failure{err})
	}
}

func (b *builder) setConstant(e *edge, t *format.Tensor) {
	e.constant, e.stored, e.from = b.load(t), t.Element, nil
}

// defineConstant does the work of a Constant node.
func (n *spec) defineConstant() {
	if !n.wants(0) {
		return
	}
	for name, a := range n.attributes {
		if t := tensorIn(a); t != nil && len(n.attributes) == 1 {
			n.builder.setConstant(n.out[0], t)
			return
		}
		refuse("the attribute %s", name)
	}
	fail("%v has no value", n.node)
}

// tensorIn returns an attribute as a tensor, or nil.
func tensorIn(a *format.Attribute) *format.Tensor {
	floats, ints := format.ElementOf(tensor.Float32), format.ElementOf(tensor.Int64)
	switch a.Kind {
	case format.FloatKind:
		return &format.Tensor{Element: floats, Floats: []float32{a.Float}}
	case format.IntKind:
		return &format.Tensor{Element: ints, Int64s: []int64{a.Int}}
	case format.StringKind:
		return &format.Tensor{Element: format.String, Strings: []string{a.String}}
	case format.FloatsKind:
		return &format.Tensor{Element: floats, Shape: []int64{int64(len(a.Floats))}, Floats: a.Floats}
	case format.IntsKind:
		return &format.Tensor{Element: ints, Shape: []int64{int64(len(a.Ints))}, Int64s: a.Ints}
	case format.StringsKind:
		return &format.Tensor{Element: format.String, Shape: []int64{int64(len(a.Strings))}, Strings: a.Strings}
	}
	return a.Tensor
}

// Constant folding replaces a node that reads only constants by its results, unless those are much larger, as a broadcast is.
// What is computed from weights stays in the graph, since they may be trained; the JIT folds that.
const (
	maxGrowth     = 16
	smallBytes    = 256 << 10
	foldableBytes = 64 << 20 // in all, beside what the file's own tensors may grow to
)

func bytesOf(v value) int {
	if v.tensor == nil {
		return 0
	}
	return v.size() * v.dtype().Size()
}

// simplify folds the constants of a graph and of its bodies, and rewrites their patterns.
func (b *builder) simplify(g *graph) {
	for _, n := range g.nodes {
		n.in = mapped(n.in, (*edge).original)
		for _, body := range n.bodies {
			b.simplify(body)
		}
		if !b.fold(n) {
			b.rewrite(n)
		}
	}
	g.sort()
}

func (b *builder) fold(n *node) bool {
	if n.random || n.bodies != nil || slices.ContainsFunc(n.in, func(e *edge) bool { return e != nil && !e.constant.present() }) {
		return false
	}
	a, read, written := &args{run: &run{ctx: context.Background(), device: tensor.DefaultDevice()}, node: n}, 0, 0
	for _, e := range n.in {
		if a.in = append(a.in, value{}); e != nil {
			a.in[len(a.in)-1], read = e.constant, read+bytesOf(e.constant)
		}
	}
	var results []value
	err := attempt(func() { // if it fails, so does a run that comes to it
		results = n.kernel(a)[:len(n.out)]
		for i, v := range results {
			if written += bytesOf(v); v.tensor != nil && fitsHost(v.shape()) {
				results[i] = value{host: arrayOf(v.tensor)}
			}
		}
	})
	isTensor := func(v value) bool { return v.tensor != nil || v.host != nil }
	if err != nil || written > min(maxGrowth*read+smallBytes, b.foldable) || !all(results, isTensor) {
		return false
	}
	b.foldable -= written
	for i, e := range n.out {
		if e != nil {
			e.constant, e.from = results[i], nil
		}
	}
	return true
}

func all[E any](list []E, is func(E) bool) bool {
	return !slices.ContainsFunc(list, func(e E) bool { return !is(e) })
}

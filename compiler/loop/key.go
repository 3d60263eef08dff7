package loop

import (
	"encoding/binary"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// Key returns a text that two trees for a CPU share only if they do the same, each to its own buffers. It lists those in the order of the text.
func (t *Tree) Key() (key string, buffers []*nest.Buffer) {
	k := &keyWriter{text: []byte(t.Name + " " + t.Stage.Device() + " "), numbers: map[any]int{}}
	k.stage(t.Stage)
	k.node(t.Root)
	return string(k.text), k.buffers
}

type keyWriter struct {
	text    []byte
	numbers map[any]int
	buffers []*nest.Buffer
}

func (k *keyWriter) ints(all ...int) {
	for _, x := range all {
		k.text = binary.AppendVarint(k.text, int64(x))
	}
}

func (k *keyWriter) flag(is bool) {
	if k.text = append(k.text, 0); is {
		k.text[len(k.text)-1] = 1
	}
}

// isNew writes the number of a pointer, and reports whether what it points to has yet to be written.
func isNew[T any](k *keyWriter, x *T) bool {
	number, known := k.numbers[x]
	if !known && x != nil {
		number = len(k.numbers) + 1
		k.numbers[x] = number
	}
	k.ints(number)
	return !known && x != nil
}

func list[T any](k *keyWriter, all []T, write func(T)) {
	k.ints(len(all))
	for _, x := range all {
		write(x)
	}
}

func (k *keyWriter) size(s size.Size) { k.text = s.AppendKey(k.text) }

func (k *keyWriter) variable(v *index.Var) {
	if isNew(k, v) {
		def, _ := v.Def.(*nest.Value)
		k.size(v.Size)
		k.value(def)
	}
}

func (k *keyWriter) expr(e index.Expr) {
	k.size(e.Const)
	list(k, e.Terms, func(t index.Term) {
		k.size(t.Times)
		k.ints(int(t.Kind))
		k.variable(t.Var)
		k.size(t.C)
		k.expr(t.X)
	})
}

func (k *keyWriter) buffer(b *nest.Buffer) {
	if isNew(k, b) {
		k.buffers = append(k.buffers, b)
		k.ints(int(b.DType))
		list(k, slices.Concat(b.Shape, b.Strides), k.size)
	}
}

func (k *keyWriter) value(v *nest.Value) {
	if isNew(k, v) {
		k.ints(int(v.Kind), int(v.Op), int(v.DType), int(v.Bits))
		list(k, v.Args, k.value)
		k.buffer(v.Buffer)
		list(k, v.At, k.expr)
		list(k, v.Over, k.variable)
	}
}

func (k *keyWriter) stage(s *Stage) {
	if !isNew(k, s) {
		return
	}
	k.ints(int(s.Kind), int(s.Order), s.Run)
	list(k, s.Axes, k.variable)
	list(k, s.Over, k.variable)
	list(k, s.Stores, func(store nest.Store) { list(k, []*nest.Value{store.Place, store.Value}, k.value) })
	list(k, s.Limits, func(limit nest.Limit) {
		k.variable(limit.Var)
		k.value(limit.End)
	})
	list(k, s.lets, func(l let) {
		list(k, l.vars, k.variable)
		list(k, l.values, k.expr)
	})
	list(k, []*nest.Value{s.Guard, s.FirstTerm, s.FirstResult}, k.value)
	list(k, s.Shared, func(pair [2]*nest.Buffer) { list(k, pair[:], k.buffer) })
	k.buffer(s.Scratch)
}

func (k *keyWriter) node(n *Node) {
	k.stage(n.Stage)
	switch op := n.Op.(type) {
	case *For:
		k.ints('f', int(op.Kind), op.Per)
		k.flag(op.IsTile)
		k.flag(op.Summed)
		k.variable(op.Var)
		list(k, []index.Expr{op.From, op.To, index.Of(op.Steps)}, k.expr)
		k.value(op.Limit)
	case *Sum:
		k.ints('s', op.Accumulators)
	case *Term:
		k.ints('t')
	case *Store:
		k.ints('w', op.Side)
		list(k, op.Transposed, k.value)
	case *If:
		k.ints('i')
		k.value(op.Condition)
	case *Speculate:
		k.ints('r')
	case *Produce:
		k.ints('p')
		list(k, op.Shares, k.variable)
		list(k, op.Local, k.buffer)
	case *Prefetch:
		k.ints('a')
		k.buffer(op.Buffer)
		list(k, op.At, k.expr)
	case nil:
	default:
		panic("loop: a statement has no key")
	}
	list(k, n.Body, k.node)
}

package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// signedBytes returns the buffers of Uint8 that a kernel reads mostly as Int8. It declares them so,
// since a load extends a sign for nothing.
func signedBytes(stages []*loop.Stage) map[*nest.Buffer]bool {
	lead := map[*nest.Buffer]int{} // of the signed loads over the others
	for _, s := range stages {
		nest.Walk(s.Roots(), true, func(v *nest.Value) {
			if v.Kind == nest.Load && v.DType == graph.Uint8 {
				lead[v.Buffer] -= nest.Typical(v.Deps)
			} else if isSignedByte(v) {
				lead[v.Args[0].Buffer] += 2 * nest.Typical(v.Deps)
			}
		})
	}
	signed := map[*nest.Buffer]bool{}
	for b, count := range lead {
		signed[b] = count > 0
	}
	return signed
}

func isSignedByte(v *nest.Value) bool {
	return v.Kind == nest.Compute && v.Op == graph.Bitcast && v.DType == graph.Int8 && v.Args[0].Kind == nest.Load && v.Args[0].DType == graph.Uint8
}

// load reads an element as a type of its size, whatever sign its buffer is declared with.
func (p *point) load(v *nest.Value, as graph.DType) *ir.Instr {
	x := p.Load(p.place(v))
	if x.Buffer.Elem == elems[as] {
		return x
	}
	return p.wrap(p.Bitcast(x, kindOf(as)), as)
}

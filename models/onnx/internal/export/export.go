// Package export writes a function of tensors as an ONNX graph.
//
// Go code sees sizes as ints, so a trace has the numbers of one call. To leave sizes open, the function is traced at many:
//
//	trace.go, capture.go   run it on placeholders, and list the ops
//	axes.go                finds the axes that can vary, and those that must vary together
//	survey.go              chooses the sizes, and sorts the traces into classes of one structure
//	fit.go, guess.go       write each number of the main class as a formula of the open sizes
//	check.go               holds that program against the other classes, such as that of a batch of one
//	watch.go               sees which sizes the user's code reads
//	verify.go              traces every combination of those, and finds the sizes that the file may serve
//
// The other files translate the program. guard.go has it refuse all other sizes, and file.go writes it.
package export

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Sizes says which sizes are open.
type Sizes struct {
	Names  map[string][]string // of each axis of some inputs, or "" for a fixed one; if nil, all that can be are open
	Limits map[string]int      // the greatest size of some names

	Sampled bool // the user's code is trusted as ours is
	Budget  int  // how many ops may be traced to verify the sizes that have no limit
}

// Budget is that of an export: about a minute.
const Budget = 1 << 25

// Model returns the ONNX model of a function.
func Model(fn func(state.Dict) state.Dict, example state.Dict, sizes Sizes) (m *format.Model, err error) {
	f, err := newFunction(fn, example, sizes)
	if err != nil {
		return nil, err
	}
	var p *program
	if sizes.Names == nil {
		p, err = f.asOpenAsPossible()
	} else {
		p, err = f.withNamedAxes()
	}
	if err != nil {
		return nil, err
	}
	err = attempt(func() { m = translate(p) })
	return m, err
}

// A failure is what this package panics with, and attempt returns.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func attempt(fn func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			panic(r)
		}
	}()
	return tensor.Try(fn)
}

func mapped[A, B any](list []A, to func(A) B) []B {
	results := make([]B, len(list))
	for i, x := range list {
		results[i] = to(x)
	}
	return results
}

package onnx

import (
	"fmt"
	"runtime"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A failure is what this package panics with, as tensor's ops do with their errors.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

// An unsupported is a feature that is valid ONNX, but that we lack.
type unsupported string

func (u unsupported) Error() string { return string(u) + " is not supported" }

func refuse(format string, args ...any) { panic(failure{unsupported(fmt.Sprintf(format, args...))}) }

// attempt runs fn, and returns the error with which it fails. Operators index their attributes and shapes as the standard
// describes them, so a node that breaks the standard in a way that nothing has checked shows as an error of Go's run time.
func attempt(fn func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		case *tensor.Error:
			err = r
		case runtime.Error:
			err = fmt.Errorf("the inputs or attributes do not fit the operator: %w", r)
		default:
			panic(r)
		}
	}()
	fn()
	return nil
}

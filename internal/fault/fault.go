// Package fault has the error that users know as tensor.Error. It lies below the compiler and the devices, since both panic with it.
// It also prints warnings.
package fault

import "fmt"

// An Error is a misuse of tensors, or a failure while computing them.
type Error struct {
	message string
	cause   error
}

func (e *Error) Error() string { return e.message }

// Unwrap returns the error that caused this one, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// Errorf returns the error to panic with when op fails. The format may hold %w.
func Errorf(op, format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	return &Error{op + ": " + cause.Error(), cause}
}

// With returns e with more words at its end.
func (e *Error) With(format string, args ...any) *Error {
	return &Error{e.message + fmt.Sprintf(format, args...), e.cause}
}

// OnSnapshot is the error of an op that was given a snapshot of a parameter, and so would leave the parameter as it is.
func OnSnapshot(op string) *Error {
	return Errorf(op, "a tensor from state.Of is a snapshot, so this would not reach the model; take the tensor from nn.NamedParameters, or Detach it to make one of your own")
}

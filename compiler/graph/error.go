package graph

import "github.com/tinyrepl/tinyrepl/internal/fault"

// An Error is a misuse of tensors, or a failure while computing them.
type Error = fault.Error

// Errorf returns the error to panic with when op fails. The format may hold %w.
func Errorf(op, format string, args ...any) *Error { return fault.Errorf(op, format, args...) }

package goroutine

import "errors"

// Interrupted returns a channel that is closed when the user wants the calling goroutine to give up a long wait, or nil if nothing can ask that.
// The REPL sets it, by an init function. A compiled program keeps Ctrl-C for itself.
var Interrupted = func() <-chan struct{} { return nil }

// ErrInterrupted is the error of a wait that was given up. What it waited for goes on.
var ErrInterrupted = errors.New("interrupted")

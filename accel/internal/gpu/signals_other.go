//go:build !linux

package gpu

// KeepSignals returns a function that has nothing to restore on this system.
func KeepSignals() (restore func()) { return func() {} }

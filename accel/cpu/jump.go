//go:build amd64 || arm64

package cpu

// jump calls machine code on another stack, without telling Go's scheduler, which cannot stop the goroutine meanwhile.
//
//go:noescape
func jump(function uintptr, pointers *uintptr, first, end int, scratch, stack *byte)

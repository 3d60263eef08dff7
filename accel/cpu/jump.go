//go:build amd64 || arm64

package cpu

import _ "unsafe" // for go:linkname

// jump calls machine code on another stack, without telling Go's scheduler, which cannot stop the goroutine meanwhile.
//
//go:noescape
func jump(function uintptr, pointers *uintptr, first, end int, scratch, stack *byte)

// jumpAnnounced is jump as a system call, which Go's collector and scheduler do not wait for. The stack may not grow within one.
//
//go:nosplit
//go:norace
//go:noinline
func jumpAnnounced(function uintptr, pointers *uintptr, first, end int, scratch, stack *byte) {
	entersyscall()
	jump(function, pointers, first, end, scratch, stack)
	exitsyscall()
}

// The runtime keeps these two open to other packages: go.dev/issue/67401.

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

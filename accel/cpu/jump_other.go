//go:build !amd64 && !arm64

package cpu

func jump(uintptr, *uintptr, int, int, *byte, *byte) { panic("cpu: this processor has no encoder") }

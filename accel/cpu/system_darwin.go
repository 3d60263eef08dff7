package cpu

import (
	"math"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// machineMemory returns the most bytes that the process could ever hold.
func machineMemory() int64 {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt64
	}
	return int64(total)
}

func adviseHugePages([]byte) {}

// jitCalls are the functions with which Apple's processors are given code.
type jitCalls struct{ writeProtect, invalidate uintptr }

var findJITCalls = sync.OnceValues(func() (calls jitCalls, err error) {
	system, err := openLibrary("/usr/lib/libSystem.B.dylib")
	if err == nil {
		calls.writeProtect, err = findSymbol(system, "pthread_jit_write_protect_np")
	}
	if err == nil {
		calls.invalidate, err = findSymbol(system, "sys_icache_invalidate")
	}
	return calls, err
})

// MapCode returns a copy of code that can be run. On arm64 each thread sees a MAP_JIT page
// as either writable or executable, and only this one sees it as writable, during the copy.
func MapCode(code []byte) ([]byte, error) {
	if runtime.GOARCH != "arm64" {
		return mapReadOnly(code)
	}
	calls, err := findJITCalls()
	if err != nil {
		return nil, err
	}
	pages, err := mapAnonymous(len(code), unix.PROT_EXEC, unix.MAP_JIT)
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	purego.SyscallN(calls.writeProtect, 0)
	copy(pages, code)
	purego.SyscallN(calls.writeProtect, 1)
	purego.SyscallN(calls.invalidate, uintptr(unsafe.Pointer(&pages[0])), uintptr(len(pages)))
	return pages, nil
}

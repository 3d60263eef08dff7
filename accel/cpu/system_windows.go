package cpu

import (
	"math"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// machineMemory sets no limit, since Windows refuses what it cannot back.
func machineMemory() int64 { return math.MaxInt64 }

func mapMemory(bytes int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(bytes), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), bytes), nil
}

func unmapMemory(data []byte) {
	_ = windows.VirtualFree(uintptr(unsafe.Pointer(&data[0])), 0, windows.MEM_RELEASE) // it fails only for memory that is not mapped
}

var flushInstructionCache = windows.NewLazySystemDLL("kernel32.dll").NewProc("FlushInstructionCache")

// MapCode returns a copy of code in pages that were made executable only when they could no longer be written.
func MapCode(code []byte) ([]byte, error) {
	pages, err := mapMemory(len(code))
	if err != nil {
		return nil, err
	}
	copy(pages, code)
	address, size := uintptr(unsafe.Pointer(&pages[0])), uintptr(len(pages))
	if err = windows.VirtualProtect(address, size, windows.PAGE_EXECUTE_READ, new(uint32)); err == nil {
		var flushed uintptr
		if flushed, _, err = flushInstructionCache.Call(uintptr(windows.CurrentProcess()), address, size); flushed != 0 {
			return pages, nil
		}
	}
	unmapMemory(pages)
	return nil, err
}

func openLibrary(path string) (windows.Handle, error) { return windows.LoadLibrary(path) }

func findSymbol(library windows.Handle, name string) (uintptr, error) {
	return windows.GetProcAddress(library, name)
}

func closeLibrary(library windows.Handle) { _ = windows.FreeLibrary(library) } // it fails only for one that is not open

// shielded keeps Ctrl-C at the terminal from a child process, so that interrupting a cell does not fail a build.
func shielded() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

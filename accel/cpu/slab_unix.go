//go:build unix

package cpu

import (
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const slabBytes = 64 << 20

// slab is the untouched rest of a mapping from which blocks are cut side by side. So those that are
// smaller than a huge page, as a small model's weights are, still lie in huge pages. Each is unmapped by itself.
var slab struct {
	sync.Mutex
	rest []byte
}

func mapMemory(bytes int) ([]byte, error) {
	if bytes > slabBytes/8 {
		return mapPages(bytes)
	}
	slab.Lock()
	defer slab.Unlock()
	if len(slab.rest) < bytes {
		fresh, err := mapPages(slabBytes)
		if err != nil {
			return mapPages(bytes) // there may still be room for that
		}
		unmapMemory(slab.rest)
		slab.rest = fresh
	}
	data, page := slab.rest[:bytes:bytes], os.Getpagesize()
	slab.rest = slab.rest[(bytes+page-1)/page*page:]
	return data, nil
}

func mapPages(bytes int) ([]byte, error) {
	data, err := mapAnonymous(bytes, 0, 0)
	if err == nil {
		adviseHugePages(data)
	}
	return data, err
}

func unmapMemory(data []byte) {
	if len(data) > 0 {
		_ = unix.MunmapPtr(unsafe.Pointer(&data[0]), uintptr(len(data))) // it fails only for memory that is not mapped
	}
}

package webgpu

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// turn is held for every use of the library, so that what a callback reports belongs to the holder.
var turn sync.Mutex

var reported struct {
	sync.Mutex
	failure error
	device  handle // that was requested
}

// call does some calls of the library, and returns the first failure that they have.
func call(calls func()) error {
	turn.Lock()
	defer turn.Unlock()
	calls()
	reported.Lock()
	defer reported.Unlock()
	err := reported.failure
	reported.failure = nil
	return err
}

// failing reports whether one of the present calls has failed. The library aborts the process if it is given the object of such a call to submit or map.
func failing() bool {
	reported.Lock()
	defer reported.Unlock()
	return reported.failure != nil
}

func fail(err error) {
	reported.Lock()
	defer reported.Unlock()
	reported.failure = cmp.Or(reported.failure, err)
}

// failWith fails with a message that C has passed by value: in two words, or on one system through a pointer.
func failWith(data unsafe.Pointer, length int) {
	message := stringView{(*byte)(data), length}
	if runtime.GOOS == "windows" && runtime.GOARCH == "amd64" {
		message = *(*stringView)(data)
	}
	fail(fmt.Errorf("wgpu: %.2000s", strings.TrimSpace(message.String())))
}

// The callbacks leave out their last parameters, which are for a user's data.
var (
	onFailure = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(_ uintptr, _ uint32, message unsafe.Pointer, length int) uintptr {
			failWith(message, length)
			return 0
		})
	})
	onDevice = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(status uint32, device handle, message unsafe.Pointer, length int) uintptr {
			if reported.device = device; status != requestDeviceStatusSuccess {
				failWith(message, length)
			}
			return 0
		})
	})
	onMapped = sync.OnceValue(func() uintptr {
		return purego.NewCallback(func(status uint32, message unsafe.Pointer, length int) uintptr {
			if status != mapAsyncStatusSuccess {
				failWith(message, length)
			}
			return 0
		})
	})
)

func calling(callback uintptr) callbackInfo {
	return callbackInfo{mode: callbackModeAllowSpontaneous, callback: callback}
}

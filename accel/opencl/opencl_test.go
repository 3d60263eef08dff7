package opencl

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
)

func TestAFaultyDriverIsToldFromAMissingOne(t *testing.T) {
	before := cl
	t.Cleanup(func() { cl = before })
	for _, c := range []struct {
		platforms, devices status
		faulty             bool
	}{{clPlatformNotFoundKHR, 0, false}, {0, clDeviceNotFound, false}, {clOutOfHostMemory, 0, true}, {0, clOutOfResources, true}} {
		cl.GetPlatformIDs = func(_ uint32, _ *handle, count *uint32) status {
			*count = 1
			return c.platforms
		}
		cl.GetDeviceIDs = func(handle, uint64, uint32, *handle, *uint32) status { return c.devices }
		if _, err := survey(); err == nil || errors.Is(err, accel.ErrDriver) != c.faulty {
			t.Errorf("with %+v, the error is %v", c, err)
		}
	}
}

func TestAKernelIsReleasedOnceItIsUnreachable(t *testing.T) {
	before, released := cl, make(chan handle, 1)
	t.Cleanup(func() { cl = before })
	cl.BuildProgram = func(handle, uint32, *handle, string, uintptr, uintptr) status { return 0 }
	cl.CreateKernel = func(handle, string, *status) handle { return 7 }
	cl.ReleaseKernel = func(kernel handle) status {
		released <- kernel
		return 0
	}
	if err := new(device).build(new(code), 0); err != nil {
		t.Fatal(err)
	}
	for rounds := 0; len(released) == 0; rounds++ {
		if runtime.GC(); rounds == 500 {
			t.Fatal("the kernel is still loaded")
		}
		time.Sleep(10 * time.Millisecond)
	}
	if kernel := <-released; kernel != 7 {
		t.Errorf("kernel %d was released", kernel)
	}
}

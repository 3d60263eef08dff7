package amd

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip/cuhiptest"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

var vendor = cuhiptest.Vendor{
	StandIn: standin.HIP, BackEnd: BackEnd, DriverPrefix: "hip", CompilerPrefix: "hiprtc", UpdatesLeak: true,
	Driver: []any{cuhip.API{}, driverAPI{}}, Compiler: []any{cuhip.RTC{}, compilerAPI{}},
}

func TestBindingsAgreeWithTheHeaders(t *testing.T) {
	p := vendor.Proof()
	p.Layout("hipKernelNodeParams", kernelNode{}, "blockDim", "extra", "func", "gridDim", "kernelParams", "sharedMemBytes")
	p.Assert("hipStreamNonBlocking == %d && hipEventDisableTiming == %d", cuhip.StreamNonBlocking, cuhip.EventDisableTiming)
	p.Assert("hipErrorNoDevice == %d && hipErrorNotReady == %d", cuhip.NoDevice, cuhip.NotReady)
	p.Assert("offsetof(hipDeviceProp_t, gcnArchName) >= %d && sizeof(hipDeviceProp_t) < %d", len(properties{}.model), len(properties{}.rest))
	p.Check(t, standin.HIP.Flags(t)...)
}

func TestTheRealRuntimeHasEveryFunction(t *testing.T) {
	library, err := driverSearch.Open()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	for _, api := range []any{new(cuhip.API), new(driverAPI)} {
		gputest.Must(t, library.Bind(api, "hip"))
	}
}

func TestHostCode(t *testing.T) { vendor.Test(t) }

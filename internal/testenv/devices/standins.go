package devices

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/amd"
	"github.com/tinyrepl/tinyrepl/accel/cuda"
	"github.com/tinyrepl/tinyrepl/accel/metal"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

func init() {
	joinStandIn("cuda-standin", standin.CUDA, cuda.BackEnd, 0)
	joinStandIn("gfx942-standin", standin.HIP, amd.BackEnd, 0)
	joinStandIn("gfx1100-standin", standin.HIP, amd.BackEnd, 1)
	joinStandIn("metal-standin", standin.Metal, metal.BackEnd, 0)
	if slices.Contains(chosen(), "metal-plain-standin") { // a GPU that is not Apple's, and has no matrix unit
		joinStandIn("metal-plain-standin", standin.Metal, metal.BackEnd, 1)
	}
}

// joinStandIn adds a GPU under a name: one of the devices of a back end on a stand-in library.
func joinStandIn(name string, library *standin.StandIn, backEnd func(path string) accel.BackEnd, index int) {
	gpus[name] = func(t testing.TB) {
		b := backEnd(library.Path(t))
		accel.Register(name, func(int) (accel.Device, error) { return b.Open(index) })
	}
}

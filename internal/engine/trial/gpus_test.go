package trial_test

import (
	"cmp"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/trial"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

func TestSoundGPUsPass(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		if len(devices.Sample(0, 1)) == 0 && device.Default() != "cuda-standin" {
			t.Skip("the others take up to ten seconds each, so TINY_TEST_GPUS must name them")
		}
		gpu, opening := accel.Open(device.Default())
		cpu, err := accel.Open("cpu")
		if err := cmp.Or(opening, err); err != nil {
			t.Fatal(err)
		}
		if err := trial.Compare(gpu, cpu); err != nil {
			t.Error(err)
		}
	})
}

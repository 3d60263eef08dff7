package gpu_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
)

// A wrongDevice has one wrong bit in whatever is read from it.
type wrongDevice struct{ accel.Device }

func (d wrongDevice) Read(s accel.Span, use func([]byte) error) error {
	return d.Device.Read(s, func(data []byte) error {
		data = slices.Clone(data)
		data[len(data)-1] ^= 1
		return use(data)
	})
}

func TestOnlySoundInstructionsAreUsed(t *testing.T) {
	d, err := cpu.Open("interp")
	if err != nil {
		t.Fatal(err)
	}
	plain := ir.Target{VectorBytes: 16, Registers: 128, Threads: 256, Warp: 32, SharedBytes: 48 << 10}
	claimed := plain
	claimed.Widens, claimed.Narrows, claimed.Exp2 = true, [2]bool{true, true}, true
	claimed.Dots, claimed.AsyncCopies, claimed.LoadsMatrices = ir.SignedDots, true, true
	if got, err := gpu.NewSoundTarget(d, claimed)(); err != nil || !reflect.DeepEqual(got, claimed) {
		t.Errorf("a sound device has the target %+v: %v", got, err)
	}
	wrong := gpu.NewSoundTarget(wrongDevice{d}, claimed)
	if said := expect.Stderr(t, func() { wrong.Target() }); !strings.Contains(said, "failed their check") {
		t.Errorf("the warning is %q", said)
	}
	if got, err := wrong(); err == nil || !reflect.DeepEqual(got, plain) {
		t.Errorf("a wrong device has the target %+v: %v", got, err)
	}
}

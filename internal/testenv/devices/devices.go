// Package devices runs tests on every back end.
package devices

import (
	"os"
	"os/exec"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// Each back end is a device of its own name, so that one process can use them all. Machine code runs against guard pages.
var names = []string{"interp", "c", "native"}

func init() {
	for _, name := range names {
		accel.Register(name, func(int) (accel.Device, error) {
			d, err := cpu.Open(name)
			if err == nil && name == "native" {
				d = Guard(d)
			}
			return d, err
		})
	}
}

// Each runs test once for each of the CPU's back ends, with that as the default device. It must not be called from a parallel test.
func Each(t *testing.T, test func(t *testing.T)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			Use(t, name)
			test(t)
		})
	}
}

// Use makes one back end the default device until the test ends.
func Use(t testing.TB, name string) {
	t.Helper()
	if name == "c" {
		NeedCompiler(t)
	}
	if name == "native" {
		if _, err := cpu.Open(name); err != nil {
			testenv.Missing(t, err.Error())
		}
	}
	if prepare := gpus[name]; prepare != nil {
		prepare(t)
	}
	before := device.Default()
	use := func(name string) {
		if err := device.SetDefault(name); err != nil {
			t.Fatal(err)
		}
	}
	use(name)
	t.Cleanup(func() { use(before) })
}

// NeedSpeed skips a test that would be too slow in the interpreter, if there is nothing else.
func NeedSpeed(t testing.TB) {
	t.Helper()
	if _, err := cpu.Open("native"); err != nil {
		NeedCompiler(t)
	}
}

// NeedCompiler returns a C compiler, and skips the test if there is none.
func NeedCompiler(t testing.TB) string {
	t.Helper()
	for _, compiler := range []string{os.Getenv("CC"), "cc", "gcc", "clang"} {
		if _, err := exec.LookPath(compiler); err == nil {
			return compiler
		}
	}
	testenv.Missing(t, "there is no C compiler")
	return ""
}

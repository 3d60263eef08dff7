package devices

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// gpus holds, by device name, what readies each GPU runtime or stand-in for a test, or else calls testenv.Missing.
var gpus = map[string]func(testing.TB){}

// onlyByName holds those that EachGPU leaves out unless they are chosen.
var onlyByName = map[string]bool{}

// chosen lists the devices in TINY_TEST_GPUS. They are then the only GPUs tested, and get every case.
// Real ones, such as cuda:0, may be among them. It reads the variable each time, since go test's cache heeds only what a running test reads.
func chosen() []string {
	return strings.FieldsFunc(os.Getenv("TINY_TEST_GPUS"), func(r rune) bool { return r == ',' })
}

// EachGPU is Each for the GPU back ends. A kernel may take a second to compile, so a test of many cases asks for a Sample.
func EachGPU(t *testing.T, test func(t *testing.T)) {
	names := chosen()
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(gpus)), func(name string) bool { return onlyByName[name] })
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			Use(t, name)
			test(t)
		})
	}
}

// Sample returns the numbers of the cases to try on the default device, out of a count. It is all of them, but for a GPU that
// TINY_TEST_GPUS does not name: that gets a few, which depend on its name and on TINY_TEST_SEED.
// TINY_TEST_SHARE=2/5 leaves the second of every five, so that several runs can share the cases.
func Sample(few, count int) []int {
	name := device.Default()
	seed := crc32.ChecksumIEEE([]byte(name + cmp.Or(os.Getenv("TINY_TEST_SEED"), "1")))
	cases := rand.New(rand.NewPCG(uint64(seed), 0)).Perm(count)
	if gpus[name] != nil && len(chosen()) == 0 {
		cases = cases[:min(few, count)]
	}
	if text := os.Getenv("TINY_TEST_SHARE"); text != "" {
		var own, shares int
		if _, err := fmt.Sscanf(text, "%d/%d", &own, &shares); err != nil || own < 1 || own > shares {
			panic(fmt.Sprintf("TINY_TEST_SHARE is %q, which is not a share such as 2/5", text))
		}
		cases = slices.DeleteFunc(cases, func(i int) bool { return i%shares != own-1 })
	}
	slices.Sort(cases)
	return cases
}

// HasFloat64 reports whether the default device has float64.
func HasFloat64() bool { return !device.TargetOf(device.Default()).NoFloat64 }

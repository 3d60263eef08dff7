// Package crosscheck runs random programs shaped like models, large enough for the compiler's fast paths.
// The oracle is the same program in float64 on the CPU, with each op and each op's gradient computed alone.
//
// A program with an even seed is made of any layers, and one with an odd seed of those that aim at a fast path.
// One that differs from the oracle is cut down to the fewest layers that do, and listed.
package crosscheck

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

var (
	programs = flag.Uint64("programs", 10, "how many random programs to try")
	series   = flag.Uint64("series", 2, "how many programs to try at a series of sizes")
	steps    = flag.Int("steps", 5, "how many sizes a series has, at least 4")
	first    = flag.Uint64("first", 41, "the seed of the first program") // the few from there on reach every path but dots
	device   = flag.String("device", "", "what runs the programs: native (between guard pages), cpu, c, or a GPU such as cuda-standin; by default cpu and native in turns")
	paths    = flag.Bool("paths", false, "print how many programs reach each fast path and each pair of them")
)

func TestProgramsAgreeWithTheirOpsAlone(t *testing.T) {
	sweep(t, *programs, 7, func(t *testing.T, seed uint64, device string) {
		check(t, newDesign(seed), device, func(d design) []*program {
			calls := []*program{d.build(d.shape, 0, map[choice]int{})}
			if d.jitted {
				return slices.Repeat(calls, 4)
			}
			return calls
		})
	})
}

func TestProgramsAgreeAtEachSize(t *testing.T) {
	sweep(t, *series, 3, func(t *testing.T, seed uint64, device string) {
		d := newDesign(seed)
		sizes := newSeries(seed, d.shape, max(*steps, 4))
		for _, d.jitted = range []bool{false, true} {
			check(t, d, device, sizes.programs)
		}
	})
}

// sweep has a subtest for each seed. Unless a device is chosen, one in so many runs between guard pages.
// That is on copies, which hides buffers that overlap, so the others do not.
func sweep(t *testing.T, count, guarded uint64, test func(t *testing.T, seed uint64, device string)) {
	devices.Use(t, "native") // so that it skips without machine code: a C compiler would take minutes over the oracle
	devices.Use(t, cmp.Or(*device, "cpu"))
	devices.Use(t, "cpu")
	reached = new(census)
	for seed := *first; seed < *first+count; seed++ {
		name := cmp.Or(*device, "cpu")
		if *device == "" && seed%guarded == guarded-1 {
			name = "native"
		}
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, seed, name) })
	}
	if *paths && count > 0 {
		fmt.Printf("%s\n%v\n", t.Name(), reached)
	}
}

// check fails if the calls of a design differ from the oracle's.
func check(t *testing.T, d design, device string, calls func(design) []*program) {
	defer reached.endProgram()
	err := fault(calls(d), device)
	if err == nil {
		return
	}
	for i := range slices.Backward(d.layers) {
		fewer := d
		fewer.layers = slices.Delete(slices.Clone(d.layers), i, i+1)
		if still := fault(calls(fewer), device); still != nil {
			d, err = fewer, still
		}
	}
	var inputs []string
	for _, p := range calls(d) {
		inputs = append(inputs, fmt.Sprint(p.values[0].Shape(), " shift ", p.shift))
	}
	t.Errorf("on %s, with the inputs %s:\n%v", device, strings.Join(slices.Compact(inputs), ", "), err)
}

// fault returns a mismatch that shows on all data tried. On some, rounding puts an element on the other side of a kink.
func fault(calls []*program, device string) (err error) {
	defer func() {
		if r := recover(); r != nil {
			forgetPlans()
			err = fmt.Errorf("panic: %.600v\n%v", fmt.Sprint(r), calls[0])
		}
	}()
	for data := range uint64(3) {
		if err = compare(calls, alias(device), data); err == nil {
			break
		}
		forgetPlans()
	}
	return err
}

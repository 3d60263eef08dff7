// Package cuhiptest tests the host code of CUDA and of HIP on a stand-in library.
package cuhiptest

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv/header"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

// A Vendor is a back end and what it binds.
type Vendor struct {
	StandIn                      *standin.StandIn
	BackEnd                      func(path string) accel.BackEnd
	DriverPrefix, CompilerPrefix string
	Driver, Compiler             []any // structs of functions
	UpdatesLeak                  bool
}

func (v Vendor) functions(yield func(name string, typ reflect.Type) bool) {
	for prefix, apis := range map[string][]any{v.DriverPrefix: v.Driver, v.CompilerPrefix: v.Compiler} {
		for _, api := range apis {
			for field := range reflect.TypeOf(api).Fields() {
				if !yield(gpu.SymbolOf(field, prefix), field.Type) {
					return
				}
			}
		}
	}
}

// Proof starts a proof with what the vendor's headers must say of the functions.
func (v Vendor) Proof() *header.Proof {
	p := header.New(v.StandIn.Includes())
	for name, typ := range v.functions {
		p.Function(name, typ)
	}
	return p
}

// Test runs all the tests of host code.
func (v Vendor) Test(t *testing.T) {
	path := v.StandIn.Path(t)
	for name, test := range map[string]func(suite, *testing.T){
		"goroutines share two devices": suite.goroutines, "every failure is told": suite.failures, "large blocks": suite.large,
		"a bad kernel": suite.badKernel, "wrong matrix units step aside": suite.matrixUnits, "modules are cached and unloaded": suite.modules,
		"a faulty driver": suite.faultyDriver, "a graph follows its memory": suite.movingGraph, "copies keep their order with work": suite.copies,
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TINY_CACHE", t.TempDir())
			test(suite{v, path, gputest.NewWatch(t, path)}, t)
		})
	}
}

type suite struct {
	Vendor
	path string
	*gputest.Watch
}

func (s suite) open(t *testing.T, index int) accel.Device {
	d, err := s.BackEnd(s.path).Open(index)
	gputest.Must(t, err)
	return d
}

func (s suite) goroutines(t *testing.T) {
	devices := []accel.Device{s.open(t, 0), s.open(t, 1)}
	gputest.Must(t, cmp.Or(gputest.Exercise(devices[0]), gputest.Exercise(devices[1]))) // which fills the cache
	var users sync.WaitGroup
	for i := range 16 {
		users.Go(func() {
			if err := gputest.Exercise(devices[i%2]); err != nil {
				t.Error(err)
			}
		})
	}
	users.Wait()
}

func (s suite) failures(t *testing.T) {
	for name := range s.functions {
		if strings.Contains(name, "ErrorString") || strings.Contains(name, "Log") || strings.HasSuffix(name, "Unload") {
			continue // only the other tests get as far as these
		}
		t.Run(name, func(t *testing.T) {
			if strings.HasPrefix(name, s.CompilerPrefix) {
				t.Setenv("TINY_CACHE", t.TempDir())
			}
			s.Fail(name)
			var err error
			for index := 0; index < 2 && err == nil; index++ {
				var d accel.Device
				if d, err = s.BackEnd(s.path).Open(index); err == nil {
					err = cmp.Or(gputest.Exercise(d), detour(d))
				}
			}
			if err == nil || !strings.Contains(err.Error(), "refused (error") {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

// detour goes to a device's second stream and back, if it has one.
func detour(d accel.Device) error {
	side, err := cuhip.NewSide(d)
	if side == nil || err != nil {
		return err
	}
	away, err := side.Fork()
	if err != nil {
		return err
	}
	return cmp.Or(away.Run(func(uintptr) error { return nil }), away.Join())
}

func (s suite) faultyDriver(t *testing.T) {
	t.Setenv("TINY_CUDA_LIBRARY", t.TempDir())
	t.Setenv("TINY_HIP_LIBRARY", t.TempDir())
	if _, err := s.BackEnd("").List(); !errors.Is(err, accel.ErrDriver) {
		t.Errorf("with a library that cannot be loaded, the error is %v", err)
	}
	for _, name := range []string{"Init", "DeviceGetName"} {
		s.Fail(s.DriverPrefix + name)
		if _, err := s.BackEnd(s.path).List(); !errors.Is(err, accel.ErrDriver) {
			t.Errorf("with %s failing, the error is %v", name, err)
		}
	}
}

func (s suite) movingGraph(t *testing.T) {
	const runs = 100
	d := s.open(t, 0)
	codes, compiling := d.Compile([]*ir.Kernel{gputest.Increment("increment")})
	block, allocating := d.Alloc(64 * (runs + 1))
	gputest.Must(t, cmp.Or(compiling, allocating))
	defer d.Free(block)
	word := func(i int) accel.Span { return accel.Span{Block: block, Offset: 64 * i, Size: 4} }
	step := func(i int) []accel.Launch {
		return []accel.Launch{{Code: codes[0], Args: []accel.Span{word(i + 1), word(i)}}}
	}
	recording, err := d.(accel.Recorder).Record(step(0))
	gputest.Must(t, cmp.Or(err, gputest.Put(d, word(0), 0)))
	defer recording.Free()
	calls := func() (launched, built int32) {
		return s.Calls(s.DriverPrefix + "GraphLaunch"), s.Calls(s.DriverPrefix + "GraphInstantiateWithFlags")
	}
	launchedBefore, builtBefore := calls()
	for i := range runs {
		gputest.Must(t, recording.Run(step(i)))
	}
	gputest.Must(t, gputest.Expect(d, word(runs), runs))
	launched, built := calls()
	if launched, built = launched-launchedBefore, built-builtBefore; launched != runs || built > runs/20 || (built > 0) != s.UpdatesLeak {
		t.Errorf("in %d runs it was launched %d times, and built anew %d times", runs, launched, built)
	}
}

// copies has the host run far ahead, and write to blocks that work has used at every distance before.
func (s suite) copies(t *testing.T) {
	const runs = 600 // which is more than there are stages
	d := s.open(t, 0)
	codes, compiling := d.Compile([]*ir.Kernel{gputest.Increment("increment")})
	results, allocating := d.Alloc(64 * runs)
	gputest.Must(t, cmp.Or(compiling, allocating))
	words := make([]accel.Span, 12)
	for i := range words {
		block, err := d.Alloc(4)
		gputest.Must(t, err)
		words[i] = accel.Span{Block: block, Size: 4}
	}
	random, result := rand.New(rand.NewPCG(1, 1)), func(i int) accel.Span { return accel.Span{Block: results, Offset: 64 * i, Size: 4} }
	for i := range runs {
		word := words[random.IntN(len(words))]
		if gputest.Must(t, gputest.Put(d, word, i)); i%3 == 0 {
			gputest.Must(t, cmp.Or(gputest.Put(d, word, i+1), d.Copy(result(i), word)))
		} else {
			gputest.Must(t, d.Run([]accel.Launch{{Code: codes[0], Args: []accel.Span{result(i), word}}}))
		}
	}
	for i := range runs {
		gputest.Must(t, gputest.Expect(d, result(i), i+1))
	}
}

func (s suite) large(t *testing.T) {
	d := s.open(t, 0)
	if _, err := d.Alloc(1 << 40); err == nil || !strings.Contains(err.Error(), "out of memory") {
		t.Errorf("the error is %v", err)
	}
	block, err := d.Alloc(33 << 20)
	gputest.Must(t, err)
	defer d.Free(block)
	for _, size := range []int{0, 4, 5 << 20, 33 << 20} {
		span := accel.Span{Block: block, Size: size}
		gputest.Must(t, gputest.Put(d, span, size))
		runtime.GC()
		gputest.Must(t, gputest.Expect(d, span, size))
	}
}

func (s suite) badKernel(t *testing.T) {
	if _, err := s.open(t, 0).Compile([]*ir.Kernel{gputest.Increment("no name")}); err == nil || !strings.Contains(err.Error(), "no name") {
		t.Errorf("the error lacks the compiler's log: %v", err)
	}
}

func (s suite) matrixUnits(t *testing.T) {
	for index := range 2 {
		for failing, want := range map[string]int{"": 2, "matrices": 0} {
			s.Fail(failing)
			if d := s.open(t, index); len(d.Target().MatrixUnits) != want || (d.(accel.SelfTester).SelfTest() == nil) != (want > 0) {
				t.Errorf("with %q failing, device %d does not have %d units", failing, index, want)
			}
		}
	}
}

func (s suite) modules(t *testing.T) {
	calls := func(name string) int32 { return s.Calls(s.DriverPrefix+name) + s.Calls(s.CompilerPrefix+name) }
	compiled, unloaded := calls("CompileProgram"), calls("ModuleUnload")
	for range 2 {
		gputest.Must(t, gputest.Exercise(s.open(t, 0)))
	}
	if times := calls("CompileProgram") - compiled; times != 1 {
		t.Errorf("a kernel was compiled %d times", times)
	}
	for tries := 0; calls("ModuleUnload") == unloaded; tries++ {
		if runtime.GC(); tries == 1000 {
			t.Fatal("no module was unloaded")
		}
		time.Sleep(10 * time.Millisecond)
	}
}

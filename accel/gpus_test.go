package accel_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eachOpened runs a test on a device of its own for each GPU.
func eachOpened(t *testing.T, test func(*testing.T, accel.Device)) {
	devices.EachGPU(t, func(t *testing.T) {
		d, err := accel.Open(device.Default())
		must(t, err)
		test(t, d)
	})
}

func alloc(t *testing.T, d accel.Device, size int) accel.Span {
	block, err := d.Alloc(size)
	must(t, err)
	t.Cleanup(func() { d.Free(block) })
	return accel.Span{Block: block, Size: size}
}

func write(t *testing.T, d accel.Device, s accel.Span, data []byte) {
	must(t, d.Write(s, func(into []byte) error {
		copy(into, data)
		return nil
	}))
}

func expect(t *testing.T, d accel.Device, s accel.Span, want []byte) {
	t.Helper()
	must(t, d.Read(s, func(got []byte) error {
		if !bytes.Equal(got, want) {
			return fmt.Errorf("%d bytes begin with % .16x, want %d and % .16x", len(got), got, len(want), want)
		}
		return nil
	}))
}

func TestMemoryOfAnySize(t *testing.T) {
	eachOpened(t, func(t *testing.T, d accel.Device) {
		a, b := alloc(t, d, 2<<20), alloc(t, d, 2<<20)
		for _, size := range []int{0, 1, 7, 4096, 1<<20 + 3} {
			data := bytes.Repeat([]byte{byte(size), 2, 3}, size)[:size]
			from, to := accel.Span{Block: a.Block, Offset: 64, Size: size}, accel.Span{Block: b.Block, Offset: 192, Size: size}
			again := accel.Span{Block: b.Block, Offset: 192 + 1<<20/2, Size: min(size, 4096)}
			write(t, d, from, data)
			must(t, d.Copy(to, from))
			expect(t, d, to, data)
			to.Size = again.Size
			must(t, d.Copy(again, to))
			expect(t, d, again, data[:again.Size])
		}
		refusal := errors.New("refused")
		refuse := func([]byte) error { return refusal }
		if w, r := d.Write(a, refuse), d.Read(a, refuse); !errors.Is(w, refusal) || !errors.Is(r, refusal) {
			t.Errorf("Write and Read gave %v and %v", w, r)
		}
	})
}

// counter returns a kernel that adds one to each of some bytes.
func counter(target ir.Target, size int) *ir.Kernel {
	const threads = 4
	b := ir.NewBuilder("count", target)
	x := b.Declare(ir.Buffer{Elem: ir.U8, Size: size, Written: true})
	b.Tasks(size/threads, threads, func(task *ir.Instr) {
		at := ir.Address{Buffer: x, Lanes: 1, Index: b.Do(ir.Add, b.Do(ir.Mul, b.Convert(task, ir.I32), b.Int(ir.I32, threads)), b.Thread())}
		b.Store(at, b.Do(ir.Add, b.Load(at), b.Int(ir.U32, 1)))
	})
	return b.Finish(size)
}

func TestLaunchesInOrderAndFromTheCache(t *testing.T) {
	t.Setenv("TINY_CACHE", t.TempDir())
	eachOpened(t, func(t *testing.T, d accel.Device) {
		const size = 64
		x := accel.Span{Block: alloc(t, d, 3*size).Block, Offset: size, Size: size}
		for range 2 {
			codes, err := d.Compile([]*ir.Kernel{counter(d.Target(), size)})
			must(t, err)
			launch, want := accel.Launch{Code: codes[0], Args: []accel.Span{x}}, byte(3)
			write(t, d, x, make([]byte, size))
			must(t, d.Run([]accel.Launch{launch, launch, launch}))
			if timer, ok := d.(accel.Timer); ok {
				took, err := timer.Time(launch)
				if want++; err != nil || took < 0 {
					t.Errorf("the launch took %v: %v", took, err)
				}
			}
			must(t, d.Run([]accel.Launch{launch}))
			runtime.GC() // the code may be unloaded before it has run
			expect(t, d, x, bytes.Repeat([]byte{want + 1}, size))
		}
	})
}

func TestSpecialInstructionsAgreeWithTheInterpreter(t *testing.T) {
	eachOpened(t, func(t *testing.T, d accel.Device) {
		if tester, ok := d.(accel.SelfTester); ok {
			must(t, tester.SelfTest())
		}
	})
}

func TestAllTheSharedMemoryCanBeUsed(t *testing.T) {
	eachOpened(t, func(t *testing.T, d accel.Device) {
		const threads = 4
		b, words := ir.NewBuilder("share", d.Target()), d.Target().SharedBytes/4/4
		x := ir.Address{Buffer: b.Declare(ir.Buffer{Elem: ir.U8, Size: threads, Written: true}), Index: b.Thread()}
		b.Tasks(1, threads, func(*ir.Instr) {
			sum := b.Int(ir.U32, 0)
			for range 4 {
				local := b.Declare(ir.Buffer{Elem: ir.U32, Size: words, Local: true, Written: true})
				b.Store(ir.Address{Buffer: local, Index: b.Do(ir.Sub, b.Int(ir.I32, words-1), b.Thread())}, b.Convert(b.Thread(), ir.U32))
				b.Barrier()
				sum = b.Do(ir.Add, sum, b.Load(ir.Address{Buffer: local, Index: b.Do(ir.Add, b.Int(ir.I32, words-threads), b.Thread())}))
			}
			b.Store(x, sum)
		})
		codes, err := d.Compile([]*ir.Kernel{b.Finish(0)})
		must(t, err)
		result := alloc(t, d, threads)
		must(t, d.Run([]accel.Launch{{Code: codes[0], Args: []accel.Span{result}}}))
		expect(t, d, result, []byte{12, 8, 4, 0})
	})
}

func TestGoroutinesShareADevice(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		var group sync.WaitGroup
		for i := range 4 {
			group.Go(func() {
				x := tensor.New([]int32{int32(i), 0})
				for range 20 {
					x = x.Add(i).To("cpu").To(device.Default()).Realize()
				}
				if got := x.Ints(); !slices.Equal(got, []int{21 * i, 20 * i}) {
					t.Errorf("goroutine %d got %v", i, got)
				}
			})
		}
		group.Wait()
	})
}

func TestKernelsThatDriversHaveGotWrong(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		ofTwoThreads, zeroByZero := tensor.New(slices.Repeat([]float32{1}, 16)).Sum().Item(), tensor.Zeros(0).Mean().Item()
		if ofTwoThreads != 16 || !math.IsNaN(zeroByZero) {
			t.Errorf("got %v and %v, want 16 and NaN", ofTwoThreads, zeroByZero)
		}
	})
}

func TestWhatADeviceLacksIsAnError(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		cases := map[string]*tensor.Tensor{"out of memory|the device allows|holds at most": tensor.Ones(1 << 40)}
		if !devices.HasFloat64() {
			cases["has no float64"] = tensor.Ones(3).Cast(tensor.Float64).Exp()
		}
		for want, x := range cases {
			if err := tensor.Try(func() { x.Realize() }); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})
}

// It comes last, when the drivers have had their chance to take the signals over.
func TestSignalsStillReachGo(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot interrupt itself")
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	self, err := os.FindProcess(os.Getpid())
	must(t, err)
	must(t, self.Signal(os.Interrupt))
	<-interrupts
	defer func() {
		if _, ok := recover().(runtime.Error); !ok {
			t.Error("a nil pointer did not panic")
		}
	}()
	var nothing *accel.Span
	t.Log(nothing.Size)
}

package cpu_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/amd64"
	"github.com/tinyrepl/tinyrepl/accel/internal/native/nativetest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

// protection returns that of the mapping that holds an address, or "".
func protection(address uintptr) string {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		var start, end uintptr
		var mode string
		if must(fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode)); start <= address && address < end {
			return mode
		}
	}
	return ""
}

func TestCodeIsReadOnlyAndFreedWithItsKernels(t *testing.T) {
	devices.Use(t, "native")
	code := must(cpu.OpenISA(cpu.HostISA()).Compile([]*ir.Kernel{nativetest.RandomKernel(1), nativetest.RandomKernel(2)}))[1]
	address := cpu.Entry(code)
	if runtime.GC(); protection(address) != "r-xp" {
		t.Fatalf("the code's pages are %q", protection(address))
	}
	runtime.KeepAlive(code)
	for rounds := 0; protection(address) == "r-xp"; rounds++ {
		if runtime.GC(); rounds == 500 {
			t.Fatal("the code is still mapped")
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// A process cannot take back its refusal, which is that of systemd's MemoryDenyWriteExecute, so a child makes it.
func TestKernelsRunWhereExecutableMemoryIsRefused(t *testing.T) {
	devices.Use(t, "native")
	if _, err := unix.PrctlRetInt(unix.PR_GET_MDWE, 0, 0, 0, 0); err != nil {
		t.Skip("refusing takes Linux 6.3")
	}
	if os.Getenv("REFUSE_CODE") == "" {
		child := exec.Command(must(os.Executable()), "-test.run", t.Name())
		child.Env = append(os.Environ(), "REFUSE_CODE=1", "PATH=", "CC=")
		if output, err := child.CombinedOutput(); err != nil || strings.Count(string(output), "refuses memory for machine code") != 1 {
			t.Fatalf("want one warning: %v\n%s", err, output)
		}
		return
	}
	must(0, unix.Prctl(unix.PR_SET_MDWE, unix.PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0))
	if _, err := must(cpu.Open("native")).Compile([]*ir.Kernel{nativetest.RandomKernel(0)}); err == nil {
		t.Error("the back end that was asked for by name gave way to another")
	}
	d := must(cpu.Open(""))
	for seed := range uint64(2) {
		checkKernel(t, seed, func(k *ir.Kernel, args [][]byte) { launch(d, k, args) })
	}
}

// The kernel would run for days if it were not stopped, and it is stopped only after collections and signals.
func TestARunningKernelHoldsUpNeitherCollectorNorSignals(t *testing.T) {
	devices.Use(t, "native")
	b := ir.NewBuilder("spin", ir.Target{})
	buffer := b.Declare(ir.Buffer{Elem: ir.I64, Size: 2, Written: true})
	at := func(i int) ir.Address { return ir.Address{Buffer: buffer, Index: b.Int(ir.I64, i)} }
	b.Tasks(1, 0, func(*ir.Instr) {
		b.Loop(b.Int(ir.I64, 0), b.Int(ir.I64, 1<<24), func(*ir.Instr) {
			b.Loop(b.Int(ir.I64, 0), b.Load(at(0)), func(i *ir.Instr) { b.Store(at(1), b.Do(ir.Add, i, b.Int(ir.I64, 1))) })
		})
	})
	d := cpu.OpenISA(cpu.HostISA())
	span := accel.Span{Block: must(d.Alloc(16)), Size: 16}
	var words *[2]atomic.Int64
	must(0, d.Write(span, func(data []byte) error { words = (*[2]atomic.Int64)(unsafe.Pointer(&data[0])); return nil }))
	words[0].Store(1 << 25)
	must(0, pprof.StartCPUProfile(io.Discard))
	defer pprof.StopCPUProfile()
	done := make(chan error)
	go func() {
		done <- d.Run([]accel.Launch{{Code: must(d.Compile([]*ir.Kernel{b.Finish(0)}))[0], Args: []accel.Span{span}}})
	}()
	for words[1].Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	for range 3 {
		runtime.GC()
		time.Sleep(20 * time.Millisecond) // for the profiler's signal
	}
	words[0].Store(0)
	if must(0, <-done); words[1].Load() != 1<<25 {
		t.Errorf("the kernel's last count is %d", words[1].Load())
	}
}

// Short tasks run where the scheduler does not know of them, on a stack of their own.
func TestShortTasksBearCollectionsAndSignals(t *testing.T) {
	devices.Use(t, "native")
	const tasks, steps = 4000, 1 << 14
	b := ir.NewBuilder("count", ir.Target{})
	counts := b.Declare(ir.Buffer{Elem: ir.I64, Size: tasks, Written: true})
	b.Tasks(tasks, 0, func(task *ir.Instr) {
		at := ir.Address{Buffer: counts, Index: task}
		b.Store(at, task)
		b.Loop(b.Int(ir.I64, 0), b.Int(ir.I64, steps), func(*ir.Instr) { b.Store(at, b.Do(ir.Add, b.Load(at), b.Int(ir.I64, 1))) })
	})
	d := cpu.OpenISA(cpu.HostISA())
	span, done := accel.Span{Block: must(d.Alloc(8 * tasks)), Size: 8 * tasks}, make(chan error, 1)
	must(0, pprof.StartCPUProfile(io.Discard))
	defer pprof.StopCPUProfile()
	go func() {
		done <- d.Run([]accel.Launch{{Code: must(d.Compile([]*ir.Kernel{b.Finish(4 * tasks * steps)}))[0], Args: []accel.Span{span}}})
	}()
	for len(done) == 0 {
		runtime.GC()
	}
	must(0, <-done)
	must(0, d.Read(span, func(data []byte) error {
		for task := range tasks {
			if got := binary.NativeEndian.Uint64(data[8*task:]); got != uint64(task+steps) {
				t.Fatalf("task %d counts to %d", task, got)
			}
		}
		return nil
	}))
}

// The C compiler makes the call as on Windows, and keeps values across it in the registers that Windows preserves.
const windowsCaller = `
typedef void __attribute__((ms_abi)) kernel(void *pointers, long first, long end, void *scratch);
typedef long pair __attribute__((vector_size(16)));
#define GENERAL(F) F(rbx, 1) F(rsi, 2) F(rdi, 3) F(r12, 4) F(r13, 5) F(r14, 6) F(r15, 7) F(rbp, 8)
#define VECTORS(F) F(xmm6, 9) F(xmm7, 10) F(xmm8, 11) F(xmm9, 12) F(xmm10, 13) F(xmm11, 14) F(xmm12, 15) F(xmm13, 16) F(xmm14, 17) F(xmm15, 18)
#define FILL(r, n) register long r __asm__(#r) = n; __asm__ volatile("" : "+r"(r));
#define FILL_VECTOR(r, n) register pair r __asm__(#r) = {n, n}; __asm__ volatile("" : "+x"(r));
#define CHECK(r, n) __asm__ volatile("" : "+r"(r)); if (r != n) return n;
#define CHECK_VECTOR(r, n) __asm__ volatile("" : "+x"(r)); if (r[0] != n || r[1] != n) return n;
long call(kernel *k, void *pointers, void *scratch) {
	GENERAL(FILL) VECTORS(FILL_VECTOR)
	k(pointers, 0, 1, scratch);
	GENERAL(CHECK) VECTORS(CHECK_VECTOR)
	return 0;
}`

func TestWindowsCallingConvention(t *testing.T) {
	isa, ok := cpu.HostISA().(amd64.ISA)
	if !ok {
		t.Skip("it differs only on amd64")
	}
	path := filepath.Join(t.TempDir(), "caller.so")
	command := exec.Command(devices.NeedCompiler(t), "-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", path)
	command.Stdin = strings.NewReader(windowsCaller)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	call := must(purego.Dlsym(must(purego.Dlopen(path, purego.RTLD_NOW)), "call"))
	isa.Windows = true
	for seed := range uint64(10) {
		checkKernel(t, seed, func(k *ir.Kernel, args [][]byte) {
			code, scratch := must(cpu.OpenISA(isa).Compile([]*ir.Kernel{k}))[0], make([]byte, must(native.Compile(k, isa)).Scratch)
			pointers := make([]*byte, len(args))
			for i, arg := range args {
				pointers[i] = &arg[0]
			}
			if changed, _, _ := purego.SyscallN(call, cpu.Entry(code), uintptr(unsafe.Pointer(&pointers[0])), uintptr(unsafe.Pointer(&scratch[0]))); changed != 0 {
				t.Errorf("seed %d: register %d has changed", seed, changed)
			}
			runtime.KeepAlive(code)
		})
	}
}

package cpu_test

import (
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/accel/internal/interp"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The settings are read once, so the tests run this binary again with others.
func TestMain(m *testing.M) {
	if os.Getenv("PRINT_HASH") == "" {
		os.Exit(m.Run())
	}
	if err := tensor.Try(printHash); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// printHash prints a hash of results in which the order of sums matters.
func printHash() {
	tensor.Seed(1)
	x, table := tensor.Randn(2100, 40), tensor.Randn(7, 40).SetRequiresGrad(true)
	loss := x.Transpose(0, 1).MatMul(x.Softmax(-1).Mul(table.Index(tensor.RandInt(0, 7, 2100)))).Tanh().Sum()
	loss.Backward()
	fmt.Printf("%x", sha256.Sum256(fmt.Append(nil, table.Grad().Float32s(), loss.Item())))
}

func child(t *testing.T, env ...string) (stdout, stderr string) {
	t.Helper()
	var errors strings.Builder
	command := exec.Command(os.Args[0])
	command.Env, command.Stderr = append(append(os.Environ(), "PRINT_HASH=1", "TINY_CODEGEN=", "TINY_DEVICE="), env...), &errors
	output, err := command.Output()
	if err != nil {
		t.Fatalf("with %v: %v\n%s", env, err, &errors)
	}
	return string(output), errors.String()
}

func TestSameBitsAtAnyThreadCountOnAnyBackEnd(t *testing.T) {
	want, _ := child(t, "TINY_CODEGEN=interp", "TINY_THREADS=1")
	if got, _ := child(t, "TINY_CODEGEN=interp", "TINY_THREADS=3"); got != want || len(got) != 64 {
		t.Errorf("three threads give %q, and one %q", got, want)
	}
	for _, backEnd := range []string{"native", "c"} {
		t.Run(backEnd, func(t *testing.T) {
			devices.Use(t, backEnd)
			for _, threads := range []string{"1", "2", "7"} {
				if got, stderr := child(t, "TINY_CODEGEN="+backEnd, "TINY_THREADS="+threads); got != want {
					t.Errorf("%s threads give %q, and the interpreter %q\n%s", threads, got, want, stderr)
				}
			}
		})
	}
}

func TestTheDefaultNeedsNoCompilerAndNoCache(t *testing.T) {
	devices.Use(t, "native")
	dir := t.TempDir()
	want, _ := child(t, "TINY_CODEGEN=interp")
	got, stderr := child(t, "PATH=", "CC=", "TINY_CACHE="+dir)
	if files, _ := os.ReadDir(dir); got != want || stderr != "" || len(files) > 0 {
		t.Errorf("got %q, not %q, the message %q and the files %v", got, want, stderr, files)
	}
}

// oldProcessor hides what the native back end needs.
func oldProcessor(t *testing.T) string {
	if runtime.GOARCH != "amd64" {
		t.Skip("only amd64 has processors that the native back end cannot serve")
	}
	return "GODEBUG=" + os.Getenv("GODEBUG") + ",cpu.bmi2=off"
}

func TestAnOldProcessorGetsC(t *testing.T) {
	devices.NeedCompiler(t)
	dir := t.TempDir()
	want, _ := child(t, "TINY_CODEGEN=interp")
	got, stderr := child(t, oldProcessor(t), "TINY_CACHE="+dir)
	if libraries, _ := filepath.Glob(filepath.Join(dir, "kernels", "*.so")); got != want || stderr != "" || len(libraries) == 0 {
		t.Errorf("got %q, not %q, the message %q and the libraries %v", got, want, stderr, libraries)
	}
	if got, stderr := child(t, oldProcessor(t), "TINY_CODEGEN=native"); got != "" || !strings.Contains(stderr, "AVX2") {
		t.Errorf("asking for native gives %q and the message %q", got, stderr)
	}
}

func TestWithoutACompilerItSaysSoOnceAndGoesOn(t *testing.T) {
	want, _ := child(t, "TINY_CODEGEN=interp")
	got, stderr := child(t, oldProcessor(t), "PATH=", "CC=")
	if got != want || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, "slower") || !strings.Contains(stderr, "no C compiler") {
		t.Errorf("got %q, not %q, and the message %q", got, want, stderr)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for settings, cause := range map[string]string{
		"TINY_CODEGEN=c PATH= CC=":        "no C compiler",
		"TINY_CODEGEN=c CC=no-such-cc":    `"no-such-cc"`,
		"TINY_CODEGEN=fortran":            `TINY_CODEGEN is "fortran"`,
		"TINY_THREADS=0":                  `TINY_THREADS is "0"`,
		"TINY_DEVICE=abacus":              `no device "abacus"`,
		"TINY_DEVICE=cpu:x TINY_THREADS=": `"x" is not a device number`,
	} {
		if got, stderr := child(t, strings.Fields(settings)...); got != "" || !strings.Contains(stderr, cause) {
			t.Errorf("%s gives %q and the message %q", settings, got, stderr)
		}
	}
}

func TestDiskCacheIsReusedAndSurvivesDamage(t *testing.T) {
	devices.NeedCompiler(t)
	dir := t.TempDir()
	run := func() string {
		hash, _ := child(t, "TINY_CODEGEN=c", "TINY_CACHE="+dir)
		return hash
	}
	want := run()
	libraries, _ := filepath.Glob(filepath.Join(dir, "kernels", "*.so"))
	if len(libraries) == 0 || want == "" {
		t.Fatal("nothing was cached")
	}
	before, _ := os.Stat(libraries[0])
	got := run()
	if after, _ := os.Stat(libraries[0]); got != want || !os.SameFile(before, after) {
		t.Error("the second run did not use the cache")
	}
	if err := os.Truncate(libraries[0], 5000); err != nil {
		t.Fatal(err)
	}
	if got := run(); got != want {
		t.Errorf("with a damaged library the hash is %q, not %q", got, want)
	}
}

func TestWithoutACacheFolderItStillCompiles(t *testing.T) {
	devices.NeedCompiler(t)
	want, _ := child(t, "TINY_CODEGEN=interp")
	temporary := t.TempDir()
	got, stderr := child(t, "TINY_CODEGEN=c", "TINY_CACHE="+filepath.Join(os.Args[0], "under-a-file"), "TMPDIR="+temporary)
	if got != want || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, "TINY_CACHE") {
		t.Errorf("got %q, not %q, and the message %q", got, want, stderr)
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
}

func TestLibrariesAreUnloadedWithTheirPlans(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists its mappings in a file")
	}
	dir := t.TempDir()
	t.Setenv("TINY_CACHE", dir)
	loaded := func() bool {
		mappings, _ := os.ReadFile("/proc/self/maps")
		return strings.Contains(string(mappings), dir)
	}
	devices.Use(t, "c")
	sum := func() float64 { return tensor.Arange(4321).Sum().Item() }
	want := sum()
	if runtime.GC(); !loaded() {
		t.Fatal("no library is loaded")
	}
	for step := range 1100 { // more plans than the cache keeps, since no plan is open in a step
		tensor.Zeros(2400).To("interp").Index(tensor.Slice(nil, nil, step+1)).Realize()
	}
	for rounds := 0; loaded(); rounds++ {
		if runtime.GC(); rounds == 500 {
			t.Fatal("the library is still loaded")
		}
		time.Sleep(10 * time.Millisecond)
	}
	if got := sum(); got != want {
		t.Errorf("loaded again, it gives %v, not %v", got, want)
	}
}

func TestLocalBuffersMayBeLargerThanAStack(t *testing.T) {
	const words, apart = 4 << 20, 1 << 18
	devices.Each(t, func(t *testing.T) {
		d, err := accel.Open(device.Default())
		gputest.Must(t, err)
		b := ir.NewBuilder("roomy", d.Target())
		total := b.Declare(ir.Buffer{Elem: ir.U32, Size: 1, Written: true})
		var locals []*ir.Buffer
		for _, size := range []int{words, apart, 1} {
			locals = append(locals, b.Declare(ir.Buffer{Elem: ir.U32, Size: size, Local: true, Written: true}))
		}
		b.Tasks(1, 0, func(task *ir.Instr) {
			var places []ir.Address
			for _, local := range locals {
				for at := 0; at < local.Size; at += apart {
					places = append(places, ir.Address{Buffer: local, Index: b.Do(ir.Add, task, b.Int(task.Kind, at))})
					b.Store(places[len(places)-1], b.Int(ir.U32, len(places)))
				}
			}
			sum := b.Int(ir.U32, 0)
			for _, place := range places {
				sum = b.Do(ir.Add, sum, b.Load(place))
			}
			b.Store(ir.Address{Buffer: total, Index: task}, sum)
		})
		codes, err := d.Compile([]*ir.Kernel{b.Finish(1)})
		gputest.Must(t, err)
		block, err := d.Alloc(4)
		gputest.Must(t, err)
		result := accel.Span{Block: block, Size: 4}
		gputest.Must(t, d.Run([]accel.Launch{{Code: codes[0], Args: []accel.Span{result}}}))
		gputest.Must(t, gputest.Expect(d, result, 18*19/2))
		if text := codes[0].String(); strings.Contains(text, fmt.Sprintf("[%d];", words)) {
			t.Errorf("a buffer of 16 MiB is on the stack:\n%.500s", text)
		}
	})
}

func TestWorkFollowsLengthNotCapacity(t *testing.T) {
	devices.Use(t, "interp")
	const capacity, heads, dim = 2048, 2, 64
	tensor.Seed(1)
	q, keys, values := tensor.Randn(2*heads, 1, dim), tensor.Randn(heads, capacity, dim), tensor.Randn(heads, capacity, dim)
	attend := jit.New(func(length *tensor.Tensor) *tensor.Tensor {
		return tensor.Attention(q, keys, values, tensor.KeyLength(length))
	})
	attend(tensor.New(1))
	work := map[int]int64{}
	for _, length := range []int{1, 21, capacity} {
		before := interp.Steps()
		got := attend(tensor.New(length))
		work[length] = interp.Steps() - before
		want := tensor.Attention(q, keys.Narrow(1, 0, length), values.Narrow(1, 0, length))
		if off := got.Sub(want).Abs().Max().Item(); math.IsNaN(off) || off > 1e-5 {
			t.Errorf("at length %d the result is off by %v", length, off)
		}
	}
	if work[21]*8 > work[capacity] {
		t.Errorf("the instructions by length are %v", work)
	}
}

func TestMaskedTilesAreSkipped(t *testing.T) {
	devices.Use(t, "interp")
	q, keys := tensor.Randn(256, 64).Realize(), tensor.Randn(256, 64).Realize()
	work := func(opts ...tensor.Option) (*tensor.Tensor, int64) {
		before := interp.Steps()
		return tensor.Attention(q, keys, keys, opts...).Realize(), interp.Steps() - before
	}
	_, whole := work()
	got, short := work(tensor.KeyLength(30))
	want := tensor.Attention(q, keys.Narrow(0, 0, 30), keys.Narrow(0, 0, 30))
	if _, causal := work(tensor.Causal()); causal >= whole || short >= causal || !(got.Sub(want).Abs().Max().Item() < 1e-5) {
		t.Errorf("the instructions are %d whole, %d causal and %d with a short length", whole, causal, short)
	}
}

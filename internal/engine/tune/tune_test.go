package tune

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A rig is a device with a made-up clock, by which a kernel is faster the more instructions it has.
type rig struct {
	accel.Device
	size     map[accel.Code]int
	launches int
	warnings []string
	tamper   func(launch accel.Launch, size int) error // if set, runs in place of a launch
}

func newRig(t *testing.T) *rig {
	t.Setenv("TINY_CACHE", t.TempDir())
	d, err := cpu.Open("interp")
	if err != nil {
		t.Fatal(err)
	}
	return &rig{Device: d, size: map[accel.Code]int{}}
}

func (r *rig) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	codes, err := r.Device.Compile(kernels)
	for i, code := range codes {
		r.size[code] = kernels[i].NumVals
	}
	return codes, err
}

func (r *rig) time(launch accel.Launch) (time.Duration, error) {
	r.launches++
	size := r.size[launch.Code]
	if r.tamper != nil {
		return time.Second / time.Duration(size), r.tamper(launch, size)
	}
	return time.Second / time.Duration(size), r.Run([]accel.Launch{launch})
}

func input(dtype graph.DType, shape ...int) *graph.Node {
	return &graph.Node{Op: graph.Input, DType: dtype, Shape: shape}
}

func compile(tune func(*compiler.Piece) []int, output *graph.Node, inputs ...*graph.Node) *compiler.Program {
	target := func(string) ir.Target { return ir.Target{VectorBytes: 32, Registers: 16} }
	return compiler.Compile(compiler.Job{Inputs: inputs, Outputs: []*graph.Node{output}, Target: target, Tune: tune})
}

// tune returns the size of the kernel that a sum gets, and how many launches that took.
func (r *rig) tune(identity string, width int) (size, launches int) {
	warn := func(format string, args ...any) { r.warnings = append(r.warnings, fmt.Sprintf(format, args...)) }
	tune, x := Tuner{r, r.time, identity, width, warn, io.Discard}.Tune, input(graph.Float32, 24, 72)
	if r.launches = 0; width == 0 {
		tune = nil
	}
	return compile(tune, x.Reduce(graph.Add, []int{1}), x).Steps[0].Kernel.NumVals, r.launches
}

func TestTheFastestPlanIsFoundAndRemembered(t *testing.T) {
	r := newRig(t)
	untuned, _ := r.tune("a", 0)
	tuned, _ := r.tune("a", 2)
	if tuned <= untuned || r.warnings != nil {
		t.Fatalf("the size went from %d to %d, with the warnings %q", untuned, tuned, r.warnings)
	}
	expect := func(why, identity string, width int, searches bool) {
		t.Helper()
		if size, launches := r.tune(identity, width); size < tuned || launches > 0 != searches {
			t.Errorf("%s: the size is %d, not %d, after %d launches", why, size, tuned, launches)
		}
	}
	expect("again", "a", 2, false)
	expect("narrower", "a", 1, false)
	entries, _ := filepath.Glob(filepath.Join(os.Getenv("TINY_CACHE"), "tunings", "*"))
	if err := os.WriteFile(entries[0], []byte(strings.Repeat("damaged", 9)), 0o644); err != nil {
		t.Fatal(err)
	}
	expect("damaged", "a", 2, true)
	expect("mended", "a", 2, false)
	expect("wider", "a", 3, true)
	expect("another device", "b", 2, true)
}

func TestAPlanWithOtherResultsIsDropped(t *testing.T) {
	for name, fault := range map[string]func(r *rig, launch accel.Launch) error{
		"nothing written": func(*rig, accel.Launch) error { return nil },
		"one wrong": func(r *rig, launch accel.Launch) error {
			_ = r.Run([]accel.Launch{launch})
			return r.Write(accel.Span{Block: launch.Args[0].Block, Size: 4}, func(data []byte) error {
				graph.Float32.Put(data, 0, graph.Float32.FromFloat(0.3))
				return nil
			})
		},
	} {
		r := newRig(t)
		untuned, _ := r.tune("", 0)
		r.tamper = func(launch accel.Launch, size int) error {
			if size > untuned {
				return fault(r, launch)
			}
			return r.Run([]accel.Launch{launch})
		}
		if size, _ := r.tune("", 2); size != untuned || len(r.warnings) == 0 || !strings.Contains(r.warnings[0], "dropped a plan of reduce_24_72") {
			t.Errorf("%s: the size went from %d to %d, with the warnings %q", name, untuned, size, r.warnings)
		}
	}
}

func TestMadeUpIndicesAreInRange(t *testing.T) {
	table, indices := input(graph.Float32, 1000), input(graph.Int64, 500)
	var values []int64
	compile(func(piece *compiler.Piece) []int {
		in := piece.Inputs[slices.IndexFunc(piece.Inputs, func(in compiler.Operand) bool { return in.DType == graph.Int64 })]
		data := make([]byte, in.Bytes.Fixed())
		_ = makeUp(data, in, 0)
		for i := range 500 {
			values = append(values, in.DType.Int(in.DType.Get(data, i)))
		}
		return nil
	}, table.Gather(0, indices), table, indices)
	if least, most := slices.Min(values), slices.Max(values); least < 0 || least > 100 || most < 900 || most >= 1000 {
		t.Errorf("the indices go from %d to %d", least, most)
	}
}

func TestOnlyRoundingIsForgiven(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct {
		dtype     graph.DType
		got, want []float64
		same      bool
	}{
		{graph.Float32, []float64{100.00001, 1e-6, nan, -inf}, []float64{100, 0, nan, -inf}, true},
		{graph.Float32, []float64{100.1, 0}, []float64{100, 0}, false},
		{graph.Float32, []float64{1, nan}, []float64{1, 2}, false},
		{graph.Float32, []float64{1, 2}, []float64{1, inf}, false},
		{graph.Float32, []float64{-3e38, 2}, []float64{-3e38, 1}, false},
		{graph.BFloat16, []float64{129}, []float64{128}, true},
		{graph.Int32, []float64{1_000_001}, []float64{1_000_000}, false},
	} {
		encode := func(values []float64) []byte {
			data := make([]byte, len(values)*c.dtype.Size())
			for i, x := range values {
				c.dtype.Put(data, i, c.dtype.FromFloat(x))
			}
			return data
		}
		if err := compare(encode(c.got), encode(c.want), c.dtype); err == nil != c.same {
			t.Errorf("%v for %v: %v", c.got, c.want, err)
		}
	}
}

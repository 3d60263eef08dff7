package checkup

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/accel"
	"github.com/tinyrepl/tinyrepl/internal/accel/cpu"
	"github.com/tinyrepl/tinyrepl/internal/accel/cuda"
	"github.com/tinyrepl/tinyrepl/internal/engine"
	"github.com/tinyrepl/tinyrepl/internal/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestGPUsPass(t *testing.T) {
	devices.NeedCompiler(t)
	devices.EachGPU(t, func(t *testing.T) {
		device, chosen := engine.DefaultDevice(), []check{training}
		for _, i := range devices.Sample(1, len(checks)-1) {
			chosen = append(chosen, checks[i])
		}
		for _, c := range chosen {
			if !c.suits(device) {
				continue
			}
			if err := c.compare(device); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		}
	})
}

func TestEveryPrimitiveAndTypeIsChecked(t *testing.T) {
	devices.Use(t, "cpu:1")
	ops, types := map[graph.Op]bool{}, map[graph.DType]bool{}
	for _, c := range checks[:len(checks)-1] { // training would run
		for _, result := range c.compute() {
			for _, n := range graph.Sorted([]*graph.Node{(*engine.Var)(result).Peek()}) {
				if ops[n.Op], types[n.DType] = true, true; n.DType == graph.Float64 && !c.hasFloat64 {
					t.Fatalf("%s has float64", c.name)
				}
			}
		}
	}
	for op := graph.Const; op <= graph.Transfer; op++ {
		if !ops[op] && !op.IsMark() {
			t.Errorf("no check has %v", op)
		}
	}
	if len(types) != int(graph.Float64)+1 {
		t.Errorf("the types are %v", types)
	}
}

func TestTF32IsNotAFailure(t *testing.T) {
	devices.NeedCompiler(t)
	t.Setenv("TINY_TF32", "1")
	accel.Register("tf32", cuda.BackEnd(standin.CUDA.Path(t)).Open)
	devices.Use(t, "tf32")
	matmul := checks[slices.IndexFunc(checks, func(c check) bool { return c.name == "matmul" })]
	if err := matmul.compare("tf32"); err != nil {
		t.Error(err)
	}
}

// A lazy device drops its launches.
type lazy struct{ accel.Device }

func (lazy) Run([]accel.Launch) error { return nil }

func TestRunTellsGoodFromBad(t *testing.T) {
	devices.Use(t, "cpu")
	accel.Register("lazy", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		return lazy{d}, err
	})
	allChecks, allTimings := checks, timings
	t.Cleanup(func() { checks, timings = allChecks, allTimings })
	checks = checks[:1]
	timings = []timing{{"little", func() func() *tensor.Tensor { return data(3).Exp }}}

	var out strings.Builder
	err := Run(&out, []string{"cpu:1", "lazy"})
	good, bad, _ := strings.Cut(out.String(), "lazy\n")
	if err == nil || err.Error() != "failed: lazy" || !strings.Contains(good, " ok\n") || !strings.Contains(good, "ms on the CPU") || !strings.Contains(bad, "FAILED: element ") {
		t.Errorf("got %v after\n%s", err, &out)
	}
	if err := Run(&out, []string{"tpu"}); err == nil || !strings.Contains(err.Error(), `no device "tpu"`) {
		t.Errorf("got %v for an unknown device", err)
	}
}

func TestADefaultThatNoBackEndListsIsMarked(t *testing.T) {
	for device, want := range map[string]string{"cpu:0,cpu:1": "cpu,cpu:1 (default) a group of 2 devices", "cpu:1": "cpu:1 (default) the CPU under another name"} {
		devices.Use(t, device)
		var out strings.Builder
		err := List(&out)
		if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.HasSuffix(got, want) || strings.Count(got, "(default)") != 1 {
			t.Errorf("with %s, got %v after\n%s", device, err, &out)
		}
	}
}

func TestListingAndChoosing(t *testing.T) {
	yes := func() bool { return true }
	for _, b := range accel.GPUs() {
		t.Cleanup(func() { accel.RegisterGPU(b) })
		accel.RegisterGPU(accel.BackEnd{Name: b.Name, Likely: yes, List: func() ([]accel.Info, error) { return nil, errors.New("no driver") }})
	}
	pair := func() ([]accel.Info, error) {
		return []accel.Info{{Model: "Soft", Emulated: true}, {Model: "Hard", Memory: 3 << 29}}, nil
	}
	open := func(int) (accel.Device, error) { return cpu.Open("interp") }
	accel.RegisterGPU(accel.BackEnd{Name: "opencl", Likely: yes, List: pair, Open: open})
	if got := slices.Collect(accel.Preferred); !slices.Equal(got, []string{"opencl:1"}) {
		t.Errorf("the default may be %v", got)
	}
	if _, err := accel.Open("opencl:2"); err == nil || !strings.Contains(err.Error(), "has 2 of that kind") {
		t.Errorf("got %v for a device past the last", err)
	}
	var out strings.Builder
	if err := List(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"cpu (default) ", "qcom none: no driver", "opencl Soft, emulated on the CPU", "opencl:1 Hard, 1.5 GiB"} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}

	accel.RegisterGPU(accel.BackEnd{Name: "opencl", Likely: func() bool { return false }, List: pair, Open: open})
	if got := slices.Collect(accel.Preferred); got != nil {
		t.Errorf("an unlikely back end was probed: %v", got)
	}
	accel.RegisterGPU(accel.BackEnd{Name: "cuda", Likely: yes, List: func() ([]accel.Info, error) { return nil, accel.ErrDriver }, Open: open})
	if got := slices.Collect(accel.Preferred); !slices.Equal(got, []string{"cuda"}) {
		t.Errorf("a faulty driver would be passed over in silence: %v", got)
	}
	accel.RegisterGPU(accel.BackEnd{Name: "cuda", Likely: yes, Open: open, List: func() ([]accel.Info, error) {
		return []accel.Info{{Emulated: true}}, accel.ErrDriver
	}})
	_, emulator := accel.Open("cuda")
	_, faulty := accel.Open("cuda:1")
	if got := slices.Collect(accel.Preferred); !slices.Equal(got, []string{"cuda:1"}) || emulator != nil || !errors.Is(faulty, accel.ErrDriver) {
		t.Errorf("with an emulator beside a faulty driver, the default may be %v, and they open with %v and %v", got, emulator, faulty)
	}
}

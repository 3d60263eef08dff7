package checkup

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/accel/cuda"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/trial"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestGPUsPass(t *testing.T) {
	devices.NeedCompiler(t)
	devices.EachGPU(t, func(t *testing.T) {
		device, chosen := device.Default(), []check{training}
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
			for _, n := range graph.Sorted([]*graph.Node{(*handle.Var)(result).Peek()}) {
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

	accel.Register("unsound", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		return unsound{d}, err
	})
	out.Reset()
	if err := Run(&out, []string{"unsound"}); err == nil || strings.Count(out.String(), "FAILED") != 1 || !strings.Contains(out.String(), "FAILED: they are wrong") {
		t.Errorf("with wrong matrix units, got %v after\n%s", err, &out)
	}
}

func TestABrokenDriverFailsTheCheckBesideAGoodGPU(t *testing.T) {
	devices.Use(t, "cpu")
	t.Setenv("TINY_CACHE", t.TempDir())
	allChecks, allTimings := checks, timings
	t.Cleanup(func() { checks, timings = allChecks, allTimings })
	checks, timings = checks[:1], nil
	for _, b := range accel.GPUs() {
		t.Cleanup(func() { accel.RegisterGPU(b) })
		accel.RegisterGPU(accel.BackEnd{Name: b.Name})
	}
	accel.RegisterGPU(accel.BackEnd{Name: "amd", List: func() ([]accel.Info, error) { return nil, accel.ErrDriver }})
	accel.RegisterGPU(accel.BackEnd{
		Name: "qcom", List: func() ([]accel.Info, error) { return make([]accel.Info, 1), nil },
		Open: func(int) (accel.Device, error) { return cpu.Open("interp") },
	})
	var out strings.Builder
	if err := Run(&out, nil); !errors.Is(err, accel.ErrDriver) || !strings.Contains(out.String(), " ok\n") {
		t.Errorf("got %v after\n%s", err, &out)
	}
}

// An unsound device does without its matrix units.
type unsound struct{ accel.Device }

func (unsound) SelfTest() error { return errors.New("they are wrong") }

func TestADefaultThatNoBackEndListsIsMarked(t *testing.T) {
	for device, want := range map[string]string{"cpu:0,cpu:1": "cpu,cpu:1 (default) a group of 2 devices", "cpu:1": "cpu:1 (default) the CPU under another name"} {
		devices.Use(t, device)
		var out strings.Builder
		err := List(&out)
		if got := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.Contains(got, want) || strings.Count(got, "(default)") != 1 {
			t.Errorf("with %s, got %v after\n%s", device, err, &out)
		}
	}
}

func TestListing(t *testing.T) {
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
	if _, err := accel.Open("opencl:2"); err == nil || !strings.Contains(err.Error(), "has 2 of that kind") {
		t.Errorf("got %v for a device past the last", err)
	}
	accel.RegisterGPU(accel.BackEnd{Name: "amd", List: func() ([]accel.Info, error) { panic("the driver crashes") }})
	expect := func(choice trial.Choice, texts ...string) {
		t.Helper()
		var out strings.Builder
		err := list(&out, choice)
		for _, want := range texts {
			if err != nil || !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
				t.Errorf("%q is not in\n%s%v", want, &out, err)
			}
		}
	}
	t.Setenv("TINY_DEVICE", "")
	crashed := trial.Finding{Name: "amd", Reason: "it crashed", Unsafe: true}
	expect(trial.Choice{Name: "cpu", Findings: []trial.Finding{crashed, {Name: "opencl:1", Reason: "it is slower"}}},
		"cpu (default) ", "amd not asked", "qcom none: no driver", "opencl Soft, emulated on the CPU", "opencl:1 Hard, 1.5 GiB",
		"The default is cpu: no GPU is known to be right and faster. Of amd: it crashed. Of opencl:1: it is slower.")
	expect(trial.Choice{Name: "opencl:1", Findings: []trial.Finding{crashed, {Name: "opencl:1", Reason: "it is faster"}}},
		"opencl:1 (default) Hard", "The default is opencl:1: it is faster. Of amd: it crashed.")
	t.Setenv("TINY_DEVICE", "cpu")
	expect(trial.Choice{Name: "cpu", Findings: []trial.Finding{crashed}}, "The default is cpu: TINY_DEVICE names it.")
}

func TestTheChecksKeepFloat32sPrecision(t *testing.T) {
	devices.NeedCompiler(t)
	backEnd := cuda.BackEnd(standin.CUDA.Path(t)) // which is built in the usual cache, and outlives the test
	t.Setenv("TINY_TF32", "")
	t.Setenv("TINY_CACHE", t.TempDir())
	units := -1
	accel.Register("full-precision", func(index int) (accel.Device, error) {
		d, err := backEnd.Open(index)
		if err == nil {
			units = len(d.Target().ConvolutionUnits)
		}
		return nil, errors.New("enough")
	})
	if err := Run(new(strings.Builder), []string{"full-precision"}); units != 0 {
		t.Errorf("convolutions have %d units of their own, and the error is %v", units, err)
	}
}

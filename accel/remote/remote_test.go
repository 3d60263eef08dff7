//go:build unix

package remote_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/far"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestMain(m *testing.M) {
	far.LendIfAsked()
	os.Exit(m.Run())
}

// trainer returns what does the next step of a small model on the default device, with a new batch, and reads its loss.
func trainer() func() float64 {
	tensor.Seed(1)
	model := nn.Sequential{nn.NewLinear(64, 256), nn.ReLU(), nn.NewDropout(0.1), nn.NewLinear(256, 4)}
	opt := optim.NewAdam(nn.Parameters(model), 1e-2)
	step, steps := jit.New(func(x, y *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).CrossEntropy(y)
		loss.Backward()
		opt.Step()
		return loss
	}), 0
	return func() float64 {
		steps++
		inputs, labels := make([]float32, 4*64), make([]int64, 4)
		for i := range inputs {
			labels[i/64] = int64(steps+i/64) % 4
			inputs[i] = float32(math.Sin(float64(i%64*int(1+labels[i/64]))) + math.Sin(float64(i*steps))/4)
		}
		return step(tensor.New(inputs).Reshape(4, 64), tensor.New(labels)).Item()
	}
}

func losses(t *testing.T, name string, steps int) (all []float64) {
	devices.Use(t, name)
	for step := trainer(); len(all) < steps; {
		all = append(all, step())
	}
	return all
}

func wantTraining(t *testing.T, name string, steps int, tolerance float64) {
	t.Helper()
	want, got := losses(t, "cpu", steps), losses(t, name, steps)
	if expect.Close(t, "the losses", got, want, tolerance); got[steps-1] > got[0]/2 {
		t.Errorf("the loss went from %v to %v", got[0], got[steps-1])
	}
}

func TestTraining(t *testing.T) { wantTraining(t, far.Fake(t, "").Device, 30, 0) }

func TestTrainingBehindSSHD(t *testing.T) {
	// A user's settings for logging in by hand must not matter.
	wantTraining(t, far.BehindSSHD(t, 0, "RequestTTY force", "RemoteCommand tmux").Device+"/cpu", 100, 0)
}

func TestTrainingOnAGPU(t *testing.T) {
	library := standin.CUDA.Path(t)
	name := far.Fake(t, fmt.Sprintf("export TINY_CUDA_LIBRARY=%q TINY_NVRTC_LIBRARY=%[1]q", library)).Device + "/cuda"
	if wantTraining(t, name, 8, 1e-3); len(device.TargetOf(name).MatrixUnits) == 0 {
		t.Error("the target has no matrix units")
	}
	x := expect.Wave(1, 64, 64).Cast(tensor.BFloat16)
	want := x.To("cpu").MatMul(x.To("cpu"))
	expect.Close(t, "a product", x.MatMul(x).Float64s(), want.Float64s(), 2e-2)
}

func TestAReplayedStepIsOneRoundTrip(t *testing.T) {
	m := far.Fake(t, "")
	devices.Use(t, m.Device)
	step := trainer()
	for range 6 {
		step()
	}
	const steps, batchBytes = 20, 4*64*4 + 4*8
	received, replies := m.Traffic()
	for range steps {
		step()
	}
	nowReceived, nowReplies := m.Traffic()
	if nowReplies-replies != steps {
		t.Errorf("%d steps took %d round trips", steps, nowReplies-replies)
	}
	if each := (nowReceived - received) / steps; each > batchBytes+1000 {
		t.Errorf("a step with a batch of %d bytes sent %d", batchBytes, each)
	}
}

func TestRealizeIsOneRoundTripForAllItsTensors(t *testing.T) {
	m := far.Fake(t, "")
	devices.Use(t, m.Device)
	_, before := m.Traffic()
	tensor.Realize(tensor.New([]float32{1}), tensor.New([]float32{2}), tensor.New([]float32{3}))
	if _, after := m.Traffic(); after != before+1 {
		t.Errorf("it took %d", after-before)
	}
}

// BenchmarkDelay times a replayed step behind a real sshd, in turns with and without 20 ms more for each round trip.
// A relay sleeps a little longer than it is told, so the delay is measured too, by the read of a stored number.
func BenchmarkDelay(b *testing.B) {
	type side struct {
		device       string
		step, read   func() float64
		steps, reads []float64
	}
	var sides []*side
	for _, delay := range []time.Duration{time.Nanosecond, 20 * time.Millisecond} { // both go through a relay
		name := far.BehindSSHD(b, delay).Device + "/cpu"
		devices.Use(b, name)
		s := &side{device: name, step: trainer(), read: tensor.Ones(1).Realize().Item}
		for range 6 {
			s.step()
		}
		sides = append(sides, s)
	}
	milliseconds := func(work func() float64) float64 {
		start := time.Now()
		work()
		return 1e3 * time.Since(start).Seconds()
	}
	for b.Loop() {
		for _, s := range sides {
			must(b, tensor.SetDefaultDevice(s.device))
			s.steps, s.reads = append(s.steps, milliseconds(s.step)), append(s.reads, milliseconds(s.read))
		}
	}
	median := func(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }
	plain, delayed := sides[0], sides[1]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(plain.steps), "ms/step")
	b.ReportMetric(median(delayed.steps)-median(plain.steps), "extra-ms/step")
	b.ReportMetric(median(delayed.reads)-median(plain.reads), "extra-ms/read")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, name string, texts ...string) {
	t.Helper()
	err := tensor.SetDefaultDevice(name)
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s: the error is %v, and should say %q", name, err, text)
		}
	}
}

func TestHostsReachSSHAsTheyAre(t *testing.T) {
	m := far.Fake(t, "exit 255")
	for name, host := range map[string]string{
		"remote:Me@GPU-Box.Example": "Me@GPU-Box.Example", "remote:my_alias/cuda:1": "my_alias", "remote:192.0.2.1/cuda:0": "192.0.2.1",
		"remote:2001:db8::0": "2001:db8::0", "remote:a.b@c@fe80::1%eth0/cpu": "a.b@c@fe80::1%eth0", "remote:0": "0", "cpu,remote:2001:db8::1:0": "2001:db8::1:0",
	} {
		wantRefusal(t, name, "ssh cannot log in")
		if args := m.Arguments(); !slices.Equal(args[slices.Index(args, "--"):], []string{"--", host, "tinyrepl", "lend"}) {
			t.Errorf("%s ran ssh with %q", name, args)
		}
	}
}

func TestNamesThatAreRefused(t *testing.T) {
	m := far.Fake(t, "exit 255")
	for name, text := range map[string]string{
		"remote": "remote:HOST", "remote:": "remote:HOST", "remote:me@": "remote:HOST", "remote:box/": "remote:HOST", "remote:/cuda": "remote:HOST",
		"remote:-v": "dash", "remote:me@-v": "dash", "remote:-oUser=me": `'='`, "remote:a b": `' '`, "remote:a;b": `';'`, "remote:$(id)": `'$'`, "remote:a\nb": `'\n'`,
		"remote:box:2222": "a port", "remote:box:0": "a port", "remote:box/cuda:x": "not a device number", "remote:a/remote:b": "ProxyJump",
	} {
		wantRefusal(t, name, text)
		expect.Error(t, text, func() { accel.Memory(name) })
	}
	if len(m.Arguments()) > 0 {
		t.Errorf("ssh ran with %q", m.Arguments())
	}
}

func TestFailuresToConnect(t *testing.T) {
	for _, c := range []struct{ login, device, says string }{
		{"echo 'me@far: Permission denied (publickey).' >&2; exit 255", "", "ssh cannot log in: me@far: Permission denied (publickey)."},
		{"PATH=/nonexistent", "", "there is no tinyrepl on the PATH there"},
		{`echo 'tinyrepl: unexpected argument "lend"' >&2; exit 2`, "", "older version"},
		{`printf '\000tinyrepl lends: v9.9.9 abc\n'; exec cat`, "", "another version (v9.9.9)"},
		{"echo This account is currently not available.; exit 1", "", "a login script or a forced command there has printed text, and tinyrepl has not started: This account"},
		{"exec yes", "", "a login script there has printed more than 64 KiB"},
		{"echo 'Exec format error' >&2; exit 126", "", "(exit status 126) before tinyrepl started there: Exec format error"},
		{"", "/tpu; exit", `.invalid: there is no device "tpu; exit"`},
		{"export TINY_DEVICE=tpu", "", `TINY_DEVICE: there is no device "tpu"`},
		{"export TINY_DEVICE=remote:itself.invalid", "", "only one device of that machine's own"},
	} {
		t.Run("", func(t *testing.T) { wantRefusal(t, far.Fake(t, c.login).Device+c.device, c.says) })
	}
	t.Setenv("PATH", t.TempDir())
	wantRefusal(t, "remote:far.invalid", "cannot run ssh")
}

func TestFailuresBehindSSHD(t *testing.T) {
	m := far.BehindSSHD(t, 0)
	wantRefusal(t, m.Device+"/tpu", `there is no device "tpu"`)
	m.Script("tinyrepl", "exec absent")
	wantRefusal(t, m.Device, "there is no tinyrepl on the PATH there", "not found")
	must(t, os.Remove(filepath.Join(m.Folder, "key.pub")))
	wantRefusal(t, m.Device, "ssh cannot log in", "Permission denied (publickey)")
}

func TestWhatALoginPrintsIsPassedOver(t *testing.T) {
	m := far.Fake(t, `printf 'Welcome!\nQuota: 91%%'`)
	expect.Values(t, "the sum", tensor.Ones(2).To(m.Device).Add(1), 2, 2)
}

func TestALostLink(t *testing.T) {
	m := far.Fake(t, "")
	devices.Use(t, m.Device)
	accel.SetLimit(m.Device, 1<<30)
	group := "cpu," + m.Device
	old := tensor.New([]float32{1, 2}).Realize()
	double := func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(2).Sum(0).Add(x) }
	jitted, frozen, step := jit.New(double), jit.New(double, jit.Frozen()), trainer()
	works := func(x *tensor.Tensor) {
		t.Helper()
		for range 5 {
			for _, fn := range []func(*tensor.Tensor) *tensor.Tensor{double, jitted, frozen} {
				expect.Values(t, "the result", fn(x), 7, 8)
			}
		}
		expect.Values(t, "the result on a group", x.Shard(0, group).Mul(2), 2, 4)
	}
	works(old)
	want := []float64{step(), step(), step(), step()}

	must(t, syscall.Kill(m.PID(), syscall.SIGKILL))
	lost := "the link to " + m.Device + " is lost: ssh has ended (signal: killed)"
	expect.Error(t, lost, func() { old.Float64s() })
	expect.Error(t, lost, func() { tensor.Ones(2).Float64s() })
	expect.Error(t, lost, func() { step() })
	expect.Values(t, "a sum on the CPU", tensor.Ones(2).To("cpu").Add(1), 2, 2)

	must(t, tensor.SetDefaultDevice(m.Device))
	if held := accel.Memory(m.Device); held != (accel.Usage{}) {
		t.Errorf("the new link holds %+v", held)
	}
	fresh := tensor.New([]float32{1, 2}).Realize()
	works(fresh)
	expect.Error(t, lost, func() { old.Float64s() })
	for _, use := range []func(){
		func() { old.Add(fresh).Float64s() }, func() { jitted(old).Float64s() }, func() { frozen(old).Float64s() }, func() { old.To("cpu").Float64s() }, func() { step() },
	} {
		expect.Error(t, "before its link was lost", use)
	}
	works(fresh)
	expect.Close(t, "the losses of a new model", losses(t, m.Device, len(want)), want, 0)
	expect.Error(t, "the limit of 1 GiB", func() { tensor.Ones(1 << 29).Realize() })
}

func TestChecksThatWereLostWithTheLink(t *testing.T) {
	m := far.Fake(t, "")
	devices.Use(t, m.Device)
	pick := jit.New(func(x, at *tensor.Tensor) *tensor.Tensor { return x.Gather(0, at) })
	x, at := tensor.Ones(2).Realize(), tensor.New([]int64{1, 0}).Realize()
	for range 8 {
		x = pick(x, at)
	}
	must(t, syscall.Kill(m.PID(), syscall.SIGKILL))
	expect.Error(t, "is lost", func() { x.Float64s() })
	must(t, tensor.SetDefaultDevice(m.Device))
	total := tensor.Zeros(2).Realize()
	add := jit.New(func(x *tensor.Tensor) { total.Assign(total.Add(x)) })
	expect.Error(t, "is lost", func() { add(x) })
	add(tensor.Ones(2))
	expect.Values(t, "the total", total, 1, 1)
}

func TestAnIndexFaultKeepsTheWeights(t *testing.T) {
	devices.Use(t, far.Fake(t, "").Device)
	total := tensor.Zeros(2).Realize()
	step := jit.New(func(at *tensor.Tensor) *tensor.Tensor {
		picked := total.Gather(0, at)
		total.Assign(total.Add(1))
		return picked
	})
	for i := range 5 {
		expect.Values(t, "an element", step(tensor.New([]int64{1})), float64(i))
	}
	expect.Error(t, "out of range", func() { step(tensor.New([]int64{2})).Item() })
	expect.Values(t, "the total", total, 5, 5)
}

func TestMemory(t *testing.T) {
	m := far.Fake(t, "")
	if held := accel.Memory(m.Device + "/cpu:0"); held != (accel.Usage{}) || len(m.Arguments()) > 0 {
		t.Errorf("Memory has connected, or counts %+v", held)
	}
	x := tensor.Ones(1 << 18).To(m.Device + "/cpu:0").Realize()
	if held := accel.Memory(m.Device + "/cpu"); held.InUse < 1<<20 || x.Device() != m.Device+"/cpu" {
		t.Errorf("%s holds %+v", x.Device(), held)
	}
	expect.Error(t, ".invalid: out of memory", func() { x.Reshape(-1, 1).Expand(1<<18, 1<<26).Add(1).Realize() })
	expect.Values(t, "the sum", x.Sum(0), 1<<18)
}

func TestAutocastFollowsTheFarDevice(t *testing.T) {
	name := far.Fake(t, "").Device
	var types []tensor.DType
	for _, on := range []string{"cpu", name} {
		x := tensor.Ones(2, 2).To(on).Cast(tensor.BFloat16)
		tensor.Autocast(tensor.BFloat16, func() { types = append(types, x.Exp().DType()) })
	}
	if types[0] != types[1] {
		t.Errorf("Exp gives %v on the CPU here, and %v on the CPU there", types[0], types[1])
	}
}

func TestGoroutinesShareALink(t *testing.T) {
	devices.Use(t, far.Fake(t, "").Device)
	sum := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.Sub(x.Max(0)).Add(x.Sum(0)) })
	enginetest.Together(8, func(worker int) {
		for i := range 30 {
			n := float32(100*worker + i)
			expect.Values(t, "the result", sum(tensor.New([]float32{n, 0})), float64(n), 0)
		}
	})
}

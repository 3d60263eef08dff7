package device_test

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestDroppedTensorsAreCollectedAtTheProgramsPace(t *testing.T) {
	const heap, dropped = 64 * mebibyte, 192 * mebibyte
	pointers, numbers := func() any { return make([]*int, heap/8) }, func() any { return make([]int, heap/8) }
	for name, c := range map[string]struct {
		host              func() any
		gogc              int
		collections, peak int // at most, the second for this heap alone
	}{
		"pointers":         {pointers, 100, 3, heap},
		"GOGC=200":         {pointers, 200, 2, 2 * heap},
		"GOGC=25":          {pointers, 25, 13, 16 * mebibyte},
		"GOGC=off":         {pointers, -1, 3, heap},
		"numbers are free": {numbers, 100, 13, 16 * mebibyte},
	} {
		t.Run(name, func(t *testing.T) {
			m, host := enginetest.NewMeter(t, 1000*mebibyte), c.host()
			debug.SetGCPercent(c.gogc)
			x := m.Store(mebibyte)
			x.Neg().Realize()
			accel.Trim(m.Name)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			enginetest.Repeat(dropped/mebibyte, func() { x.Neg().Realize() })
			runtime.ReadMemStats(&after)
			others := max(0, int(before.HeapAlloc)-heap) // what earlier tests have left, which earns growth too
			if got := int(after.NumGC - before.NumGC); got > c.collections || m.Peak > c.peak+2*others+4*mebibyte {
				t.Errorf("dropping %d MiB took %d collections and %d MiB", dropped/mebibyte, got, m.Peak/mebibyte)
			}
			accel.Trim(m.Name)
			runtime.KeepAlive(host)
		})
	}
}

// Only a collection shows that a loss is kept, and it lets go of its weights at the step after that.
func TestKeptLossesLetGoBeforeTheLimit(t *testing.T) {
	m := enginetest.NewMeter(t, 1000*mebibyte)
	accel.SetLimit(m.Name, 4*mebibyte)
	w := m.Store(mebibyte / 8).SetRequiresGrad(true)
	opt := optim.NewSGD([]*tensor.Tensor{w}, 0.1)
	var losses []*tensor.Tensor
	enginetest.Repeat(100, func() {
		opt.ZeroGrad()
		loss := w.Sub(1).Square().Mean()
		loss.Backward()
		opt.Step()
		losses = append(losses, loss)
	})
	expect.Values(t, "the first loss", losses[0], 1)
}

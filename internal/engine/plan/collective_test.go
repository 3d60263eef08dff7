package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A lateCopy is a collective that copies only when it is waited for. It logs its two steps, and any kernels before each.
type lateCopy struct {
	name string
	log  *eventLog
}

type eventLog struct {
	events   []string
	launches int64
}

func (l *eventLog) add(event string) {
	if now := stats.Read().Launches; now > l.launches {
		l.events, l.launches = append(l.events, "kernels"), now
	}
	l.events = append(l.events, event)
}

func (c lateCopy) Start(d accel.Device, dst, src accel.Span) func() error {
	c.log.add("start " + c.name)
	return func() error {
		c.log.add("wait " + c.name)
		return d.Copy(dst, src)
	}
}

func TestCollectivesOverlapKernels(t *testing.T) {
	log := new(eventLog)
	step := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		var exchange handle.Exchange
		total := tensor.Zeros()
		for i := range 3 {
			x = x.CumSum(0)
			n := (*handle.Var)(x.Mul(2)).Load()
			total = total.Add((*tensor.Tensor)(handle.New(exchange.Add(lateCopy{fmt.Sprint(i), log}, n, n.Shape))).Sum())
		}
		exchange.Run()
		return total
	})
	for range 2 {
		*log = eventLog{launches: stats.Read().Launches}
		expect.Values(t, "the total", step(tensor.New([]float32{1, 1, 1})), 2*(6+10+15))
		want := []string{"kernels", "start 0", "kernels", "start 1", "kernels", "start 2", "wait 0"}
		if len(log.events) < len(want) || !slices.Equal(log.events[:len(want)], want) {
			t.Errorf("the plan does %q, want first %q", log.events, want)
		}
	}
}

package trial

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// layer is the forward and backward work of a square layer of a network, down to one number.
func layer(size int) *problem {
	p := new(problem)
	x := p.data(size, size)
	gradient := product(x.Permute([]int{1, 0}), softmax(product(x, p.data(size, size))))
	p.output("a layer", gradient.Mul(gradient).Reduce(graph.Add, []int{0, 1}))
	return p
}

// The last of the sizes decides, unless a device is too slow at an earlier one, and would take seconds.
var (
	sizes    = []int{128, 1024}
	timedFor = 200 * time.Millisecond
)

const tooSlow = 20 * time.Millisecond

// race passes a GPU that is faster than the CPU.
func race(gpu, cpu accel.Device) verdict {
	var there, here time.Duration
	for _, size := range sizes {
		var onGPU, onCPU error
		there, onGPU = layer(size).fastest(gpu)
		here, onCPU = layer(size).fastest(cpu)
		if err := cmp.Or(onGPU, onCPU); err != nil {
			return troubled(err)
		}
		if max(there, here) > tooSlow {
			break
		}
	}
	times := fmt.Sprintf(" (%.3g ms to its %.3g ms)", there.Seconds()*1e3, here.Seconds()*1e3)
	if there >= here {
		return verdict{Outcome: slower, Reason: "it is slower than the CPU" + times}
	}
	return verdict{Outcome: passed, Reason: "it agrees with the CPU, and is faster" + times}
}

// fastest returns the least time that a device takes to run a problem and hand over its result.
func (p *problem) fastest(d accel.Device) (least time.Duration, _ error) {
	program, err := p.compile(d)
	if err != nil {
		return 0, err
	}
	defer program.free()
	launches, outputs, err := program.bind()
	for runs, begun := 0, time.Now(); err == nil && (runs < 3 || time.Since(begun) < timedFor); runs++ {
		start := time.Now()
		err = cmp.Or(d.Run(launches), d.Read(outputs[0], func([]byte) error { return nil }))
		if took := time.Since(start); runs == 0 || took < least {
			least = took
		}
	}
	return least, err
}

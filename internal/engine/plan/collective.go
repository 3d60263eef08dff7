package plan

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Collective makes one buffer from another, together with other processes. Its values must be comparable.
type Collective interface {
	// Start returns at once. The work follows all that the device has been given, and whatever the device
	// is given after wait has returned follows the work.
	Start(d accel.Device, dst, src accel.Span) (wait func() error)
}

// collectives gives each distinct Collective the number, from 1, by which graphs and the compiler know it.
var collectives = struct {
	sync.Mutex
	numbers map[Collective]uint64
	all     []Collective
}{numbers: map[Collective]uint64{}}

// NumberOf returns the number of c.
func NumberOf(c Collective) uint64 {
	collectives.Lock()
	defer collectives.Unlock()
	if collectives.numbers[c] == 0 {
		collectives.all = append(collectives.all, c)
		collectives.numbers[c] = uint64(len(collectives.all))
	}
	return collectives.numbers[c]
}

func collectiveOf(number uint64) Collective {
	collectives.Lock()
	defer collectives.Unlock()
	return collectives.all[number-1]
}

// overlap starts each collective as soon as the order allows, and adds a second step like it, which
// waits for it, before the first use of its result. Steps that lead to a witness come before all others.
func overlap(steps []compiler.Step, isWitness func(buffer int) bool) []compiler.Step {
	if !slices.ContainsFunc(steps, func(s compiler.Step) bool { return s.Collective != 0 }) {
		return steps
	}
	// A step's deadline is the first collective that needs it.
	order, deadline := graph.Axes(len(steps)), slices.Repeat([]int{len(steps)}, len(steps))
	for i, needed := range slices.Backward(dependencies(steps)) {
		if slices.ContainsFunc(steps[i].Args, isWitness) {
			deadline[i] = -1
		} else if steps[i].Collective != 0 {
			deadline[i] = min(deadline[i], i)
		}
		for _, j := range needed {
			deadline[j] = min(deadline[j], deadline[i])
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(deadline[i], deadline[j]) })

	var ordered, started []compiler.Step
	for _, i := range order {
		for slices.ContainsFunc(started, func(c compiler.Step) bool { return slices.Contains(steps[i].Args, c.Args[0]) }) {
			ordered, started = append(ordered, started[0]), started[1:]
		}
		if ordered = append(ordered, steps[i]); steps[i].Collective != 0 {
			started = append(started, steps[i])
		}
	}
	return append(ordered, started...)
}

// dependencies lists for each step earlier ones that must stay before it.
func dependencies(steps []compiler.Step) [][]int {
	const network = -1 // as a buffer that every collective writes
	needs, writer, readers := make([][]int, len(steps)), map[int]int{}, map[int][]int{}
	for i, s := range steps {
		use := func(b int, writes bool) {
			if j, written := writer[b]; written {
				needs[i] = append(needs[i], j)
			}
			if readers[b] = append(readers[b], i); writes {
				needs[i], writer[b], readers[b] = append(needs[i], readers[b]...), i, nil
			}
		}
		for k, b := range s.Args {
			use(b, s.Writes(k))
		}
		if s.Collective != 0 {
			use(network, true)
		}
	}
	return needs
}

// inFlight holds how to wait for each collective that a run has started, by the buffer of its result.
type inFlight map[int]func() error

// step starts the collective of s, or waits for it if it has been started.
func (f inFlight) step(s step, spans []accel.Span) {
	dst := s.args[0]
	if wait := f[dst]; wait != nil {
		delete(f, dst)
		if err := wait(); err != nil {
			panic(graph.Errorf("distributed", "%w", err))
		}
		return
	}
	f[dst] = s.collective.Start(s.device.Device, spans[dst], spans[s.args[1]])
}

// drain waits for those that a failed run has left, since they use its memory.
func (f inFlight) drain() {
	for _, wait := range f {
		_ = wait() // the run has an error already
	}
}

package compiler

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/lower"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// kernelsPerCore is the fewest kernels that are worth waking another core for.
const kernelsPerCore = 8

// A writer writes a program.
type writer struct {
	Job
	Program
	nests   *nest.Program
	numbers map[*nest.Buffer]int
}

func lowerAll(job Job, nests *nest.Program, trees []*loop.Tree) *Program {
	kernels, params := make([]*ir.Kernel, len(trees)), make([][]*nest.Buffer, len(trees))
	var known lowered
	inParallel(len(kernels), func(i int) {
		if t := trees[i]; t.Stage.IsKernel() {
			device := t.Stage.Device()
			kernels[i], params[i] = known.kernel(t, nests.SymbolsOn(device), job.Target(device))
		}
	})

	w := &writer{Job: job, nests: nests, numbers: map[*nest.Buffer]int{}}
	w.number(nests.Inputs...)
	w.number(nests.Outputs...)
	for i, t := range trees {
		switch n := t.Stage.Nest; n.Kind {
		case nest.Copy:
			w.Steps = append(w.Steps, Step{Args: w.number(n.Stores[0].Place.Buffer, n.Stores[0].Value.Buffer), Collective: n.Collective})
		case nest.Repeat:
			w.writeLoop(n)
		case nest.Call:
			operands := w.number(buffersOf(n.Stores[0].Value.Args)...)
			w.Steps = append(w.Steps, Step{Host: n.Node, Args: append(w.number(n.Stores[0].Place.Buffer), operands...), Work: Work{Site: n.Node.Site()}})
		default:
			step := Step{Kernel: kernels[i], Args: w.number(params[i]...)}
			for _, pair := range t.Stage.Shared {
				step.InPlace = append(step.InPlace, [2]int(w.number(pair[:]...)))
			}
			if job.Profiled {
				step.Work = workOf(t, params[i])
			}
			w.Steps = append(w.Steps, step)
		}
	}
	return &Program{w.Buffers, w.Steps}
}

// lowered keeps one of each kernel, since the layers of a model repeat the same few.
type lowered struct{ byKey, byHash sync.Map }

// kernel is lower.Kernel, which it spares a CPU's tree that is like an earlier one.
func (l *lowered) kernel(t *loop.Tree, symbols *nest.Buffer, target ir.Target) (*ir.Kernel, []*nest.Buffer) {
	write := func() (*ir.Kernel, []*nest.Buffer) {
		k, params := lower.Kernel(t, symbols, target)
		first, _ := l.byHash.LoadOrStore(k.Hash(), k)
		return first.(*ir.Kernel), params
	}
	if target.Threads > 0 {
		return write()
	}
	key, buffers := t.Key()
	buffers = append(buffers, symbols)
	once, _ := l.byKey.LoadOrStore(key, sync.OnceValues(func() (k *ir.Kernel, places []int) {
		k, params := write()
		for _, b := range params {
			places = append(places, slices.Index(buffers, b))
		}
		return k, places
	}))
	k, places := once.(func() (*ir.Kernel, []int))()
	params := make([]*nest.Buffer, len(places))
	for i, place := range places {
		params[i] = buffers[place]
	}
	if isVerifying() {
		if own, ownParams := write(); own != k || !slices.Equal(ownParams, params) {
			panic(fmt.Sprintf("compiler: two trees have one key, but the kernels\n%v\nand\n%v", k, own))
		}
	}
	return k, params
}

// number returns the places of some buffers among the program's, to which it adds those that are new.
func (w *writer) number(buffers ...*nest.Buffer) (list []int) {
	for _, b := range buffers {
		if _, known := w.numbers[b]; !known {
			w.numbers[b] = w.newBuffer(Buffer{b.Device, b.Bytes()})
		}
		list = append(list, w.numbers[b])
	}
	return list
}

func (w *writer) newBuffer(b Buffer) int {
	w.Buffers = append(w.Buffers, b)
	return len(w.Buffers) - 1
}

// inParallel calls do for each number up to count. A panic of any call is passed on to the caller.
func inParallel(count int, do func(i int)) {
	var next atomic.Int64
	var failure atomic.Pointer[any]
	var helpers sync.WaitGroup
	work := func() {
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	for range min(runtime.GOMAXPROCS(0), count/kernelsPerCore) - 1 {
		helpers.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failure.Store(&cause)
				}
			}()
			work()
		})
	}
	work()
	if helpers.Wait(); failure.Load() != nil {
		panic(*failure.Load())
	}
}

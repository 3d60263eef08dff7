package compiler

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/lower"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// kernelsPerCore is the fewest kernels that are worth waking another core for.
const kernelsPerCore = 8

func lowerAll(nests *nest.Program, trees []*loop.Tree, target func(device string) ir.Target, profiled bool) *Program {
	kernels, params := make([]*ir.Kernel, len(trees)), make([][]*nest.Buffer, len(trees))
	var distinct sync.Map // the layers of a model repeat the same few kernels, so keep one of each
	inParallel(len(kernels), func(i int) {
		if k := trees[i]; k.Stage.Kind != nest.Copy {
			device := k.Stage.Device()
			kernels[i], params[i] = lower.Kernel(k, nests.SymbolsOn(device), target(device))
			first, _ := distinct.LoadOrStore(kernels[i].Hash(), kernels[i])
			kernels[i] = first.(*ir.Kernel)
		}
	})

	p, numbers := &Program{}, map[*nest.Buffer]int{}
	number := func(buffers ...*nest.Buffer) (list []int) {
		for _, b := range buffers {
			if _, known := numbers[b]; !known {
				numbers[b], p.Buffers = len(p.Buffers), append(p.Buffers, Buffer{b.Device, b.Bytes()})
			}
			list = append(list, numbers[b])
		}
		return list
	}
	number(nests.Inputs...)
	number(nests.Outputs...)
	for i, k := range trees {
		if n := k.Stage; n.Kind == nest.Copy {
			p.Steps = append(p.Steps, Step{Args: number(n.Stores[0].Place.Buffer, n.Stores[0].Value.Buffer), Collective: n.Collective})
			continue
		}
		p.Steps = append(p.Steps, Step{Kernel: kernels[i], Args: number(params[i]...)})
		if profiled {
			p.Steps[len(p.Steps)-1].Work = workOf(k, params[i])
		}
	}
	return p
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

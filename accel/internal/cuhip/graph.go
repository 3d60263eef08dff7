package cuhip

import (
	"cmp"
	"runtime"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A graph is a chain of launches.
type graph struct {
	*device
	template, executable Handle // the nodes belong to the template, so it must stay
	nodes                []node
	updates              int // since it was built
}

type node struct {
	handle Handle
	kernel *kernel
	arguments
	stale bool // the executable may not have these arguments
}

// updatesPerNode is how many a graph may have on average before it is made anew, if they leak.
const updatesPerNode = 32

func (d *device) Record(launches []accel.Launch) (accel.Recording, error) {
	g := &graph{device: d}
	if err := d.do("record a graph", func() Status {
		d.slabs.Lock()
		d.reserve(maxCarved) // for the steps to come, which try again if this fails
		d.slabs.Unlock()
		return g.build(launches)
	}); err != nil {
		g.Free()
		return nil, err
	}
	return g, nil
}

func (g *graph) build(launches []accel.Launch) Status {
	g.nodes, g.updates = make([]node, len(launches)), 0
	status := g.GraphCreate(&g.template, 0)
	var previous *Handle
	for i := 0; i < len(launches) && status == 0; i++ {
		n := &g.nodes[i]
		n.kernel = launches[i].Code.(*kernel)
		status = g.GraphAddKernelNode(&n.handle, g.template, previous, min(i, 1), g.describe(n, launches[i]))
		previous = &n.handle
	}
	if status != 0 {
		return status
	}
	return g.GraphInstantiateWithFlags(&g.executable, g.template, 0)
}

// rebuild makes the graph anew, once no work can be using it. If that fails, it may be left with no executable.
func (g *graph) rebuild(launches []accel.Launch) Status {
	status := g.StreamSynchronize(g.stream)
	if status == 0 {
		status = g.destroy()
	}
	if status == 0 {
		status = g.build(launches)
	}
	return status
}

// describe gives a node a launch's arguments, and returns it in the vendor's form.
func (g *graph) describe(n *node, l accel.Launch) unsafe.Pointer {
	return g.Node(n.kernel.function, [3]uint32{uint32(n.kernel.Groups), 1, 1}, [3]uint32{uint32(n.kernel.Threads), 1, 1}, uint32(n.kernel.SharedBytes), n.set(l.Args))
}

func (g *graph) Run(launches []accel.Launch) error {
	return g.enqueue("launch a graph", func() Status {
		if status := g.beginEpoch(true); status != 0 {
			return status
		}
		if g.executable == 0 || g.UpdatesLeak && g.updates >= updatesPerNode*len(g.nodes) {
			if status := g.rebuild(launches); status != 0 {
				return status
			}
		}
		for i, l := range launches {
			n := &g.nodes[i]
			moved := n.stale
			for j, span := range l.Args {
				moved = g.use(span) != n.addresses[j] || moved
			}
			if !moved {
				continue
			}
			if g.Update == nil {
				return g.launch(launches...)
			}
			g.updates++
			status := g.Update(g.executable, n.handle, g.describe(n, l))
			if n.stale = status != 0; n.stale {
				return status
			}
		}
		return g.GraphLaunch(g.executable, g.stream)
	})
}

func (g *graph) Free() { g.dispose("free a graph", g.destroy) }

func (g *graph) destroy() (status Status) {
	defer runtime.KeepAlive(g.nodes)
	if g.executable != 0 {
		status = g.GraphExecDestroy(g.executable)
	}
	if g.template != 0 {
		status = cmp.Or(status, g.GraphDestroy(g.template))
	}
	g.executable, g.template = 0, 0
	return status
}

package gpu

import (
	"fmt"
	"strconv"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Module is kernels in one source, since starting a vendor's compiler costs more than most kernels do.
type Module struct {
	Source  string
	Kernels []Kernel
	Of      []*ir.Kernel // what each was printed from
}

// A Kernel is a function in a module, and how to launch it.
type Kernel struct {
	Symbol          string
	Groups, Threads int
	SharedBytes     int // of dynamic shared memory
	source          cfamily.Source
}

func (k Kernel) String() string { return cfamily.File([]string{k.Symbol}, []cfamily.Source{k.source}) }

const (
	kernelsPerModule = 8       // the same on every machine, since modules are what a cache keeps
	maxGroups        = 1 << 23 // keeps a launch under 2³² threads; with more tasks, a group does several
)

// NewModule prints kernels.
func NewModule(kernels []*ir.Kernel, dialect cfamily.Dialect) (m Module) {
	names, sources := make([]string, len(kernels)), make([]cfamily.Source, len(kernels))
	for i, k := range kernels {
		groups := max(min(k.Tasks, maxGroups), 1)
		dialect.TaskStep = strconv.Itoa(groups) // a constant, so that a single task needs no loop
		names[i], sources[i] = fmt.Sprintf("%.40s_%d", k.Name, i), cfamily.Print(k, dialect)
		m.Kernels = append(m.Kernels, Kernel{names[i], groups, k.Threads, sources[i].Scratch, sources[i]})
	}
	m.Source, m.Of = cfamily.File(names, sources), kernels
	return m
}

// CompileModules puts kernels in modules, and has load fill in the codes of each, on all the cores.
func CompileModules(kernels []*ir.Kernel, dialect cfamily.Dialect, load func(m Module, codes []accel.Code) error) ([]accel.Code, error) {
	return inBatches(kernels, kernelsPerModule, func(batch []*ir.Kernel, codes []accel.Code) error { return load(NewModule(batch, dialect), codes) })
}

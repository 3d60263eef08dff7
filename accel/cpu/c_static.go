//go:build static

package cpu

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func (processor) throughC() compiler {
	return func([]*ir.Kernel) ([]routine, error) {
		return nil, fmt.Errorf("kernels cannot be compiled as C: %w", accel.ErrStatic)
	}
}

// runLong cannot call machine code as a C function, so Go's collector waits for each task.
func (k *encoded) runLong(c *call, first, end int) { k.runDirectly(c, first, end, 1) }

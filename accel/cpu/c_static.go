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

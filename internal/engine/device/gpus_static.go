//go:build static

package device

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/accel"
)

func init() {
	for _, name := range []string{"amd", "cuda", "metal", "opencl", "qcom", "webgpu"} {
		accel.Register(name, func(int) (accel.Device, error) { return nil, fmt.Errorf("it needs a driver, but %w", accel.ErrStatic) })
	}
}

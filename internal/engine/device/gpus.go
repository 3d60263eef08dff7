//go:build !static

package device

import (
	_ "github.com/tinyrepl/tinyrepl/accel/amd" // each back end registers itself
	_ "github.com/tinyrepl/tinyrepl/accel/cuda"
	_ "github.com/tinyrepl/tinyrepl/accel/metal"
	_ "github.com/tinyrepl/tinyrepl/accel/opencl"
	_ "github.com/tinyrepl/tinyrepl/accel/qcom"
	_ "github.com/tinyrepl/tinyrepl/accel/webgpu"
)

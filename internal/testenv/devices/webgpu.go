package devices

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/webgpu"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

func init() {
	gpus["webgpu"] = func(t testing.TB) {
		if _, err := webgpu.List(); err != nil {
			testenv.Missing(t, err.Error())
		}
	}
}

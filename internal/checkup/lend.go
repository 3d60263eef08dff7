package checkup

import (
	"os"

	"github.com/tinyrepl/tinyrepl/accel/remote"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// Lend serves one of the machine's devices over the standard input and output, until the other end goes away.
func Lend() error {
	output, err := remote.TakeOutput()
	if err != nil {
		return err
	}
	return device.Lend(os.Stdin, output)
}

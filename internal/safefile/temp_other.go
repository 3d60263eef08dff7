//go:build !linux

package safefile

import (
	"io/fs"
	"os"
)

func createTemp(path string, mode fs.FileMode) (file *os.File, link func() error, err error) {
	return createNamed(path, mode)
}

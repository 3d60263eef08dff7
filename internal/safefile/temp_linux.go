package safefile

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// createTemp returns a file that is at path once link has been called. Until then it has no name
// if the file system allows, so that a process that is killed leaves nothing behind.
func createTemp(path string, mode fs.FileMode) (file *os.File, link func() error, err error) {
	file, err = os.OpenFile(Folder(path), os.O_WRONLY|unix.O_TMPFILE, mode)
	if err != nil {
		return createNamed(path, mode)
	}
	handle := fmt.Sprint("/proc/self/fd/", file.Fd())
	if _, err := os.Stat(handle); err != nil {
		file.Close()
		return createNamed(path, mode)
	}
	return file, func() error { return unix.Linkat(unix.AT_FDCWD, handle, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) }, nil
}

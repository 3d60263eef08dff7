//go:build unix

package safefile

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives a file the group and the owner of another, as far as this user may.
func copyOwner(file *os.File, like fs.FileInfo) {
	if stat, ok := like.Sys().(*syscall.Stat_t); ok {
		_, _ = file.Chown(-1, int(stat.Gid)), file.Chown(int(stat.Uid), -1)
	}
}

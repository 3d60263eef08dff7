package cpu

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// machineMemory returns the most bytes that the process could ever hold.
func machineMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return math.MaxInt64
	}
	return min(int64(info.Totalram+info.Totalswap)*int64(info.Unit), cgroupMemory(os.DirFS("/")))
}

// cgroupMemory returns the least limit on the process's control group and those above it, as a container or Slurm sets.
// A container may see its own group at the top, under a path that leads nowhere.
func cgroupMemory(root fs.FS) int64 {
	least := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // no file, no limit
	for line := range strings.Lines(string(groups)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		file, ok := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[controllers] // versions 2 and 1
		for group, below := path.Join("/", group), ""; ok && group != below; group, below = path.Dir(group), group {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controllers, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				least = min(least, limit)
			}
		}
	}
	return least
}

func adviseHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) } // only a hint

// MapCode returns a copy of code that can be run. On arm64, Linux itself flushes the caches for a new page that becomes executable.
func MapCode(code []byte) ([]byte, error) { return mapReadOnly(code) }

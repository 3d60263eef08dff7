//go:build unix

package train

import (
	"syscall"
	"testing"
)

// A limit on the size of files fails a write half-way, as a full disk does.
func TestAFullDiskLeavesTheCheckpointUnderItsName(t *testing.T) {
	t.Chdir(t.TempDir())
	wantError(t, started(t, 1).Finish(), "")
	var old syscall.Rlimit
	wantError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old), "")
	for range 2 {
		r := started(t, 2)
		r.Notes["long"] = string(make([]byte, 1<<20))
		wantError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 512 << 10, Max: old.Max}), "")
		err := r.Finish()
		wantError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old), "")
		wantError(t, err, "too large")
		wantStored(t, "map[:1 .previous:1]")
	}
}

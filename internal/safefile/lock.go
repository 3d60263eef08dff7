package safefile

import (
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// TryLock takes the lock of path, unless another process or goroutine holds it. The lock is a hidden file
// beside path, which unlock removes, and it ends with its process. Where files cannot be locked, all get it.
func TryLock(path string) (unlock func(), ok bool) {
	name := Folder(path) + "." + filepath.Base(path) + ".lock"
	for {
		lock := flock.New(name, flock.SetPermissions(0o666))
		locked, err := lock.TryLock()
		if err == nil && !locked {
			return nil, false
		}
		if locked && !isAt(lock, name) { // the last holder removed the file after it was opened here
			_ = lock.Unlock()
			continue
		}
		return sync.OnceFunc(func() {
			err := os.Remove(name)
			if _ = lock.Unlock(); err != nil && runtime.GOOS == "windows" {
				os.Remove(name) // Windows removes no file that is open
			}
		}), true
	}
}

func isAt(lock *flock.Flock, name string) bool {
	held, err := lock.Stat()
	if err != nil {
		return true
	}
	named, err := os.Stat(name)
	return err == nil && os.SameFile(held, named)
}

// Lock is [TryLock] that waits for its turn.
func Lock(path string) (unlock func()) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if unlock, ok := TryLock(path); ok {
			return unlock
		}
	}
}

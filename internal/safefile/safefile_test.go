package safefile

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantFolder checks the names and the texts of the files in the working folder.
func wantFolder(t *testing.T, want string) {
	t.Helper()
	files, err := os.ReadDir(".")
	check(t, err)
	var got []string
	for _, file := range files {
		text, err := os.ReadFile(file.Name())
		check(t, err)
		got = append(got, file.Name()+"="+string(text))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the folder holds %q, want %s", got, want)
	}
}

func TestTheOldFileStaysUntilTheNewIsWhole(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, WriteFile("a", []byte("old")))
	failure := errors.New("no luck")
	err := Replace("a", func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 2<<20)) // more than the buffer
		if text, _ := os.ReadFile("a"); string(text) != "old" {
			t.Errorf("during the write the file has %d bytes", len(text))
		}
		return failure
	})
	if wantFolder(t, "a=old"); !errors.Is(err, failure) {
		t.Errorf("got the error %v", err)
	}
}

func TestAReadOnlyFileIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("a", []byte("old"), 0o444))
	if err := WriteFile("a", nil); err == nil || !strings.Contains(err.Error(), "cannot write a: it is read-only") {
		t.Errorf("got the error %v", err)
	}
	wantFolder(t, "a=old")
}

func TestDuplicate(t *testing.T) {
	defer func() { hardLink = os.Link }()
	for _, hardLink = range []func(string, string) error{os.Link, func(_, _ string) error { return errors.ErrUnsupported }} {
		t.Chdir(t.TempDir())
		check(t, os.WriteFile("a", []byte("old"), 0o640))
		check(t, errors.Join(os.Chmod("a", 0o640), Duplicate("a", "b"), WriteFile("a", []byte("new"))))
		wantFolder(t, "a=new b=old")
		for _, name := range []string{"a", "b"} {
			if info, err := os.Stat(name); err != nil || info.Mode() != 0o640 && runtime.GOOS != "windows" {
				t.Errorf("%s: %v, %v", name, info, err)
			}
		}
	}
}

func TestOnlyStaleLeftoversAreSwept(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, age := range map[string]time.Duration{".tinyrepl-busy.tmp": 0, ".tinyrepl-stale.tmp": 2 * time.Hour, "other.tmp": 2 * time.Hour} {
		check(t, errors.Join(os.WriteFile(name, nil, 0o666), os.Chtimes(name, time.Time{}, time.Now().Add(-age))))
	}
	check(t, WriteFile("m", nil))
	wantFolder(t, ".tinyrepl-busy.tmp= m= other.tmp=")
}

func TestALockHasOneHolderAndLeavesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	var holders atomic.Int32
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 500 {
				if unlock, ok := TryLock("a"); ok {
					if holders.Add(1) > 1 {
						t.Error("two hold the lock")
					}
					runtime.Gosched()
					holders.Add(-1)
					unlock()
				}
			}
		})
	}
	all.Wait()
	Lock("a")()
	wantFolder(t, "")
}

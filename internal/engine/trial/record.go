package trial

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/tinyrepl/tinyrepl/internal/cachedir"
)

// An outcome is how some work with a driver has ended. Those after slower are faults.
type outcome int

const (
	unknown outcome = iota
	started         // the driver has listed its devices, which each process must have it do
	passed
	slower
	failed
	trouble // it may be gone next time, as a lack of memory may
)

func (o outcome) lasts() bool { return o == passed || o == slower || o == failed }

type verdict struct {
	Outcome    outcome
	Reason     string
	Unfinished int // how many processes in a row have ended during the work
}

func troubled(err error) verdict { return verdict{Outcome: trouble, Reason: err.Error()} }

const (
	maxUnfinished = 2 // the first may have been Ctrl-C
	remedy        = "; `tinyrepl devices --check` tries it again"
)

// patience is how long a driver gets for any of its work.
var patience = 2 * time.Minute

// A record is where a verdict is kept for all processes. Without a cache, each makes its own.
type record struct {
	folder cachedir.Bounded
	key    string
}

// newRecord returns this build's record of a subject, whose records share a folder.
func newRecord(backEnd string, subject ...string) record {
	name := fmt.Sprintf("%s-%.8x", backEnd, sha256.Sum256(fmt.Appendf(nil, "%q", subject)))
	return record{cachedir.Bounded{Name: filepath.Join("trials", name), Limit: 4 << 20}, build()}
}

// ofEveryBuild returns the record of the same subject that all builds share.
func (r record) ofEveryBuild() record { return record{r.folder, "every build"} }

// forget removes all the records of the subject.
func (r record) forget() {
	if dir, err := r.folder.Path(); err == nil {
		_ = os.RemoveAll(dir)
	}
}

func (r record) get() (v verdict) {
	if text, ok := r.folder.Get(r.key); ok {
		_ = json.Unmarshal(text, &v) // Get has checked it
	}
	return v
}

func (r record) put(v verdict) {
	text, _ := json.Marshal(v)
	_ = r.folder.Put(r.key, text)
}

// decide returns the verdict that is kept, or else that of some work, which one process does at a time.
// It notes the attempt beforehand, since a driver that crashes leaves no chance to afterwards.
func (r record) decide(what string, work func() verdict) verdict {
	if dir, err := r.folder.Path(); err == nil {
		lock := flock.New(filepath.Join(dir, fmt.Sprintf("%.20x.lock", sha256.Sum256([]byte(r.key)))))
		waiting, stop := context.WithTimeout(context.Background(), 2*patience)
		defer stop()
		if _, err := lock.TryLockContext(waiting, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
			return troubled(fmt.Errorf("another process is still busy with %s", what))
		}
		defer lock.Close()
	}
	before := r.get()
	switch {
	case before.Outcome.lasts():
		return before
	case before.Unfinished >= maxUnfinished:
		return verdict{Outcome: failed, Reason: fmt.Sprintf("%d programs in a row crashed or were stopped during %s%s", before.Unfinished, what, remedy)}
	}
	r.put(verdict{Unfinished: before.Unfinished + 1})
	v := inTime(what, work)
	r.put(v)
	return v
}

// inTime leaves work behind if it takes too long, since a call of a driver cannot be taken back.
func inTime(what string, work func() verdict) verdict {
	done := make(chan verdict, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- troubled(fmt.Errorf("%v", cause))
			}
		}()
		done <- work()
	}()
	select {
	case v := <-done:
		return v
	case <-time.After(patience):
		return verdict{Outcome: failed, Reason: fmt.Sprintf("%s did not end within %v%s", what, patience, remedy)}
	}
}

// build tells this build of tinyrepl from others. Programs that import the same release share it.
var build = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == "github.com/tinyrepl/tinyrepl" && m.Replace == nil && m.Sum != "" {
			return m.Sum
		}
	}
	path, _ := os.Executable()
	file, err := os.Stat(path)
	if err != nil {
		return info.String()
	}
	return fmt.Sprint(info, file.Size(), file.ModTime().UnixNano())
})

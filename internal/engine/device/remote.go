package device

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/remote"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A device whose link is lost stays as it is, and refuses all work. To open its name again makes another Device, with a pool and kernels
// of its own, and perhaps another target. That refuses the old one's buffers.

var epoch atomic.Int64

// Epoch counts how often a name has come to stand for another Device. A plan from an earlier epoch may be for one that is lost.
func Epoch() int64 { return epoch.Load() }

// isCutOff reports whether the link to d, or to a member of the group d, is lost.
func (d *Device) isCutOff() bool {
	switch inner := d.Device.(type) {
	case group:
		return slices.ContainsFunc(inner.members, (*Device).isCutOff)
	case accel.Link:
		return inner.Err() != nil
	}
	return false
}

// Lend serves one of this machine's devices to the program at the other end of two streams. See [remote.Serve].
func Lend(input io.Reader, output io.Writer) error {
	return remote.Serve(input, output, func(name string) (_ remote.Loan, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				failure, ok := cause.(*fault.Error)
				if !ok {
					panic(cause)
				}
				err = failure
			}
		}()
		if asked := os.Getenv("TINY_DEVICE"); name == "" && (graph.IsGroup(asked) || strings.HasPrefix(asked, "remote:")) {
			return remote.Loan{}, fmt.Errorf("TINY_DEVICE is %s, and only one device of that machine's own can be lent; name it, as in remote:HOST/cuda", asked)
		}
		if name == "" {
			name = Default()
		}
		d, err := Open(name)
		if err != nil {
			return remote.Loan{}, err
		}
		return remote.Loan{Device: d.Device, Identity: d.Identity(), Time: d.Time}, nil
	})
}

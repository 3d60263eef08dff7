package device

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
)

// Time runs a launch and says how long it took, by the device's own clock if it has one.
func (d *Device) Time(launch accel.Launch) (time.Duration, error) {
	if timer, ok := d.Device.(accel.Timer); ok {
		return timer.Time(launch)
	}
	before := d.Wait()
	start := time.Now()
	err := cmp.Or(before, d.Run([]accel.Launch{launch}), d.Wait())
	return time.Since(start), err
}

// Identity describes the hardware behind a device, and the settings that change its speed.
func (d *Device) Identity() string {
	if link, ok := d.Device.(accel.Link); ok {
		return link.Identity()
	}
	kind, _, _ := strings.Cut(d.Name, ":")
	for _, b := range accel.GPUs() {
		if kind == b.Name {
			found, _ := b.List() // it is open, so it was listed
			for i, info := range found {
				if b.DeviceName(i) == d.Name {
					return fmt.Sprintf("%s %q", kind, info.Model)
				}
			}
		}
	}
	return fmt.Sprintf("%s %s %q %d %q", kind, runtime.GOARCH, processorModel(), runtime.GOMAXPROCS(0),
		[]string{os.Getenv("TINY_THREADS"), os.Getenv("TINY_CODEGEN"), os.Getenv("CC")})
}

// processorModel tells apart Linux machines that share a home folder.
var processorModel = sync.OnceValue(func() [][]byte {
	info, _ := os.ReadFile("/proc/cpuinfo")
	return regexp.MustCompile(`(?m)^(model|model name|CPU part)\s*:.*`).FindAll(info, 2)
})

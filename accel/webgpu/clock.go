package webgpu

import (
	"encoding/binary"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A reading is when a pass began and ended, by the host's clock and in the device's ticks. Those are 0 if it has no timestamps.
type reading struct {
	sent, done time.Time
	ticks      [2]int64
}

// clock runs launches as a pass of their own, and waits for them.
func (d *device) clock(launches ...accel.Launch) (r reading, _ error) {
	var resolved accel.Span
	err := call(func() {
		var stamps *computePassTimestampWrites
		if d.hasStamps {
			stamps = &computePassTimestampWrites{wgpu.DeviceCreateQuerySet(d.id, &querySetDescriptor{type_: queryTypeTimestamp, count: 2}), 0, 1}
			defer wgpu.QuerySetRelease(stamps.querySet)
		}
		wgpu.DevicePoll(d.id, 1, 0)
		r.sent = time.Now()
		d.pass(stamps, launches)
		wgpu.DevicePoll(d.id, 1, 0)
		if r.done = time.Now(); d.hasStamps {
			size := binary.Size(r.ticks)
			buffer := d.newBuffer(size, bufferUsageQueryResolve|bufferUsageCopySrc)
			resolved = accel.Span{Block: buffer, Size: size}
			d.submit(func(encoder handle) { wgpu.CommandEncoderResolveQuerySet(encoder, stamps.querySet, 0, 2, buffer, 0) })
		}
	})
	if !d.hasStamps {
		return r, err
	}
	defer d.Free(resolved.Block)
	if err != nil {
		return r, err
	}
	err = d.Read(resolved, func(data []byte) error {
		_, err := binary.Decode(data, binary.LittleEndian, &r.ticks)
		return err
	})
	return r, err
}

// measureTick returns how long the device's tick is, or 0 if its clock does not run. WebGPU's timestamps are meant to be
// nanoseconds, but this version of the library gives the driver's ticks, and has no call for their length.
func (d *device) measureTick() (nanoseconds float64, _ error) {
	const tries, apart = 5, 50 * time.Millisecond
	// The briefest of some empty passes says best what the host's time was at a tick.
	var ends [2]reading
	for i := range ends {
		time.Sleep(time.Duration(i) * apart)
		for try := range tries {
			r, err := d.clock()
			if err != nil || r.ticks[1] == 0 {
				return 0, err
			}
			if try == 0 || r.done.Sub(r.sent) < ends[i].done.Sub(ends[i].sent) {
				ends[i] = r
			}
		}
	}
	ticks := ends[1].ticks[1] - ends[0].ticks[1]
	if ticks <= 0 {
		return 0, nil
	}
	return float64(ends[1].done.Sub(ends[0].done)) / float64(ticks), nil
}

// Time goes by the host's clock where the device's is missing, or was reset meanwhile.
func (d *device) Time(launch accel.Launch) (time.Duration, error) {
	tick, err := d.tick()
	if err != nil {
		return 0, err
	}
	r, err := d.clock(launch)
	if took := time.Duration(tick * float64(r.ticks[1]-r.ticks[0])); took > 0 {
		return min(took, r.done.Sub(r.sent)), err
	}
	return r.done.Sub(r.sent), err
}

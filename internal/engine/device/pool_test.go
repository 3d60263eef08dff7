package device

import (
	"errors"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
)

func inUse(d *Device) int {
	bytes, _, _ := d.pool.Usage()
	return int(bytes)
}

func TestPoolReusesABlockThatWasGivenBack(t *testing.T) {
	d := Of("cpu:77") // which no other test uses
	first := d.Take(100_000)
	d.GiveBack(first)
	if second := d.Take(99_000); second.Block != first.Block || inUse(d) != blockSize(100_000) {
		t.Errorf("the block was not reused: %d bytes are in use", inUse(d))
	}
	d.GiveBack(first)
}

type limited struct{ accel.Device }

func (limited) MaxBlock() int { return 100_000 }

func (l limited) Alloc(bytes int) (accel.Block, error) {
	if bytes > l.MaxBlock() {
		return nil, errors.New("too large")
	}
	return l.Device.Alloc(bytes)
}

func TestPoolGivesADevicesLargestBlock(t *testing.T) {
	d := &Device{Device: limited{Of("cpu").Device}}
	d.pool = newPool(t.Name(), d.Device)
	defer d.pool.Trim()
	first := d.Take(100_000)
	d.GiveBack(first)
	if second := d.Take(99_000); second.Block != first.Block || inUse(d) != 100_000 {
		t.Errorf("the block was not reused: %d bytes are in use", inUse(d))
	}
	d.GiveBack(first)
}

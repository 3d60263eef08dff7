package engine

import (
	"errors"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
)

func inUse(d *device) int {
	bytes, _, _ := d.pool.Usage()
	return int(bytes)
}

func TestPoolReusesABlockThatWasGivenBack(t *testing.T) {
	d := deviceOf("cpu:77") // which no other test uses
	first := d.take(100_000)
	d.giveBack(first)
	if second := d.take(99_000); second.Block != first.Block || inUse(d) != blockSize(100_000) {
		t.Errorf("the block was not reused: %d bytes are in use", inUse(d))
	}
	d.giveBack(first)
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
	d := &device{Device: limited{deviceOf("cpu").Device}}
	d.pool = newPool(t.Name(), d.Device)
	defer d.pool.Trim()
	first := d.take(100_000)
	d.giveBack(first)
	if second := d.take(99_000); second.Block != first.Block || inUse(d) != 100_000 {
		t.Errorf("the block was not reused: %d bytes are in use", inUse(d))
	}
	d.giveBack(first)
}

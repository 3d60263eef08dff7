package engine

import (
	"errors"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
)

func TestPoolReusesABlockThatWasGivenBack(t *testing.T) {
	d := deviceOf("cpu:77") // which no other test uses
	first := d.take(100_000)
	d.giveBack(first)
	if second := d.take(99_000); second.Block != first.Block || d.pool.inUse != blockSize(100_000) {
		t.Errorf("the block was not reused: %d bytes are in use", d.pool.inUse)
	}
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
	first := d.take(100_000)
	d.giveBack(first)
	if second := d.take(99_000); second.Block != first.Block || d.pool.inUse != 100_000 {
		t.Errorf("the block was not reused: %d bytes are in use", d.pool.inUse)
	}
}

package webgpu

import (
	"cmp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

func TestALaunchIsTimedWithTimestampsAndWithout(t *testing.T) {
	found, err := List()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	for _, stamps := range []bool{true, false} {
		opened, err := open(0)
		gputest.Must(t, err)
		d := opened.(*device)
		d.hasStamps = d.hasStamps && stamps
		tick, measuring := d.tick()
		codes, compiling := d.Compile([]*ir.Kernel{gputest.Increment("increment")})
		block, allocating := d.Alloc(512)
		gputest.Must(t, cmp.Or(measuring, compiling, allocating))
		from, to := accel.Span{Block: block, Size: 4}, accel.Span{Block: block, Offset: 256, Size: 4}
		gputest.Must(t, gputest.Put(d, from, 6))
		took, err := d.Time(accel.Launch{Code: codes[0], Args: []accel.Span{to, from}})
		gputest.Must(t, cmp.Or(err, gputest.Expect(d, to, 7)))
		d.Free(block)
		t.Logf("a tick is %.4f ns, and the launch took %v", tick, took)
		if took <= 0 || strings.Contains(found[0].Model, "llvmpipe") && (tick > 0) != stamps {
			t.Errorf("with timestamps %v, that is wrong", stamps)
		}
	}
}

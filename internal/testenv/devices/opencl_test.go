package devices

import (
	"cmp"
	"io"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An empty log means something only if a bad kernel fills it.
func TestOclgrindReportsRacesAndStrayAccesses(t *testing.T) {
	Use(t, "oclgrind")
	d, err := accel.Open("oclgrind")
	if err != nil {
		t.Fatal(err)
	}
	b := ir.NewBuilder("bad", d.Target())
	x := b.Declare(ir.Buffer{Elem: ir.I32, Size: 2, Written: true})
	b.Tasks(1, 4, func(*ir.Instr) {
		b.Store(ir.Address{Buffer: x, Index: b.Int(ir.I32, 0), Lanes: 1}, b.Load(ir.Address{Buffer: x, Index: b.Thread(), Lanes: 1}))
	})
	codes, compiling := d.Compile([]*ir.Kernel{b.Finish(1)})
	block, allocating := d.Alloc(8)
	if err := cmp.Or(compiling, allocating); err != nil {
		t.Fatal(err)
	}
	err = cmp.Or(d.Run([]accel.Launch{{Code: codes[0], Args: []accel.Span{{Block: block, Size: 8}}}}), d.Wait())
	report, _ := io.ReadAll(oclgrindLogs["oclgrind"])
	if err != nil || !strings.Contains(string(report), "data race") || !strings.Contains(string(report), "Invalid read") {
		t.Errorf("got %v and the report %q", err, report)
	}
}

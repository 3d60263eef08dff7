package metal_test

import (
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/accel/metal"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

func TestOnlySoundMatricesAreUsed(t *testing.T) {
	for name, c := range map[string]struct {
		index, units     int
		failing, warning string
	}{
		"sound": {units: 1}, "not Apple's": {index: 1},
		"wrong":          {failing: "matrices", warning: "the results are wrong"},
		"do not compile": {failing: "newLibraryWithSource:options:error:", warning: "the source is refused"},
	} {
		t.Run(name, func(t *testing.T) {
			path := standin.Metal.Path(t)
			d, err := metal.BackEnd(path).Open(c.index)
			gputest.Must(t, err)
			watch := gputest.NewWatch(t, path)
			watch.Fail(c.failing)
			said := expect.Stderr(t, func() { d.Target() })
			if (said == "") != (c.warning == "") || !strings.Contains(said, c.warning) {
				t.Errorf("the warning is %q", said)
			}
			watch.Fail("")
			if units := len(d.Target().MatrixUnits); units != c.units || (d.(accel.SelfTester).SelfTest() == nil) != (c.warning == "") {
				t.Errorf("there are %d units", units)
			}
			gputest.Must(t, gputest.Exercise(d))
		})
	}
}

package efficientnet

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

// The tests of package vision compare the outputs and the gradients with those of the libraries.

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "efficientnet", &efficientNetFile{}, configKeys...)
	oracle.Covers(t, "mobilenet_v2", &mobileNetFile{}, configKeys...)
}

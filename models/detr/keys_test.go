package detr

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

// The tests of package vision compare the outputs and the gradients with those of the libraries.

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "detr", &configFile{}, configKeys...)
}

package convnext

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

// The tests of package vision compare the outputs and the gradients with those of the libraries.

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "convnext", &configFile{}, configKeys...)
	oracle.Covers(t, "convnextv2", &configFile{}, configKeys...)
}

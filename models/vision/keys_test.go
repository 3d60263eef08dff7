package vision

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "image processor", &processorFile{}, processorKeys)
	oracle.Covers(t, "timm", &timmFile{}, timmKeys)
}

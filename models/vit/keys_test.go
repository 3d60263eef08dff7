package vit

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "vit", &configFile{}, configKeys...)
}

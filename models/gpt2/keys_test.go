package gpt2

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "gpt2", &configFile{}, configKeys...)
}

package neox

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestNoKeyIsPassedOver(t *testing.T) { oracle.Covers(t, "gpt_neox", &configFile{}, configKeys...) }

package deberta

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestKeys(t *testing.T) { oracle.Covers(t, "deberta-v2", &configFile{}, encoders.Keys...) }

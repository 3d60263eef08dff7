package modernbert

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestKeys(t *testing.T) { oracle.Covers(t, "modernbert", &configFile{}, configKeys...) }

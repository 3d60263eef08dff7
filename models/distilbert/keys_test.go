package distilbert

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestKeys(t *testing.T) { oracle.Covers(t, "distilbert", &Config{}, configKeys...) }

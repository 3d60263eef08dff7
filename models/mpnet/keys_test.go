package mpnet

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestKeys(t *testing.T) { oracle.Covers(t, "mpnet", &Config{}, configKeys...) }

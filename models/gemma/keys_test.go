package gemma

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "gemma2", &configFile{}, append(configKeys, gemma2Keys)...)
	oracle.Covers(t, "gemma3_text", &configFile{}, append(configKeys, gemma3Keys)...)
	oracle.Covers(t, "gemma3", &configFile{}, append(configKeys, gemma3Keys)...)
}

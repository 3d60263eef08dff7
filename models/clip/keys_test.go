package clip

import (
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

// The tests of package vision compare the outputs and the gradients with those of the libraries.

func TestNoKeyIsPassedOver(t *testing.T) {
	towers := keys.Table{Idle: strings.Join(append(keys.Known(&VisionConfig{}, towerKeys...), keys.Known(&TextConfig{})...), " ")} // one source reads them all
	for _, kind := range []string{"clip", "clip_text_model", "clip_vision_model", "siglip", "siglip_vision_model"} {
		oracle.Covers(t, kind, &Config{}, append(configKeys, towers)...)
	}
}

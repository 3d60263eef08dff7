package vision

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// secondRecipe has the start of the SHA-256 of torchvision's IMAGENET1K_V2 files for ResNet 50, 101 and 152, as their names do.
var secondRecipe = []string{"11ad3fa6", "cd907fc2", "f82ba261"}

// torchvision returns the transforms that go with a file of weights, whatever it has been renamed to.
func torchvision(path string) (Preprocessor, error) {
	p, sum := imageNet(), sha256.New()
	f, err := vfs.Open(path)
	if err != nil {
		return p, err
	}
	defer f.Close()
	if _, err = io.Copy(sum, f); slices.Contains(secondRecipe, hex.EncodeToString(sum.Sum(nil)[:4])) {
		p.Shortest = 232
	}
	return p, err
}

package vision

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"
)

func TestTheSecondRecipeIsKnownByItsChecksum(t *testing.T) {
	const path = "testdata/timm/model.safetensors"
	weights, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func(known []string) { secondRecipe = known }(secondRecipe)
	secondRecipe = []string{fmt.Sprintf("%.4x", sha256.Sum256(weights))}
	if m, err := Load(path); err != nil || m.Preprocessor.Shortest != 232 || m.Preprocessor.Crop != 224 {
		t.Errorf("got %+v, %v", m, err)
	}
}

package datasets

import (
	"os"
	"testing"
)

func TestDecodeImage(t *testing.T) {
	equal(t, "pixels", must(DecodeImage(turnedWebP, Gray())).Ints(), "[160 40 200 80 240 120]")
	wantError(t, errorOf(DecodeImage([]byte("text"))), "not a JPEG")
	equal(t, "ImagePixels", must(ImagePixels(turnedWebP)), 6)
	wantError(t, errorOf(ImagePixels(turnedWebP[:20])), "cut off")
}

func TestScaledImagesAreReadOnce(t *testing.T) {
	folder := folderOf(t, map[string][]byte{"a/1.png": pngOf(gray(2, 1, 2, 3, 4)), "b/1.png": pngOf(gray(2, 5, 6, 7, 8))})
	f := must(ImageFolder(folder, Gray(), Size(2)))
	for range 3 {
		for x := range f.Batches(2) {
			equal(t, "pixels", x.Ints(), "[1 2 3 4 5 6 7 8]")
		}
		must(0, os.RemoveAll(folder))
	}
}

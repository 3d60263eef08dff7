package diffusion

import (
	"image"
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Picture lays images from 0 to 1 side by side in a grid, pixel for pixel, for png.Encode. Places that are left over are transparent.
// It panics unless the images are (count, channels, height, width), with channels of grey, of RGB or of RGBA.
func Picture(images *tensor.Tensor) image.Image {
	if images.Rank() != 4 || images.Size() == 0 || images.Dim(1) == 2 || images.Dim(1) > 4 {
		panic(tensor.Errorf("Picture", "needs a batch of images of 1, 3 or 4 channels, not shape %s", tensor.Shape(images.Shape())))
	}
	count, height, width := images.Dim(0), images.Dim(2), images.Dim(3)
	columns := int(math.Ceil(math.Sqrt(float64(count))))
	rows := (count + columns - 1) / columns
	if images.Dim(1) == 1 {
		images = images.Expand(count, 3, height, width)
	}
	cells := images.Pad([]int{0, 0, 0, 0, 0, 4 - images.Dim(1)}, tensor.Fill(1)).Pad([]int{0, 0, 0, 0, 0, 0, 0, rows*columns - count})
	pixels := cells.Unflatten(0, rows, columns).Permute(0, 3, 1, 4, 2).Clamp(0, 1).Mul(255).Round().Cast(tensor.Uint8)
	return &image.NRGBA{Pix: pixels.AppendBytes(nil), Stride: 4 * columns * width, Rect: image.Rect(0, 0, columns*width, rows*height)}
}

package vision

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Preprocessor resizes, crops and normalises an image as a model's own library does. A size of 0 leaves its step out.
type Preprocessor struct {
	Shortest      int    // the length to which the shorter side is scaled, and the other in proportion
	Longest       int    `json:",omitempty"` // the most that the other may then have; an image that would have more is scaled less
	Height, Width int    // to which the image is stretched instead
	Filter        string // for either of those: "nearest", or "bilinear" or "bicubic", which are antialiased
	Crop          int    // the side of the square that is kept from the middle

	// Pillow rounds as timm and torchvision do on an image of Pillow, and not as transformers does: the
	// filter's weights have 22 bits in place of 15, and a crop that cannot be centred starts at an even pixel.
	Pillow bool

	Scale     float64   // the factor on a byte
	Mean, Std []float64 // of each channel after that, or one for all
}

const maxPixels = 1 << 27 // of a resized image

// imageNet is how torchvision evaluates on ImageNet.
func imageNet() Preprocessor {
	return Preprocessor{
		Shortest: 256, Filter: "bilinear", Crop: 224, Pillow: true,
		Scale: 1.0 / 255, Mean: []float64{0.485, 0.456, 0.406}, Std: []float64{0.229, 0.224, 0.225},
	}
}

// Forward maps Uint8 images, (..., channels, height, width), to the Float32 that the model takes.
// Resizing and cropping read the images, so such a preprocessor belongs outside a jitted function.
func (p Preprocessor) Forward(x *tensor.Tensor) *tensor.Tensor { return p.normalize(p.fit(x)) }

// fit resizes and crops.
func (p Preprocessor) fit(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() < 3 || x.DType() != tensor.Uint8 || x.Size() == 0 {
		panic(tensor.Errorf("Preprocessor", "needs Uint8 images, C×H×W, not %v of shape %s", x.DType(), tensor.Shape(x.Shape())))
	}
	if err := p.check(); err != nil {
		panic(tensor.Errorf("Preprocessor", "%w", err))
	}
	height, width := p.scaled(cmp.Or(p.Height, x.Dim(-2)), cmp.Or(p.Width, x.Dim(-1)))
	if height < 1 || width < 1 || max(height, x.Dim(-2)) > maxPixels/width {
		panic(tensor.Errorf("Preprocessor", "cannot resize an image of %d×%d pixels to %d×%d", x.Dim(-1), x.Dim(-2), width, height))
	}
	return p.resize(x, p.crop(height), p.crop(width))
}

// scaled returns the size that Shortest and Longest give an image, rounded as transformers does.
func (p Preprocessor) scaled(height, width int) (int, int) {
	if p.Shortest == 0 {
		return height, width
	}
	short, long, exact := float64(min(height, width)), float64(max(height, width)), float64(p.Shortest)
	if p.Longest > 0 && long/short*exact > float64(p.Longest) {
		exact = float64(p.Longest) * short / long
	}
	switch rounded := math.RoundToEven(exact); {
	case rounded == short:
		return height, width
	case height <= width:
		return int(rounded), int(exact * long / short)
	default:
		return int(exact * long / short), int(rounded)
	}
}

func (p Preprocessor) normalize(x *tensor.Tensor) *tensor.Tensor {
	perChannel := func(values []float64) *tensor.Tensor { return tensor.New(values, len(values), 1, 1).To(x.Device()) }
	return x.Mul(p.Scale).Sub(perChannel(p.Mean)).Div(perChannel(p.Std))
}

// A side is the length to which an axis is scaled, and the part of that which is kept.
type side struct{ length, start, kept int }

func (p Preprocessor) crop(length int) side {
	switch {
	case p.Crop == 0:
		return side{length, 0, length}
	case length < p.Crop:
		panic(tensor.Errorf("Preprocessor", "a crop of %d pixels does not fit a side of %d", p.Crop, length))
	case p.Pillow:
		return side{length, int(math.RoundToEven(float64(length-p.Crop) / 2)), p.Crop}
	}
	return side{length, (length - p.Crop) / 2, p.Crop}
}

func (p Preprocessor) check() error {
	if min(p.Shortest, p.Longest, p.Height, p.Width, p.Crop) < 0 {
		return errors.New("a size for resizing or cropping is negative")
	}
	if max(p.Shortest, p.Height, p.Width) > 0 && p.Filter != "bilinear" && p.Filter != "bicubic" && (p.Filter != "nearest" || p.Pillow) {
		return fmt.Errorf("the resampling filter %q is not supported; bilinear and bicubic are, and without Pillow nearest", p.Filter)
	}
	if p.Scale == 0 || len(p.Mean) == 0 || len(p.Std) == 0 || slices.Contains(p.Std, 0) {
		return fmt.Errorf("images cannot be normalised by the scale %v, the mean %v and the deviation %v", p.Scale, p.Mean, p.Std)
	}
	return nil
}

package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/graph"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Preprocessor resizes, crops and normalises an image as a model's own library does. A size of 0 leaves its step out.
type Preprocessor struct {
	Shortest      int    // the length to which the shorter side is scaled, and the other in proportion
	Height, Width int    // to which the image is stretched instead
	Filter        string // for either of those: "bilinear" or "bicubic", both antialiased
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
func (p Preprocessor) Forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() < 3 || x.DType() != tensor.Uint8 || x.Size() == 0 {
		panic(graph.Errorf("Preprocessor", "needs Uint8 images, C×H×W, not %v of shape %s", x.DType(), graph.Tuple(x.Shape())))
	}
	if err := p.check(); err != nil {
		panic(graph.Errorf("Preprocessor", "%w", err))
	}
	height, width := cmp.Or(p.Height, x.Dim(-2)), cmp.Or(p.Width, x.Dim(-1))
	if short := min(height, width); p.Shortest > 0 {
		height, width = height*p.Shortest/short, width*p.Shortest/short
	}
	if height < 1 || width < 1 || height > maxPixels/width {
		panic(graph.Errorf("Preprocessor", "cannot resize an image of %d×%d pixels to %d×%d", x.Dim(-1), x.Dim(-2), width, height))
	}
	x = p.resize(x, p.crop(height), p.crop(width))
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
		panic(graph.Errorf("Preprocessor", "a crop of %d pixels does not fit a side of %d", p.Crop, length))
	case p.Pillow:
		return side{length, int(math.RoundToEven(float64(length-p.Crop) / 2)), p.Crop}
	}
	return side{length, (length - p.Crop) / 2, p.Crop}
}

// timmPreprocessor reads the pretrained_cfg of timm's config.json. As timm does by default, it takes the size of training.
func timmPreprocessor(r *hub.Repo) (Preprocessor, error) {
	type settings struct {
		InputSize     [3]int  `json:"input_size"`
		CropShare     float64 `json:"crop_pct"`
		CropMode      string  `json:"crop_mode"`
		Interpolation string
		Mean, Std     []float64
	}
	p := imageNet()
	file := struct {
		Settings settings `json:"pretrained_cfg"`
	}{settings{[3]int{3, 224, 224}, 0.875, "center", "bicubic", p.Mean, p.Std}}
	if err := r.JSON("config.json", &file); err != nil {
		return p, err
	}
	s := file.Settings
	if s.CropMode != "center" || s.InputSize[1] != s.InputSize[2] || !(s.CropShare > 0 && s.CropShare <= 1) {
		return p, fmt.Errorf("%s: only a square crop from the middle is supported, not crop_mode %q with crop_pct %v and input_size %v", r, s.CropMode, s.CropShare, s.InputSize)
	}
	p.Crop, p.Filter, p.Mean, p.Std = s.InputSize[1], s.Interpolation, s.Mean, s.Std
	p.Shortest = int(float64(p.Crop) / s.CropShare)
	return p, nil
}

// processorFile is transformers' preprocessor_config.json.
type processorFile struct {
	Kind    string `json:"image_processor_type"`
	OldKind string `json:"feature_extractor_type"`

	Resize    bool    `json:"do_resize"`
	Size      *extent `json:"size"`
	Resample  *int    `json:"resample"` // Pillow's number of a filter
	CropShare float64 `json:"crop_pct"`
	Crop      bool    `json:"do_center_crop"`
	CropSize  extent  `json:"crop_size"`
	Rescale   bool    `json:"do_rescale"`
	Scale     float64 `json:"rescale_factor"`
	Normalize bool    `json:"do_normalize"`
	Mean      numbers `json:"image_mean"`
	Std       numbers `json:"image_std"`
}

// An extent is a size. One that is a plain number sets all its fields, since its meaning depends on the processor.
type extent struct {
	Height, Width int
	Shortest      int `json:"shortest_edge"`
}

func (e *extent) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &e.Shortest) == nil {
		e.Height, e.Width = e.Shortest, e.Shortest
		return nil
	}
	type fields extent
	return json.Unmarshal(text, (*fields)(e))
}

// numbers is a list, or one number.
type numbers []float64

func (n *numbers) UnmarshalJSON(text []byte) error {
	if one := 0.0; string(text) != "null" && json.Unmarshal(text, &one) == nil {
		*n = numbers{one}
		return nil
	}
	return json.Unmarshal(text, (*[]float64)(n))
}

// transformersPreprocessor reads preprocessor_config.json. usual is the kind of processor of a file that names none.
func transformersPreprocessor(r *hub.Repo, usual string) (Preprocessor, error) {
	f := processorFile{Resize: true, CropShare: 0.875, Rescale: true, Scale: 1.0 / 255, Normalize: true, Mean: numbers{0.5}, Std: numbers{0.5}}
	if err := r.JSON("preprocessor_config.json", &f); err != nil {
		return Preprocessor{}, err
	}
	p := Preprocessor{Scale: 1, Mean: []float64{0}, Std: []float64{1}}
	resample := 2
	switch kind := cmp.Or(f.Kind, f.OldKind, usual); {
	case strings.HasPrefix(kind, "ViTImageProcessor"), kind == "ViTFeatureExtractor":
		size := cmp.Or(f.Size, &extent{Height: 224, Width: 224})
		p.Shortest, p.Height, p.Width = size.Shortest, size.Height, size.Width
		if p.Height > 0 {
			p.Shortest = 0
		}
	case strings.HasPrefix(kind, "ConvNext"):
		resample = 3
		if side := cmp.Or(f.Size, &extent{Shortest: 384}).Shortest; side >= 384 {
			p.Height, p.Width = side, side
		} else if f.CropShare > 0 {
			p.Shortest, p.Crop = int(float64(side)/f.CropShare), side
		}
	default:
		return p, fmt.Errorf("%s: the image processor %q is not supported; those of ViT and ConvNext are", r, kind)
	}
	if !f.Resize {
		p.Shortest, p.Height, p.Width, p.Crop = 0, 0, 0, 0
	} else if p.Shortest <= 0 && min(p.Height, p.Width) <= 0 {
		return p, fmt.Errorf("%s: preprocessor_config.json gives no size that its processor takes", r)
	}
	if f.Crop {
		if p.Crop = f.CropSize.Height; p.Crop <= 0 || p.Crop != f.CropSize.Width {
			return p, fmt.Errorf("%s: only a square crop_size is supported, not %d×%d", r, p.Crop, f.CropSize.Width)
		}
	}
	resample = *cmp.Or(f.Resample, &resample)
	p.Filter = cmp.Or(map[int]string{2: "bilinear", 3: "bicubic"}[resample], fmt.Sprint(resample))
	if f.Rescale {
		p.Scale = f.Scale
	}
	if f.Normalize {
		p.Mean, p.Std = f.Mean, f.Std
	}
	return p, nil
}

func (p Preprocessor) check() error {
	if min(p.Shortest, p.Height, p.Width, p.Crop) < 0 {
		return errors.New("a size for resizing or cropping is negative")
	}
	if max(p.Shortest, p.Height, p.Width) > 0 && p.Filter != "bilinear" && p.Filter != "bicubic" {
		return fmt.Errorf("the resampling filter %q is not supported; bilinear (2) and bicubic (3) are", p.Filter)
	}
	if p.Scale == 0 || len(p.Mean) == 0 || len(p.Std) == 0 || slices.Contains(p.Std, 0) {
		return fmt.Errorf("images cannot be normalised by the scale %v, the mean %v and the deviation %v", p.Scale, p.Mean, p.Std)
	}
	return nil
}

package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// taskFile is what the config.json of transformers says about classifying.
type taskFile struct {
	Labels    labels `json:"id2label"`
	Problem   string `json:"problem_type"`
	Processor string `json:"image_processor_type"` // for a processor's file that names none
}

var taskKeys = keys.Table{Only: map[string]string{
	"problem_type": `"single_label_classification" or "multi_label_classification" or "regression"`,
}}

// readTransformers reads all but the network of a model of transformers.
func readTransformers(r *hub.Repo, architecture string, config keys.File) (task taskFile, p Preprocessor, err error) {
	task.Processor = inTransformers[architecture].processor
	if err := config.Decode(&task, taskKeys); err != nil {
		return task, p, err
	}
	file, err := keys.Processor(r, "image_processor")
	var named processorFile
	if err := cmp.Or(err, file.Decode(&named, processorKeys)); err != nil {
		return task, p, err
	}
	class := cmp.Or(named.Kind, named.OldKind, task.Processor)
	kind := classSuffix.ReplaceAllString(class, "")
	f, known := processors()[kind]
	if !known {
		return task, p, file.Errorf("the image processor %q is not supported; these are: %s", class, strings.Join(slices.Sorted(maps.Keys(processors())), ", "))
	}
	if err := file.Decode(&f, processorKeys); err != nil {
		return task, p, err
	}
	if p, err = f.preprocessor(kind); err != nil {
		return task, p, file.Errorf("%w", err)
	}
	return task, p, nil
}

var classSuffix = regexp.MustCompile(`(ImageProcessor(Fast|Pil)?|FeatureExtractor)$`)

// processors returns the defaults of each kind.
func processors() map[string]processorFile {
	half, square, oblong := []float64{0.5}, true, false
	kind := func(size extent, square bool, resample, crop int, mean, std []float64) processorFile {
		return processorFile{
			usualSize: size, usualSquare: square, usualResample: resample, usualCrop: extent{plain: crop}, Crop: crop > 0, Mean: mean, Std: std,
			Resize: true, Rescale: true, Normalize: true, Scale: 1.0 / 255, CropShare: 0.875, Longest: 1333,
		}
	}
	openAI := kind(extent{plain: 224}, oblong, 3, 224, []float64{0.48145466, 0.4578275, 0.40821073}, []float64{0.26862954, 0.26130258, 0.27577711})
	efficientNet := kind(extent{plain: 346}, square, 3, 289, half, half)
	efficientNet.Crop, efficientNet.Twice = false, true
	return map[string]processorFile{
		"ViT":          kind(extent{Height: 224, Width: 224}, square, 2, 0, half, half),
		"ConvNext":     kind(extent{Shortest: 384}, oblong, 3, 0, half, half),
		"CLIP":         openAI,
		"Bit":          openAI,
		"Siglip":       kind(extent{Height: 224, Width: 224}, oblong, 3, 0, half, half),
		"MobileNetV2":  kind(extent{Shortest: 256}, oblong, 2, 224, half, half),
		"EfficientNet": efficientNet,
		"Detr":         kind(extent{Shortest: 800, Longest: 1333}, oblong, 2, 0, imageNet().Mean, imageNet().Std),
	}
}

// processorFile is transformers' preprocessor_config.json.
type processorFile struct {
	Kind    string `json:"image_processor_type"`
	OldKind string `json:"feature_extractor_type"`

	Resize    keys.Switch        `json:"do_resize"`
	Size      *extent            `json:"size"`
	Square    *bool              `json:"default_to_square"` // what a size that is a plain number means
	Resample  *int               `json:"resample"`          // Pillow's number of a filter
	CropShare float64            `json:"crop_pct"`
	Crop      bool               `json:"do_center_crop"`
	CropSize  *extent            `json:"crop_size"`
	Rescale   keys.Switch        `json:"do_rescale"`
	Scale     float64            `json:"rescale_factor"`
	Normalize keys.Switch        `json:"do_normalize"`
	Mean      keys.List[float64] `json:"image_mean"`
	Std       keys.List[float64] `json:"image_std"`

	SquareSize bool        `json:"use_square_size"` // CLIP's
	Longest    keys.Count  `json:"max_size"`        // DETR's, beside a plain size
	Offset     bool        `json:"rescale_offset"`  // EfficientNet's: 1 is taken off after the scale
	Twice      keys.Switch `json:"include_top"`     // EfficientNet's: the deviation divides once more

	// These stand for a key that is missing or null.
	usualSize, usualCrop extent
	usualSquare          bool
	usualResample        int
}

var processorKeys = keys.Table{
	// An image is read as RGB, and without a pad_size is padded only to the others of its batch.
	Idle: "processor_class auto_map do_convert_rgb do_pad data_format input_data_format device return_tensors disable_grouping image_seq_length " +
		"format do_convert_annotations do_reduce_labels", // of what training is given beside an image
	Only: map[string]string{"pad_size": ""},
}

// An extent is a size: an object, a height and a width, or a plain number.
type extent struct {
	Height, Width int
	Shortest      int `json:"shortest_edge"`
	Longest       int `json:"longest_edge"`
	plain         int
}

func (e *extent) UnmarshalJSON(text []byte) error {
	type fields extent
	switch text[0] {
	case '{':
		return json.Unmarshal(text, (*fields)(e))
	case '[':
		return json.Unmarshal(text, &[]*int{&e.Height, &e.Width})
	}
	return json.Unmarshal(text, &e.plain)
}

// sides returns the extent with its plain number as both sides of a square, or else as the shorter side.
func (e extent) sides(square bool) extent {
	if e.plain != 0 && square {
		return extent{Height: e.plain, Width: e.plain}
	}
	e.Shortest = cmp.Or(e.plain, e.Shortest)
	return e
}

// filters has Pillow's numbers.
var filters = map[int]string{0: "nearest", 2: "bilinear", 3: "bicubic"}

func (f processorFile) preprocessor(kind string) (Preprocessor, error) {
	p := Preprocessor{Scale: 1, Mean: []float64{0}, Std: []float64{1}}
	if f.Resize {
		if p.setSize(f, kind); p.Shortest <= 0 && min(p.Height, p.Width) <= 0 {
			return p, errors.New("it gives no size that its processor takes here: a height and a width, or a shortest_edge")
		}
	}
	if crop := cmp.Or(f.CropSize, &f.usualCrop).sides(true); f.Crop && kind != "Detr" {
		if crop.Height <= 0 || crop.Height != crop.Width {
			return p, fmt.Errorf("only a square crop_size is supported, not %d×%d", crop.Height, crop.Width)
		}
		if margin := p.Crop - crop.Height; p.Crop > 0 && (margin < 0 || margin%2 != 0) { // the two would not make one crop from the middle
			return p, fmt.Errorf("a crop_size of %d after the processor's own crop to %d is not supported", crop.Height, p.Crop)
		}
		p.Crop = crop.Height
	}
	resample := *cmp.Or(f.Resample, &f.usualResample)
	if p.Filter = filters[resample]; p.Filter == "" && bool(f.Resize) {
		return p, fmt.Errorf("resample is %d, and only 0 (nearest), 2 (bilinear) or 3 (bicubic) is supported", resample)
	}
	if f.Rescale {
		p.Scale = f.Scale
	}
	if f.Normalize {
		p.Mean, p.Std = f.Mean, f.Std
	}
	if kind == "EfficientNet" && f.Offset && bool(f.Rescale) {
		p.Mean = combined(p.Mean, []float64{1}, func(a, b float64) float64 { return a + b })
	}
	if kind == "EfficientNet" && f.Twice {
		p.Std = combined(p.Std, f.Std, func(a, b float64) float64 { return a * b })
	}
	return p, nil
}

func (p *Preprocessor) setSize(f processorFile, kind string) {
	given := cmp.Or(f.Size, &f.usualSize)
	size := given.sides(*cmp.Or(f.Square, &f.usualSquare))
	switch {
	case kind == "CLIP" && f.SquareSize:
		p.Height, p.Width = f.usualSize.plain, f.usualSize.plain
	case kind == "ConvNext" && size.Shortest >= 384:
		p.Height, p.Width = size.Shortest, size.Shortest
	case kind == "ConvNext":
		if f.CropShare > 0 {
			p.Shortest, p.Crop = int(float64(size.Shortest)/f.CropShare), size.Shortest
		}
	case kind == "Detr" && given.plain != 0:
		p.Shortest, p.Longest = given.plain, int(f.Longest)
	case size.Shortest != 0:
		p.Shortest, p.Longest = size.Shortest, size.Longest
	default:
		p.Height, p.Width = size.Height, size.Width
	}
}

// combined applies an operation to the values of each channel. Either list may have one for all.
func combined(a, b []float64, op func(a, b float64) float64) (c []float64) {
	for i := 0; i < max(len(a), len(b)) && len(a)*len(b) > 0; i++ {
		c = append(c, op(a[i%len(a)], b[i%len(b)]))
	}
	return c
}

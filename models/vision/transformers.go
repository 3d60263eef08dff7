package vision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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

// readTransformers reads all but the network of a model of transformers. usual is the kind of processor if no file names one.
func (m *Model) readTransformers(r *hub.Repo, config keys.File, usual string) error {
	task := taskFile{Processor: usual}
	if err := config.Decode(&task, taskKeys); err != nil {
		return err
	}
	m.Labels, m.Problem = task.Labels, task.Problem
	file, err := keys.Processor(r, "image_processor")
	if err != nil {
		return err
	}
	f := processorFile{Resize: true, CropShare: 0.875, Rescale: true, Scale: 1.0 / 255, Normalize: true, Mean: []float64{0.5}, Std: []float64{0.5}}
	if err := file.Decode(&f, processorKeys); err != nil {
		return err
	}
	if m.Preprocessor, err = f.preprocessor(cmp.Or(f.Kind, f.OldKind, task.Processor)); err != nil {
		return file.Errorf("%w", err)
	}
	return nil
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
	CropSize  extent             `json:"crop_size"`
	Rescale   keys.Switch        `json:"do_rescale"`
	Scale     float64            `json:"rescale_factor"`
	Normalize keys.Switch        `json:"do_normalize"`
	Mean      keys.List[float64] `json:"image_mean"`
	Std       keys.List[float64] `json:"image_std"`
}

var processorKeys = keys.Table{
	// An image is read as RGB, and without a pad_size is padded only to the others of its batch.
	Idle: "processor_class auto_map do_convert_rgb do_pad data_format input_data_format device return_tensors disable_grouping image_seq_length",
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

func (f processorFile) preprocessor(kind string) (Preprocessor, error) {
	p := Preprocessor{Scale: 1, Mean: []float64{0}, Std: []float64{1}}
	resample := 2
	switch {
	case strings.HasPrefix(kind, "ViTImageProcessor"), kind == "ViTFeatureExtractor":
		size := cmp.Or(f.Size, &extent{Height: 224, Width: 224}).sides(*cmp.Or(f.Square, new(true)))
		if size.Longest != 0 {
			return p, errors.New("a size with a longest_edge is not supported")
		}
		if p.Shortest = size.Shortest; p.Shortest == 0 {
			p.Height, p.Width = size.Height, size.Width
		}
	case strings.HasPrefix(kind, "ConvNext"):
		resample = 3
		if side := cmp.Or(f.Size, &extent{Shortest: 384}).sides(*cmp.Or(f.Square, new(false))).Shortest; side >= 384 {
			p.Height, p.Width = side, side
		} else if f.CropShare > 0 {
			p.Shortest, p.Crop = int(float64(side)/f.CropShare), side
		}
	default:
		return p, fmt.Errorf("the image processor %q is not supported; those of ViT and ConvNext are", kind)
	}
	if !f.Resize {
		p.Shortest, p.Height, p.Width, p.Crop = 0, 0, 0, 0
	} else if p.Shortest <= 0 && min(p.Height, p.Width) <= 0 {
		return p, errors.New("it gives no size that its processor takes")
	}
	if crop := f.CropSize.sides(true); f.Crop {
		if crop.Height <= 0 || crop.Height != crop.Width {
			return p, fmt.Errorf("only a square crop_size is supported, not %d×%d", crop.Height, crop.Width)
		}
		if margin := p.Crop - crop.Height; p.Crop > 0 && (margin < 0 || margin%2 != 0) { // the two would not make one crop from the middle
			return p, fmt.Errorf("a crop_size of %d after the processor's own crop to %d is not supported", crop.Height, p.Crop)
		}
		p.Crop = crop.Height
	}
	resample = *cmp.Or(f.Resample, &resample)
	if p.Filter = map[int]string{2: "bilinear", 3: "bicubic"}[resample]; p.Filter == "" && bool(f.Resize) {
		return p, fmt.Errorf("resample is %d, and only 2 (bilinear) or 3 (bicubic) is supported", resample)
	}
	if f.Rescale {
		p.Scale = f.Scale
	}
	if f.Normalize {
		p.Mean, p.Std = f.Mean, f.Std
	}
	return p, nil
}

package vision

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// timmFile is the pretrained_cfg in timm's config.json, or the whole of an older one.
type timmFile struct {
	InputSize     [3]int             `json:"input_size"`
	CropShare     float64            `json:"crop_pct"`
	CropMode      string             `json:"crop_mode"`
	Interpolation string             `json:"interpolation"`
	Mean          keys.List[float64] `json:"mean"`
	Std           keys.List[float64] `json:"std"`
	timmLabels
}

// timmLabels may also stand beside the pretrained_cfg, and then win.
type timmLabels struct {
	Names        labels            `json:"label_names"`
	Descriptions map[string]string `json:"label_descriptions"`
}

var timmKeys = keys.Table{
	// As timm does by default, images get the size of training.
	Idle: `test_input_size test_crop_pct min_input_size fixed_input_size pool_size test_pool_size num_classes first_conv classifier
		url file state_dict hf_hub_id source architecture tag license description origin_url paper_name paper_ids notes`,
	Only: map[string]string{
		"crop_mode": `"center" or "squash"`, "interpolation": `"bilinear" or "bicubic"`,
		"custom_load": "false", "label_offset": "0", "hf_hub_filename": `"model.safetensors" or "pytorch_model.bin"`,
	},
	Aliases: map[string]string{"labels": "label_names"},
}

// readTimm reads all but the network of a model of timm, or of one that transformers has wrapped.
func (m *Model) readTimm(config keys.File) error {
	file, err := config.Object("pretrained_cfg")
	if !file.Exists() {
		file = config
	}
	p := imageNet()
	f, task := timmFile{InputSize: [3]int{3, 224, 224}, Interpolation: "bicubic", Mean: p.Mean, Std: p.Std}, taskFile{}
	if err := cmp.Or(err, file.Decode(&f, timmKeys), config.Decode(&f.timmLabels), config.Decode(&task, taskKeys)); err != nil {
		return err
	}
	share := cmp.Or(f.CropShare, 0.875)
	if f.InputSize[1] != f.InputSize[2] || share < 0 || share > 1 {
		return file.Errorf("only a square crop from within the image is supported, not crop_pct %v with input_size %v", share, f.InputSize)
	}
	p.Crop, p.Filter, p.Mean, p.Std = f.InputSize[1], f.Interpolation, f.Mean, f.Std
	if p.Shortest = int(float64(p.Crop) / share); f.CropMode == "squash" {
		p.Shortest, p.Height, p.Width = 0, p.Shortest, p.Shortest
	}
	m.Preprocessor, m.Problem = p, task.Problem
	for _, name := range f.Names {
		m.Labels = append(m.Labels, cmp.Or(f.Descriptions[name], name))
	}
	if m.Labels == nil {
		m.Labels = task.Labels
	}
	return nil
}

package vision

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/rename"
	"github.com/tinyrepl/tinyrepl/models/internal/saving"
	"github.com/tinyrepl/tinyrepl/models/resnet"
)

// An origin is where a model came from. That of one from a file of weights is the zero value.
type origin struct {
	source       *hub.Repo
	architecture string
	preprocessor Preprocessor // as the files have it
}

func newOrigin(r *hub.Repo, architecture string, p Preprocessor) origin {
	p.Mean, p.Std = slices.Clone(p.Mean), slices.Clone(p.Std)
	return origin{r, architecture, p}
}

// Save writes a folder that [Load] takes, and so does the library that the model came from: transformers, or timm, whose
// folders transformers loads too. It has the present weights, Labels, Problem and Preprocessor, whose Pillow is then that of the library.
// A ResNet from a file of weights is written for timm, or if that has no such network for transformers.
//
// The folder may exist, and after an error it is as it was. Save does not notice that a block was replaced by one of another kind.
func (m *Model) Save(folder string) error {
	s, err := m.saved()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.Save(folder)
}

func (m *Model) saved() (s saving.Model, err error) {
	b, is := m.Network.(Backbone)
	if !is {
		return s, fmt.Errorf("the network is a %T, which no library knows", m.Network)
	}
	if classes := classesOf(b.GetClassifier()); classes != len(m.Labels) {
		return s, fmt.Errorf("the network has %d classes, but there are %d labels", classes, len(m.Labels))
	}
	o := m.origin
	s = saving.Model{Source: o.source, Network: b, Config: saving.Edits{}}
	if o.source == nil {
		network, is := b.(*resnet.Model)
		if !is {
			return s, errors.New("the model was not loaded, so it has no config.json to start from")
		}
		o.architecture, s.Config = resNetConfig(network.Config, m.Preprocessor)
	}
	if s.Config["problem_type"] = nil; m.Problem != "" {
		s.Config["problem_type"] = m.Problem
	}
	if _, is := inTransformers[o.architecture]; !is {
		return s, o.editTimm(s.Config, m.Labels, m.Preprocessor)
	}
	class, prefix := inTransformers[o.architecture].class+"Model", o.architecture+"."
	if len(m.Labels) > 0 {
		class, s.Config = inTransformers[o.architecture].class+"ForImageClassification", s.Config.Labels(m.Labels)
	}
	s.Config["architectures"] = []string{class}
	s.Name = func(name string) string {
		if o.architecture == "resnet" {
			if name = rename.ToTransformers(name); !strings.HasPrefix(name, "classifier.") {
				name = prefix + name
			}
		}
		if len(m.Labels) == 0 {
			return strings.TrimPrefix(name, prefix)
		}
		return name
	}
	s.JSON, err = o.processorEdits(m.Preprocessor)
	return s, err
}

// resNetConfig returns the architecture and the config.json of a ResNet that has none.
func resNetConfig(c resnet.Config, p Preprocessor) (string, saving.Edits) {
	if !p.Pillow || c.StemWidth != 64 || c.StrideEarly || c.StrideFirstStage {
		return "resnet", saving.Edits{
			"model_type": "resnet", "num_channels": c.Channels, "embedding_size": c.StemWidth, "hidden_sizes": c.Widths, "depths": c.Depths,
			"layer_type": c.Block, "downsample_in_first_stage": c.StrideFirstStage, "downsample_in_bottleneck": c.StrideEarly,
		}
	}
	architecture, channels := "resnet18", slices.Clone(c.Widths)
	if c.Block == "bottleneck" {
		architecture = "resnet50"
		for i := range channels {
			channels[i] /= 4
		}
	}
	return architecture, saving.Edits{"architecture": architecture, "model_args": saving.Edits{"layers": c.Depths, "channels": channels, "in_chans": c.Channels}}
}

// editTimm adds the edits that give timm's config.json these classes and this preprocessing.
func (o origin) editTimm(config saving.Edits, labels []string, p Preprocessor) error {
	side, mode := p.Shortest, "center"
	if p.Shortest == 0 && p.Height == p.Width {
		side, mode = p.Height, "squash"
	}
	crop := cmp.Or(p.Crop, p.Height)
	if err := p.check(); err != nil {
		return err
	}
	if crop == 0 || crop > side || p.Longest != 0 || p.Scale != 1.0/255 || p.Filter == "nearest" {
		return fmt.Errorf("timm only resizes and crops to a square and scales by 1/255, so it has no preprocessing like %+v", p)
	}
	share := float64(crop) / float64(side)
	for int(float64(crop)/share) < side {
		share = math.Nextafter(share, 0)
	}
	channels := max(len(p.Mean), len(p.Std))
	if channels == 1 {
		channels = 3
	}
	each := func(values []float64) []float64 {
		return combined(values, make([]float64, channels), func(value, _ float64) float64 { return value })
	}
	config["pretrained_cfg"] = saving.Edits{
		"input_size": []int{channels, crop, crop}, "crop_pct": share, "crop_mode": mode, "interpolation": p.Filter, "mean": each(p.Mean), "std": each(p.Std),
		"num_classes": len(labels), "label_names": nil, "labels": nil, "label_descriptions": nil,
	}
	if !reflect.DeepEqual(p, o.preprocessor) {
		maps.Copy(config["pretrained_cfg"].(saving.Edits), saving.Edits{"test_input_size": nil, "test_crop_pct": nil})
	}
	maps.Copy(config, saving.Edits{"num_classes": len(labels), "label_names": nil, "label_descriptions": nil, "id2label": nil, "label2id": nil})
	if len(labels) > 0 {
		config["label_names"] = labels
	}
	if o.source == nil {
		return nil
	}
	file, err := keys.Read(o.source, "config.json")
	if file.Has("model_args") {
		config["model_args"] = saving.Edits{"num_classes": nil}
	}
	return err
}

// processorEdits returns those that make the files of transformers describe p, or none if they do.
func (o origin) processorEdits(p Preprocessor) (map[string]saving.Edits, error) {
	if p.Pillow = false; reflect.DeepEqual(p, o.preprocessor) {
		return nil, nil
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	e := saving.Edits{
		"image_processor_type": "BitImageProcessor", "feature_extractor_type": nil, // it does just what its keys say
		"do_resize": p.Shortest > 0 || p.Height > 0, "size": map[string]int{"shortest_edge": max(p.Shortest, 1)}, "resample": 2,
		"do_center_crop": p.Crop > 0, "crop_size": map[string]int{"height": max(p.Crop, 1), "width": max(p.Crop, 1)},
		"do_rescale": true, "rescale_factor": p.Scale, "do_normalize": true, "image_mean": oneOrAll(p.Mean), "image_std": oneOrAll(p.Std),
	}
	switch {
	case (p.Height > 0) != (p.Width > 0) || p.Height > 0 && p.Shortest > 0, o.architecture == "detr" && (p.Crop > 0 || p.Shortest > 0 && p.Longest == 0):
		return nil, fmt.Errorf("transformers has no preprocessing like %+v", p)
	case p.Height > 0:
		e["size"] = map[string]int{"height": p.Height, "width": p.Width}
	case p.Longest > 0:
		e["size"] = map[string]int{"shortest_edge": p.Shortest, "longest_edge": p.Longest}
	}
	for number, filter := range filters {
		if filter == p.Filter {
			e["resample"] = number
		}
	}
	if o.architecture == "detr" {
		e["image_processor_type"] = "DetrImageProcessor"
	}
	if o.source != nil {
		if file, err := keys.Optional(o.source, "processor_config.json"); err != nil || file.Has("image_processor") {
			return map[string]saving.Edits{"processor_config.json": {"image_processor": e}}, err
		}
	}
	return map[string]saving.Edits{"preprocessor_config.json": e}, nil
}

func oneOrAll(values []float64) any {
	if len(values) == 1 {
		return values[0]
	}
	return values
}

// Save writes a folder that [LoadDetector] and transformers take, with the present weights, Labels and Preprocessor.
// The folder may exist, and after an error it is as it was.
func (d *Detector) Save(folder string) error {
	s, err := d.saved()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", folder, err)
	}
	return s.Save(folder)
}

func (d *Detector) saved() (s saving.Model, err error) {
	if d.origin.source == nil {
		return s, errors.New("the model was not loaded, so it has no config.json to start from")
	}
	if classes := classesOf(d.Network.Classifier) - 1; classes != len(d.Labels) {
		return s, fmt.Errorf("the network has %d classes, but there are %d labels", classes, len(d.Labels))
	}
	s = saving.Model{Source: d.origin.source, Network: d.Network, Name: d.Network.CheckpointName, Config: saving.Edits{}.Labels(d.Labels)}
	s.JSON, err = d.origin.processorEdits(d.Preprocessor)
	return s, err
}

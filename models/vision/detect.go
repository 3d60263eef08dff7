package vision

import (
	"context"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/detr"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Detector finds objects in images.
type Detector struct {
	Preprocessor Preprocessor
	Network      *detr.Model `state:""`
	Labels       []string    // of each class

	origin origin
	maps   frozen.Func[func(*tensor.Tensor) *tensor.Tensor]
	finds  frozen.Func[func(*tensor.Tensor) (scores, boxes *tensor.Tensor)]
}

// An Object is something that a [Detector] found.
type Object struct {
	Score float64 `json:"score"`
	Label string  `json:"label"`
	Box   Box     `json:"box"`
	Class int     `json:"-"`
}

// A Box is in pixels of the image, from its top left. As in transformers, it may reach a little beyond the image.
type Box struct {
	XMin int `json:"xmin"`
	YMin int `json:"ymin"`
	XMax int `json:"xmax"`
	YMax int `json:"ymax"`
}

// LoadDetector returns a pretrained DETR of transformers, frozen and in evaluation mode. It is named as for [hub.Open].
func LoadDetector(name string) (*Detector, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	architecture, config, err := keys.Config(r, "detr")
	if err != nil {
		return nil, err
	}
	task, p, err := readTransformers(r, architecture, config)
	if err != nil {
		return nil, err
	}
	if err := p.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	d := &Detector{Preprocessor: p, origin: newOrigin(r, architecture, p)}
	if d.Network, err = detr.Read(r); err != nil {
		return nil, err
	}
	if d.Labels, err = labelsFor(name, d.Network.Config.Classes, task.Labels); err != nil {
		return nil, err
	}
	return d, nil
}

// Detect returns the objects in each image whose score is above a threshold, for which transformers' pipeline takes 0.5.
// They come in the order of the network's queries, as there.
func (d *Detector) Detect(ctx context.Context, threshold float64, images ...*tensor.Tensor) (found [][]Object, err error) {
	if !(0 <= threshold && threshold <= 1) {
		return nil, fmt.Errorf("the threshold %v is not between 0 and 1", threshold)
	}
	// Apart, each half is small enough to have its weights packed once, and the context is heard in between.
	backbone, transformer := d.Network.Backbone, d.Network.Transformer
	maps := compiled(&d.maps, backbone, func(x *tensor.Tensor) *tensor.Tensor { return backbone.HiddenStates(x)[4] })
	find := d.finds.Of(transformer, func(maps *tensor.Tensor) (scores, boxes *tensor.Tensor) {
		tensor.NoGrad(func() { scores, boxes = transformer.Heads(transformer.Decode(maps, nil)) })
		return scores.Softmax(-1), boxes
	})
	err = d.Preprocessor.eachBatch(ctx, images, deviceOf(backbone), func(x *tensor.Tensor) {
		if x = maps(x).Realize(); ctx.Err() != nil {
			return
		}
		scores, boxes := find(x)
		if scores.Dim(2) != len(d.Labels)+1 || len(d.Labels) == 0 {
			panic(tensor.Errorf("Detect", "the network has %d classes, but there are %d labels", scores.Dim(2)-1, len(d.Labels)))
		}
		allScores, allBoxes, queries := rows(scores.Flatten(0, 1)), rows(boxes.Flatten(0, 1)), scores.Dim(1)
		for i := range x.Dim(0) {
			found = append(found, d.objects(images[len(found)], allScores[i*queries:][:queries], allBoxes[i*queries:][:queries], float32(threshold)))
		}
	})
	if err == nil && len(found) < len(images) {
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// objects returns those that an image's queries are sure enough of.
func (d *Detector) objects(image *tensor.Tensor, scores, boxes [][]float32, threshold float32) []Object {
	objects, height, width := []Object{}, float32(image.Dim(1)), float32(image.Dim(2))
	for query, box := range boxes {
		score := slices.Max(scores[query][:len(d.Labels)])
		if score != score {
			panic(tensor.Errorf("Detect", "the network gives scores that are not numbers"))
		}
		if score > threshold {
			class, x, y, across, down := slices.Index(scores[query], score), box[0], box[1], box[2]/2, box[3]/2
			corners := Box{int((x - across) * width), int((y - down) * height), int((x + across) * width), int((y + down) * height)}
			objects = append(objects, Object{float64(score), d.Labels[class], corners, class})
		}
	}
	return objects
}

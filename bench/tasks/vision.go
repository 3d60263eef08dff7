package main

import (
	"context"

	"github.com/tinyrepl/tinyrepl/bench/internal/turns"
	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// photos reads the first of the 16 photographs, each of which has another size.
func photos(count int) (images []*tensor.Tensor) {
	for _, path := range files("photos/*.jpg")[:count] {
		images = append(images, must(datasets.ImageFile(path)))
	}
	return images
}

func classifyPhotos(name string) turns.Loader {
	return func() func() {
		model := must(vision.Load(name))
		return func() { must(model.ClassifyImages(context.Background(), 5, photos(16)...)) }
	}
}

func init() {
	tasks["classify-mobilenet"] = classifyPhotos("timm/mobilenetv3_small_100.lamb_in1k")
	tasks["classify-efficientnet"] = classifyPhotos("timm/efficientnet_b0.ra_in1k")
	tasks["classify-convnext"] = classifyPhotos("timm/convnext_atto.d2_in1k")
	tasks["embed-images"] = func() func() {
		model := must(vision.Load("facebook/dinov2-small"))
		return func() { must(model.EmbedImages(context.Background(), photos(8)...)) }
	}
	tasks["classify-among"] = func() func() {
		model := must(vision.Load("google/siglip-base-patch16-224"))
		return func() {
			must(model.ClassifyAmong(context.Background(), []string{"a temple", "a flower", "a cat"}, photos(4)...))
		}
	}
	tasks["detect"] = func() func() {
		model := must(vision.LoadDetector("facebook/detr-resnet-50"))
		return func() { must(model.Detect(context.Background(), 0.5, photos(4)...)) }
	}
}

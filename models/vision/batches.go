package vision

import (
	"context"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// batchPixels is how many a batch may have, unless it is one image.
const batchPixels = 8 * 224 * 224

// eachBatch gives use the images in their order, prepared for the network and a few at a time. It returns the first error or *tensor.Error.
func (p Preprocessor) eachBatch(ctx context.Context, images []*tensor.Tensor, device string, use func(batch *tensor.Tensor)) error {
	var batch []*tensor.Tensor
	flush := func() error {
		if err := ctx.Err(); err != nil || len(batch) == 0 {
			return err
		}
		defer func() { batch = nil }()
		return tensor.Try(func() { use(p.normalize(tensor.Stack(0, batch...).To(device)).Realize()) })
	}
	for i, image := range images {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := tensor.Try(func() { image = p.fit(oneImage(image)) }); err != nil {
			if len(images) > 1 {
				err = fmt.Errorf("image %d: %w", i, err)
			}
			return err
		}
		if len(batch) > 0 && (!slices.Equal(image.Shape(), batch[0].Shape()) || (len(batch)+1)*image.Dim(1)*image.Dim(2) > batchPixels) {
			if err := flush(); err != nil {
				return err
			}
		}
		batch = append(batch, image)
	}
	return flush()
}

func oneImage(image *tensor.Tensor) *tensor.Tensor {
	if image == nil {
		panic(tensor.Errorf("Preprocessor", "the image is nil"))
	}
	if image.Rank() != 3 {
		panic(tensor.Errorf("Preprocessor", "an image is C×H×W, not of shape %s", tensor.Shape(image.Shape())))
	}
	return image
}

// deviceOf returns where a network's first weight is.
func deviceOf(network any) string {
	if weights := walk.All[tensor.Tensor](network); len(weights) > 0 {
		return weights[0].Device()
	}
	return tensor.DefaultDevice()
}

// compiled returns a method of a network without gradients, and jitted in cache unless the network is the user's own.
func compiled(cache *frozen.Func[func(*tensor.Tensor) *tensor.Tensor], network nn.Layer, method nn.Func) nn.Func {
	fn := func(x *tensor.Tensor) (y *tensor.Tensor) {
		tensor.NoGrad(func() { y = method(x) })
		return y
	}
	if _, is := network.(Backbone); !is || !frozen.IsOurs(network) {
		return fn
	}
	return cache.Of(network, fn)
}

// rows returns those of a matrix.
func rows(t *tensor.Tensor) [][]float32 { return slices.Collect(slices.Chunk(t.Float32s(), t.Dim(1))) }

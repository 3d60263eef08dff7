package vision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Template is what transformers' pipeline makes of the name of a class, which stands in place of the braces.
const Template = "This is a photo of {}."

// ClassifyAmong ranks the given classes for each image, best first, with a CLIP or a SigLIP. CLIP's scores add up to 1,
// and SigLIP gives each class a probability of its own. To ask about the same classes again and again, see [Model.ZeroShot].
func (m *Model) ClassifyAmong(ctx context.Context, classes []string, images ...*tensor.Tensor) ([][]Class, error) {
	z, err := m.ZeroShot(ctx, Template, classes...)
	if err != nil {
		return nil, err
	}
	return z.ClassifyImages(ctx, len(classes), images...)
}

// A ZeroShot is a model of images and text, with the vectors of some classes.
type ZeroShot struct {
	model   *Model
	network *clip.Model
	labels  []string
	vectors *tensor.Tensor
}

// ZeroShot embeds a sentence for each class, which is the template with the class in place of {}.
func (m *Model) ZeroShot(ctx context.Context, template string, classes ...string) (*ZeroShot, error) {
	network, err := m.twoTowers()
	switch {
	case err != nil:
		return nil, err
	case len(classes) == 0:
		return nil, errors.New("there are no classes to choose among")
	case !strings.Contains(template, "{}"):
		return nil, fmt.Errorf("the template %q has no {} for the class", template)
	}
	var sentences []string
	for _, class := range classes {
		sentences = append(sentences, strings.ReplaceAll(template, "{}", class))
	}
	vectors, err := m.EmbedTexts(ctx, sentences...)
	if err != nil {
		return nil, err
	}
	return &ZeroShot{m, network, slices.Clone(classes), tensor.New(slices.Concat(vectors...), len(classes), len(vectors[0]))}, nil
}

// ClassifyImages returns the k likeliest classes of each image, as [Model.ClassifyAmong] ranks them.
func (z *ZeroShot) ClassifyImages(ctx context.Context, k int, images ...*tensor.Tensor) (best [][]Class, err error) {
	if network, _ := z.model.twoTowers(); network != z.network {
		return nil, errors.New("the model has changed since it embedded the classes")
	}
	if k < 0 {
		return nil, fmt.Errorf("cannot give the %d likeliest classes", k)
	}
	embed := compiled(&z.model.vectors, z.network, z.network.EmbedImages)
	err = z.model.Preprocessor.eachBatch(ctx, images, deviceOf(z.network), func(x *tensor.Tensor) {
		logits := z.network.Logits(embed(x), z.vectors.To(x.Device()))
		scores := logits.Softmax(1)
		if z.network.Config.SigLIP {
			scores = logits.Sigmoid()
		}
		best = append(best, ranked(scores, z.labels, k)...)
	})
	if err != nil {
		return nil, err
	}
	return best, nil
}

package vision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Prediction is a class, and how likely it is.
type Prediction struct {
	Class       int
	Probability float64
	Label       string
}

// A Class is a [Prediction] as transformers' pipelines give it.
type Class struct {
	Index int     `json:"-"`
	Label string  `json:"label"`
	Score float64 `json:"score"`
}

// Classify returns the k likeliest classes of an image file, best first, or all if there are fewer.
// It reads what datasets.ImageFile does.
// The probabilities add up to 1, except that, as in transformers' pipeline, a multi-label model or one with a single class
// gives a sigmoid for each, and a regression gives its outputs as they are.
func (m *Model) Classify(path string, k int) ([]Prediction, error) {
	return m.ClassifyContext(context.Background(), path, k)
}

// ClassifyContext is [Model.Classify] with a context.
func (m *Model) ClassifyContext(ctx context.Context, path string, k int) ([]Prediction, error) {
	image, err := datasets.ImageFile(path)
	if err != nil {
		return nil, err
	}
	best, err := predictions(m.ClassifyImages(ctx, k, image))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return best, nil
}

// ClassifyImage is [Model.Classify] for an image that has been read.
func (m *Model) ClassifyImage(image *tensor.Tensor, k int) ([]Prediction, error) {
	return predictions(m.ClassifyImages(context.Background(), k, image))
}

func predictions(classes [][]Class, err error) (best []Prediction, _ error) {
	for _, c := range slices.Concat(classes...) {
		best = append(best, Prediction{c.Index, c.Score, c.Label})
	}
	return best, err
}

// ClassifyImages is [Model.Classify] for each of some images that have been read.
func (m *Model) ClassifyImages(ctx context.Context, k int, images ...*tensor.Tensor) (best [][]Class, err error) {
	if b, is := m.Network.(Backbone); is && b.GetClassifier() == nil {
		if _, hasTexts := b.(*clip.Model); hasTexts {
			return nil, errors.New("the model has no classes of its own; give it some, with ClassifyAmong or the script's -classes")
		}
		return nil, errors.New("the model has no classifier; embed images with it, or fine-tune it on your classes")
	}
	if k < 0 {
		return nil, fmt.Errorf("cannot give the %d likeliest classes", k)
	}
	forward := compiled(&m.logits, m.Network, m.Network.Forward)
	err = m.Preprocessor.eachBatch(ctx, images, deviceOf(m.Network), func(x *tensor.Tensor) {
		logits := forward(x)
		if logits.Size() != x.Dim(0)*len(m.Labels) || len(m.Labels) == 0 {
			panic(tensor.Errorf("Classify", "the network gives %d logits, but there are %d labels", logits.Size()/x.Dim(0), len(m.Labels)))
		}
		best = append(best, ranked(m.scores(logits.Reshape(x.Dim(0), -1)), m.Labels, k)...)
	})
	if err != nil {
		return nil, err
	}
	return best, nil
}

func (m *Model) scores(logits *tensor.Tensor) *tensor.Tensor {
	switch {
	case m.Problem == "regression":
		return logits
	case m.Problem == "multi_label_classification", len(m.Labels) == 1:
		return logits.Sigmoid()
	}
	return logits.Softmax(-1)
}

// ranked returns the k best classes of each row of scores.
func ranked(scores *tensor.Tensor, labels []string, k int) (best [][]Class) {
	for row := range slices.Chunk(scores.Float64s(), len(labels)) {
		classes := make([]Class, len(row))
		for i, score := range row {
			classes[i] = Class{i, labels[i], score}
		}
		slices.SortFunc(classes, func(a, b Class) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Index-b.Index) })
		best = append(best, slices.Clone(classes[:min(k, len(classes))]))
	}
	return best
}

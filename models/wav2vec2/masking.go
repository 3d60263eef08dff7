package wav2vec2

import (
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Masking is the SpecAugment of Park et al. (2019): training hides spans of frames and of features.
// The spans may overlap, so a share is the most that is hidden, unless the fewest spans cover more.
type Masking struct {
	Augments bool `json:"apply_spec_augment"`

	TimeShare  float64 `json:"mask_time_prob"`
	TimeSpan   int     `json:"mask_time_length"`
	TimeFewest int     `json:"mask_time_min_masks"`

	FeatureShare  float64 `json:"mask_feature_prob"`
	FeatureSpan   int     `json:"mask_feature_length"`
	FeatureFewest int     `json:"mask_feature_min_masks"`
}

// hide masks parts of x, (batch, frames, width). frames has how many of each row are no padding, or is nil.
func (s Masking) hide(x, frames, masked *tensor.Tensor) *tensor.Tensor {
	all := func(axis int) *tensor.Tensor { return tensor.New(x.Dim(axis)).To(x.Device()).Expand(x.Dim(0)) }
	if frames == nil {
		frames = all(1)
	}
	if s.Augments && s.TimeShare > 0 {
		x = tensor.Where(spans(frames, x.Dim(1), s.TimeShare, s.TimeSpan, s.TimeFewest).Unsqueeze(2), masked.Cast(x.DType()), x)
	}
	if s.Augments && s.FeatureShare > 0 {
		x = tensor.Where(spans(all(2), x.Dim(2), s.FeatureShare, s.FeatureSpan, s.FeatureFewest).Unsqueeze(1), 0, x)
	}
	return x
}

// spans returns (rows, size) flags that are true in random spans, which start at different places and lie within the length of their row.
func spans(lengths *tensor.Tensor, size int, share float64, span, fewest int) *tensor.Tensor {
	loading.Require(span > 0, "a masked span cannot be %d long", span)
	device, length := lengths.Device(), lengths.Unsqueeze(1).Cast(tensor.Float32)
	count := length.Mul(share / float64(span)).Add(tensor.Rand().To(device)).Floor().Maximum(fewest).Minimum(size / span)
	fits := tensor.Arange(size).To(device).Add(span).Le(lengths.Unsqueeze(1))
	ranks := tensor.Where(fits, tensor.Rand(lengths.Dim(0), size).To(device), 2).ArgSort(1).ArgSort(1)
	starts := ranks.Cast(tensor.Float32).Lt(count).And(fits).Cast(tensor.Float32)
	return starts.Pad([]int{span - 1, 0}).Unfold(1, span, 1).Max(2).Gt(0)
}

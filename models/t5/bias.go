package t5

import (
	"math"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A RelativeBias adds to each head's scores a number that depends on how far the key is from the query.
// Near distances have a bucket each, and farther ones share buckets that widen up to MaxDistance.
type RelativeBias struct {
	Weight      *tensor.Tensor // (buckets, heads)
	MaxDistance int
	Causal      bool // all buckets are for earlier keys; otherwise the second half is for later ones
}

func newRelativeBias(c Config, causal bool) *RelativeBias {
	return &RelativeBias{loading.Normal(1/math.Sqrt(float64(c.Width)), c.Buckets, c.Heads), c.MaxDistance, causal}
}

// Between returns the bias, (1, heads, queries, keys), for keys from position 0 and queries from start, which is one integer or nil for 0.
func (b *RelativeBias) Between(queries, keys int, start *tensor.Tensor) *tensor.Tensor {
	buckets := make([]int, 2*b.MaxDistance+1)
	for i := range buckets {
		buckets[i] = b.bucket(i - b.MaxDistance)
	}
	device := b.Weight.Device()
	offsets := tensor.Arange(queries + keys - 1).To(device).Sub(queries - 1) // of each diagonal's keys from its queries
	if start != nil {
		offsets = offsets.Sub(start.To(device))
	}
	byOffset := b.Weight.Embedding(tensor.New(buckets).To(device)).Cast(tensor.Float32)
	diagonals := byOffset.Embedding(offsets.Clamp(-b.MaxDistance, b.MaxDistance).Add(b.MaxDistance)).T()
	return diagonals.Unfold(1, keys, 1).Flip(1).Unsqueeze(0)
}

// bucket returns the row of Weight for a key that lies so far after its query.
func (b *RelativeBias) bucket(offset int) int {
	count, first, distance := b.Weight.Dim(0), 0, max(-offset, 0)
	if !b.Causal {
		if count /= 2; offset > 0 {
			first, distance = count, offset
		}
	}
	exact := count / 2
	if distance < exact {
		return first + distance
	}
	// In Float32, whose rounding placed the distances on a border when the models were trained.
	share := float32(math.Log(float64(float32(distance)/float32(exact)))) / float32(math.Log(float64(b.MaxDistance)/float64(exact)))
	return first + min(exact+int(share*float32(count-exact)), count-1)
}

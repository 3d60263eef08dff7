package deberta

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Attention is disentangled: to the match of a query's content with a key's, it adds the match of each with their distance.
// Its pass's Memory has the embeddings of the distances, with that of 0 at the middle.
type Attention struct {
	blocks.Attention

	// These project the distances, unless the config shares Key and Query for that.
	PositionKey   nn.Layer `state:"pos_key_proj"`
	PositionQuery nn.Layer `state:"pos_query_proj"`

	PositionDropout nn.Layer `state:"pos_dropout"`

	toPosition, toContent bool
	buckets               buckets
}

var attentionNames = blocks.Names{"Query": "query_proj", "Key": "key_proj", "Value": "value_proj"}

func newAttention(c Config) *Attention {
	projection := func() nn.Layer { return encoders.Linear(c.Width, c.Width) }
	a := &Attention{
		Attention:  blocks.Attention{Names: attentionNames, Heads: c.Heads, Query: projection(), Key: projection(), Value: projection(), Dropout: c.AttentionDropout},
		toPosition: c.ContentToPosition, toContent: c.PositionToContent, buckets: c.buckets(), PositionDropout: nn.NewDropout(c.Dropout),
	}
	terms, own := 1, c.Relative && !c.SharedProjections
	if c.ContentToPosition {
		if terms++; own {
			a.PositionKey = projection()
		}
	}
	if c.PositionToContent {
		if terms++; own {
			a.PositionQuery = projection()
		}
	}
	a.Scale = 1 / math.Sqrt(float64(terms*c.Width/c.Heads))
	return a
}

// Attend maps states to as many.
func (a *Attention) Attend(x *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	return a.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		q, k, v := a.Project(x, p)
		if p.Memory != nil && (a.toPosition || a.toContent) {
			p.Bias = a.bias(q, k, a.PositionDropout.Forward(p.Memory))
		}
		return a.Mix(q, k, v, p)
	})
}

// bias returns the scaled matches with distances, (batch, heads, queries, keys).
func (a *Attention) bias(q, k, distances *tensor.Tensor) *tensor.Tensor {
	rows := a.buckets.rows(q.Dim(2), distances.Dim(0), q.Device())
	// match returns the product of each token with the distance that rows has for it and each other token.
	match := func(tokens *tensor.Tensor, projection nn.Layer, rows *tensor.Tensor) *tensor.Tensor {
		heads := projection.Forward(distances).Unflatten(1, a.Heads, -1).Permute(1, 2, 0) // (heads, dim, distances)
		return tokens.MatMul(heads).Gather(3, rows.Expand(q.Dim(0), a.Heads, q.Dim(2), q.Dim(2)))
	}
	bias := tensor.Zeros().To(q.Device())
	if a.toPosition {
		bias = bias.Add(match(q, cmp.Or(a.PositionKey, a.Key), rows))
	}
	if a.toContent {
		bias = bias.Add(match(k, cmp.Or(a.PositionQuery, a.Query), rows.T()).Transpose(2, 3))
	}
	return bias.Mul(a.Scale)
}

// buckets groups the distances from a key forward to a query. In each direction half of the buckets have one distance,
// and the others grow geometrically, up to the farthest. With a count of 0, each has one.
type buckets struct{ count, farthest int }

func (c Config) buckets() buckets {
	b := buckets{max(c.Buckets, 0), c.Farthest}
	loading.Require(!c.Relative || b.count == 0 || b.count >= 4 && b.count/2 < b.farthest-1, "%d position_buckets cannot span a distance of %d", b.count, b.farthest)
	return b
}

// span returns how many there are in each direction.
func (b buckets) span() int { return cmp.Or(b.count, b.farthest) }

// exact returns the distance up to which each has a bucket of its own.
func (b buckets) exact() int { return cmp.Or(b.count/2, b.farthest) }

// of returns the bucket of a distance that is not negative. It rounds as transformers does, in float32.
func (b buckets) of(distance int) int {
	exact := b.exact()
	if distance <= exact || b.count == 0 {
		return distance
	}
	log := func(n int) float32 { return float32(math.Log(float64(float32(n) / float32(exact)))) }
	return exact + int(math.Ceil(float64(float32(log(distance)/log(b.farthest-1))*float32(exact-1))))
}

// within returns the rows of the table of distances that a sequence of so many tokens can reach.
func (b buckets) within(time int) *tensor.Tensor {
	if time > b.exact() {
		time = b.span()
	}
	return tensor.Arange(2 * time).Add(b.span() - time)
}

// rows returns, for each query and key, which of the count rows that within gave has their distance.
func (b buckets) rows(time, count int, device string) *tensor.Tensor {
	places := tensor.Arange(time).To(device)
	distances := places.Unsqueeze(1).Sub(places)
	if time > b.exact() && b.count > 0 {
		table := []int{0} // up to the last bucket, which any distance past the square of the farthest has
		for distance := 1; table[distance-1] < b.count && distance <= b.farthest*b.farthest; distance++ {
			table = append(table, b.of(distance))
		}
		distances = tensor.New(table).To(device).Embedding(distances.Abs().Minimum(len(table) - 1)).Mul(distances.Sign())
	}
	return distances.Add(count/2).Clamp(0, count-1)
}

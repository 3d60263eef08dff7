package vision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// EmbedImages returns a vector for each image. It is transformers' pooler_output, such as DINOv2's class token, or for CLIP and SigLIP
// what get_image_features gives, or else what the classifier is given. As there, its length is not 1, so compare vectors by their cosine.
func (m *Model) EmbedImages(ctx context.Context, images ...*tensor.Tensor) (vectors [][]float32, err error) {
	embed, err := m.embedder()
	if err == nil {
		err = m.Preprocessor.eachBatch(ctx, images, deviceOf(m.Network), func(x *tensor.Tensor) { vectors = append(vectors, rows(embed(x))...) })
	}
	if err != nil {
		return nil, err
	}
	return vectors, nil
}

func (m *Model) embedder() (nn.Func, error) {
	switch network := m.Network.(type) {
	case interface {
		EmbedImages(x *tensor.Tensor) *tensor.Tensor
	}:
		return compiled(&m.vectors, m.Network, network.EmbedImages), nil
	case Backbone:
		return compiled(&m.vectors, m.Network, network.Features), nil
	}
	return nil, fmt.Errorf("the network is a %T, which is no vision.Backbone", m.Network)
}

// textSettings is what the tokenizer's files say to the network.
type textSettings struct {
	Inputs []string `json:"model_input_names"`
	err    error    // why there is no tokenizer, which matters only for texts
}

func (m *Model) readTokenizer(r *hub.Repo) {
	m.texts.Inputs = []string{"input_ids", "attention_mask"}
	config, err := keys.Optional(r, "tokenizer_config.json")
	if m.texts.err = cmp.Or(err, config.Decode(&m.texts)); m.texts.err == nil {
		m.Tokenizer, m.texts.err = tokenizer.Read(r)
	}
}

// twoTowers returns the network, if it can embed texts.
func (m *Model) twoTowers() (*clip.Model, error) {
	network, is := m.Network.(*clip.Model)
	switch {
	case !is || network.Text == nil:
		return nil, errors.New("the model has no tower for texts; CLIP and SigLIP have one")
	case m.Tokenizer == nil:
		return nil, cmp.Or(m.texts.err, errors.New("the model has no Tokenizer"))
	}
	return network, nil
}

// batchTokens is about how many a batch of texts has.
const batchTokens = 1024

// EmbedTexts returns a vector for each text, to compare with those of [Model.EmbedImages]. The model must be a CLIP or a SigLIP.
// A text that is longer than its context, which is 77 or 64 tokens, is cut.
func (m *Model) EmbedTexts(ctx context.Context, texts ...string) ([][]float32, error) {
	network, err := m.twoTowers()
	if err != nil {
		return nil, err
	}
	opts := []tokenizer.Option{tokenizer.Truncate(network.Config.Text.Context)}
	if length := min(network.Config.Text.Context, 64); network.Config.SigLIP { // as it was trained
		opts = []tokenizer.Option{tokenizer.Truncate(length), tokenizer.PadTo(length)}
	}
	encodings, err := m.Tokenizer.TokenizeBatch(texts, nil, opts...)
	if err != nil {
		return nil, err
	}
	order := make([]int, len(texts)) // longest first, so that a batch has little padding
	for i := range order {
		if order[i] = i; len(encodings[i].IDs) == 0 {
			return nil, fmt.Errorf("text %d has no tokens", i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(encodings[b].IDs) - len(encodings[a].IDs) })

	masked, device := network.Config.SigLIP && slices.Contains(m.texts.Inputs, "attention_mask"), deviceOf(network)
	embed := m.textVectors.Of(network, func(ids, mask *tensor.Tensor) (y *tensor.Tensor) {
		if !masked {
			mask = nil
		}
		tensor.NoGrad(func() { y = network.EmbedTexts(ids, mask) })
		return y
	})
	vectors := make([][]float32, len(texts))
	for len(order) > 0 {
		length := len(encodings[order[0]].IDs)
		batch := order[:min(len(order), max(1, batchTokens/length))]
		var ids, mask []int
		for _, i := range batch {
			for j := range length { // CLIP never looks past a text's last token, so that may as well be the padding
				at := min(j, len(encodings[i].IDs)-1)
				ids, mask = append(ids, encodings[i].IDs[at]), append(mask, encodings[i].Mask[at])
			}
		}
		if err = ctx.Err(); err == nil {
			err = tensor.Try(func() {
				for row, vector := range rows(embed(tensor.New(ids, len(batch), length).To(device), tensor.New(mask, len(batch), length).To(device))) {
					vectors[batch[row]] = vector
				}
			})
		}
		if err != nil {
			return nil, err
		}
		order = order[len(batch):]
	}
	return vectors, nil
}

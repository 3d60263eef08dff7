package text

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/bart"
	"github.com/tinyrepl/tinyrepl/models/bert"
	"github.com/tinyrepl/tinyrepl/models/deberta"
	"github.com/tinyrepl/tinyrepl/models/distilbert"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/modernbert"
	"github.com/tinyrepl/tinyrepl/models/mpnet"
	"github.com/tinyrepl/tinyrepl/models/sentence"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// An architecture is how transformers' classes for it begin, and what makes its encoder, with random weights.
type architecture struct {
	class     string
	construct func(*hub.Repo) (encoder.Encoder, error)
}

func of[C any, E encoder.Encoder](class string, read func(*hub.Repo) (C, error), construct func(C) E) architecture {
	return architecture{class, func(r *hub.Repo) (encoder.Encoder, error) { return encoders.Construct(r, read, construct) }}
}

// architectures has them by their model_type.
var architectures = map[string]architecture{
	"bart":        of("Bart", bart.ReadConfig, bart.NewBody),
	"bert":        of("Bert", bert.ReadConfig, bert.New),
	"camembert":   of("Camembert", bert.ReadConfig, bert.New),
	"deberta-v2":  of("DebertaV2", deberta.ReadConfig, deberta.New),
	"distilbert":  of("DistilBert", distilbert.ReadConfig, distilbert.New),
	"modernbert":  of("ModernBert", modernbert.ReadConfig, modernbert.New),
	"mpnet":       of("MPNet", mpnet.ReadConfig, mpnet.New),
	"roberta":     of("Roberta", bert.ReadConfig, bert.New),
	"xlm-roberta": of("XLMRoberta", bert.ReadConfig, bert.New),
}

// Architectures returns the model_type of each kind of model that [Load] takes, in order.
func Architectures() []string { return slices.Sorted(maps.Keys(architectures)) }

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
// It has the head that its config.json names, if its checkpoint has weights for that.
func Load(name string) (*Model, error) {
	m, e, config, err := open(name, sentence.Read)
	if err != nil {
		return nil, err
	}
	f := headFile{Tied: true}
	if err := config.Decode(&f); err != nil {
		return nil, err
	}
	head := encoders.Head{Task: f.task(), Untied: !f.Tied, Outputs: 2}
	if head.Task == encoder.Sequences || head.Task == encoder.Tokens {
		if m.Labels, err = f.labels(); err != nil {
			return nil, config.Errorf("%w", err)
		}
		head.Outputs = len(m.Labels)
	}
	m.MultiLabel, m.Regression = f.Problem == multiLabel, f.Problem == regression
	m.activation, _ = m.CrossEncoder()
	m.activation = cmp.Or(m.activation, f.Sentence.Activation, f.OldActivation)
	if m.Network, err = encoders.Load(m.source, e, head); err != nil { // the large download comes after all that may be refused
		return nil, err
	}
	if m.Task = head.Task; m.Network.Head == nil {
		m.Task, m.Labels = "", nil
	}
	return m, nil
}

// LoadWithHead is [Load] with a new head in place of any that the model has. One for sequences or tokens needs the labels of its classes.
// The head is trainable, and [nn.Unfreeze] makes the encoder so too. As in transformers, a layer of the head other than
// its last, such as BERT's pooler, starts from the checkpoint's weights if there are any. Files for sentence-transformers are passed over.
func LoadWithHead(name string, task encoder.Task, labels ...string) (*Model, error) {
	labelled := task == encoder.Sequences || task == encoder.Tokens
	switch {
	case task == "" || heads[task] == "":
		return nil, fmt.Errorf("there is no head for the task %q", task)
	case labelled && len(labels) == 0:
		return nil, fmt.Errorf("%s needs the labels of its classes", heads[task])
	case !labelled && len(labels) > 0:
		return nil, fmt.Errorf("%s has no labels", heads[task])
	case len(slices.Compact(slices.Sorted(slices.Values(labels)))) < len(labels):
		return nil, fmt.Errorf("the labels %q are not all different", labels)
	}
	m, e, _, err := open(name, func(r *hub.Repo, e encoder.Encoder) (*sentence.Modules, error) {
		folder, err := sentence.Transformer(r)
		if err != nil {
			return nil, err
		}
		t, err := tokenizer.Read(folder)
		if err != nil {
			return nil, err
		}
		return sentence.Plain(t, e), nil
	})
	if err != nil {
		return nil, err
	}
	m.Task, m.Labels, m.fresh = task, slices.Clone(labels), true
	if m.Network, err = encoders.Load(m.source, e, encoders.Head{Task: task, Outputs: cmp.Or(len(labels), 2), Fresh: true}); err != nil {
		return nil, err
	}
	return m, nil
}

// open returns a model that still lacks its Network, its encoder with random weights, and its config.json.
func open(name string, modules func(*hub.Repo, encoder.Encoder) (*sentence.Modules, error)) (m *Model, e encoder.Encoder, config keys.File, err error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, nil, config, err
	}
	m = new(Model)
	if m.source, err = sentence.Transformer(r); err != nil {
		return nil, nil, config, err
	}
	kind, config, err := keys.Config(m.source, Architectures()...)
	if err != nil {
		return nil, nil, config, err
	}
	if e, err = architectures[kind].construct(m.source); err != nil {
		return nil, nil, config, err
	}
	m.class = architectures[kind].class
	m.Modules, err = modules(r, e)
	return m, e, config, err
}

// The values of problem_type.
const (
	multiLabel = "multi_label_classification"
	regression = "regression"
)

// headFile is what config.json says of the head.
type headFile struct {
	Classes []string       `json:"architectures"`
	Names   map[int]string `json:"id2label"`
	Count   int            `json:"num_labels"`
	Problem string         `json:"problem_type"`
	Tied    bool           `json:"tie_word_embeddings"`

	OldActivation string `json:"sbert_ce_default_activation_function"`
	Sentence      struct {
		Activation string `json:"activation_fn"`
	} `json:"sentence_transformers"`
}

func (f headFile) task() encoder.Task {
	for _, class := range f.Classes {
		_, end, _ := strings.Cut(class, "For")
		if end == "PreTraining" {
			return encoder.Masks
		}
		if task := encoder.Task(end); task != "" && heads[task] != "" {
			return task
		}
	}
	return ""
}

const maxLabels = 1 << 24

func (f headFile) labels() ([]string, error) {
	count := cmp.Or(f.Count, len(f.Names), 2)
	if count < 1 || count > maxLabels {
		return nil, fmt.Errorf("num_labels is %d, and must be from 1 to %d", count, maxLabels)
	}
	labels := make([]string, count)
	for id := range labels {
		name, named := f.Names[id]
		if len(f.Names) != count {
			name = fmt.Sprint("LABEL_", id)
		} else if !named {
			return nil, fmt.Errorf("id2label has %d labels, but none for the class %d", count, id)
		}
		labels[id] = name
	}
	return labels, nil
}

package sentence

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const (
	modelFileName = "config_sentence_transformers.json"
	oldPackage    = "sentence_transformers.models." // every version of the library finds its modules there
	vector        = "sentence_embedding"            // the library's name for what the modules pass on
)

// A module is an entry of modules.json.
type module struct {
	Index any    `json:"idx"` // which the library writes, and never reads
	Name  string `json:"name"`
	Path  string `json:"path"`
	Type  string `json:"type"`
}

func (m module) kind() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return ""
	}
	return path.Ext(m.Type)[1:]
}

func unsupported(r *hub.Repo, modules []module, i int) error {
	return fmt.Errorf("%s: modules.json: the module %s is not supported in place %d; a Transformer and a Pooling are, and then Dense, LayerNorm, Dropout and Normalize",
		r, modules[i].Type, i+1)
}

// list returns a model's modules, or none if it has no modules.json.
func list(r *hub.Repo) (modules []module, err error) {
	switch err = r.JSON("modules.json", &modules); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case len(modules) == 0:
		return nil, fmt.Errorf("%s: modules.json lists no module", r)
	case modules[0].kind() != "Transformer":
		return nil, unsupported(r, modules, 0)
	}
	return modules, nil
}

// Transformer returns the folder that has a model's encoder and tokenizer. In all but old models, that is the top one.
func Transformer(r *hub.Repo) (*hub.Repo, error) {
	modules, err := list(r)
	if modules == nil {
		return r, err
	}
	return r.Folder(modules[0].Path)
}

// Plain returns the modules that sentence-transformers gives a model without files for it: pooling by the mean, and nothing more.
func Plain(t *tokenizer.Tokenizer, e encoder.Encoder) *Modules {
	m := &Modules{Tokenizer: t, MaxTokens: e.Info().Context, Prompts: map[string]string{}, Pooling: "mean"}
	if limit, ok := t.MaxLength(); ok {
		m.MaxTokens = min(limit, m.MaxTokens)
	}
	m.pool = new(frozen.Func[func(encoder.Batch, pooling) *tensor.Tensor])
	return m
}

// Read returns the modules of a model with this encoder. Without modules.json, no file for sentence-transformers counts.
func Read(r *hub.Repo, e encoder.Encoder) (*Modules, error) {
	modules, err := list(r)
	folder := r
	if modules != nil {
		folder, err = r.Folder(modules[0].Path)
	}
	if err != nil {
		return nil, err
	}
	t, err := tokenizer.Read(folder)
	if err != nil {
		return nil, err
	}
	m := Plain(t, e)
	if m.listed = modules != nil; !m.listed {
		return m, nil
	}
	if err := cmp.Or(m.readModel(r), m.readTransformer(folder, len(modules) == 1)); err != nil {
		return nil, err
	}
	for i := 1; i < len(modules); i++ {
		if err := m.readModule(r, modules, i); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// readModule reads one that comes after the Transformer.
func (m *Modules) readModule(r *hub.Repo, modules []module, i int) error {
	folder, err := r.Folder(modules[i].Path)
	kind, last := modules[i].kind(), i == len(modules)-1
	var layer nn.Layer
	switch {
	case err != nil:
	case (kind == "Pooling") != (i == 1):
		err = unsupported(r, modules, i)
	case m.crossEncoder && last && kind != "Dense":
		err = fmt.Errorf("%s: modules.json: a CrossEncoder that pools must end in a Dense", r)
	case kind == "Pooling":
		err = m.readPooling(folder)
	case kind == "Dense" && m.crossEncoder && last:
		layer, err = readDense(folder, "scores")
	case kind == "Dense":
		layer, err = readDense(folder, vector)
	case kind == "LayerNorm":
		layer, err = readLayerNorm(folder)
	case kind == "Dropout":
		layer, err = readDropout(folder)
	case kind == "Normalize":
		if m.Normalize = last; !last {
			layer = normalize{}
		}
		if modules[i].Type != oldPackage+kind { // under that name it had no settings, and offline a cache could not tell that there is no file
			err = decodeOptional(folder, "config.json", &struct{}{}, normalizeKeys)
		}
	default:
		err = unsupported(r, modules, i)
	}
	if err == nil && layer != nil {
		m.Layers = append(m.Layers, layer)
	}
	return err
}

// modelFile is config_sentence_transformers.json.
type modelFile struct {
	Type       string            `json:"model_type"`
	Prompts    map[string]string `json:"prompts"`
	Default    string            `json:"default_prompt_name"`
	Dimensions int               `json:"truncate_dim"`
	Activation string            `json:"activation_fn"`
	Similarity string            `json:"similarity_fn_name"`
}

var modelKeys = keys.Table{
	Idle: "__version__ requirements keep_in_fp32_modules",
	Only: map[string]string{"model_type": `"SentenceTransformer" or "CrossEncoder"`},
}

func (m *Modules) readModel(r *hub.Repo) error {
	var f modelFile
	if err := decodeOptional(r, modelFileName, &f, modelKeys); err != nil {
		return err
	}
	maps.Copy(m.Prompts, f.Prompts)
	m.DefaultPrompt, m.Dimensions, m.similarity = f.Default, f.Dimensions, f.Similarity
	if m.crossEncoder = f.Type == "CrossEncoder"; m.crossEncoder {
		m.activation, m.Dimensions = f.Activation, 0
	}
	if _, err := m.Prompt(""); err != nil {
		return fmt.Errorf("%s: %s: default_prompt_name: %w", r, modelFileName, err)
	}
	return nil
}

// transformerFile is sentence_bert_config.json.
type transformerFile struct {
	MaxTokens int  `json:"max_seq_length"`
	Lowercase bool `json:"do_lower_case"`
}

// transformerKeys returns those of a Transformer that gives states, or if it has a head, scores.
func transformerKeys(head bool) keys.Table {
	task, output, name := "feature-extraction", "last_hidden_state", "token_embeddings"
	if head {
		task, output, name = "sequence-classification", "logits", "scores"
	}
	return keys.Table{
		Idle: "backend unpad_inputs query_length document_length query_expansion", // the last three are for encode_query and encode_document
		Only: map[string]string{
			"transformer_task": strconv.Quote(task), "module_output_name": strconv.Quote(name),
			"modality_config": fmt.Sprintf(`{"text": {"method": "forward", "method_output_name": %q}}`, output),
			"model_kwargs":    "", "processor_kwargs": "", "config_kwargs": "", "processing_kwargs": "",
			"model_args": "", "tokenizer_args": "", "config_args": "", "tokenizer_name_or_path": "",
		},
	}
}

func (m *Modules) readTransformer(r *hub.Repo, alone bool) error {
	if alone && !m.crossEncoder {
		return fmt.Errorf("%s: modules.json has no Pooling", r)
	}
	for _, old := range []string{"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"} {
		if file, err := keys.Optional(r, "sentence_"+old+"_config.json"); err != nil || file.Exists() {
			var f transformerFile
			err = cmp.Or(err, file.Decode(&f, transformerKeys(alone)))
			m.MaxTokens, m.lowercase = cmp.Or(f.MaxTokens, m.MaxTokens), f.Lowercase
			return err
		}
	}
	return nil
}

func decodeOptional(r *hub.Repo, name string, into any, tables ...keys.Table) error {
	file, err := keys.Optional(r, name)
	return cmp.Or(err, file.Decode(into, tables...))
}

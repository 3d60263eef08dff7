package bert

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// A module is an entry of modules.json.
type module struct{ Type, Path string }

// readModules reads the files of sentence-transformers, which has no use for any of them without modules.json.
func (m *Model) readModules(r *hub.Repo) error {
	var modules []module
	if err := r.JSON("modules.json", &modules); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	steps := []struct {
		kind string
		read func(*hub.Repo, module) error
	}{{".Transformer", m.readTransformer}, {".Pooling", m.readPooling}, {".Normalize", m.readNormalize}}
	const supported = "a Transformer, a Pooling and perhaps a Normalize"
	for i, module := range modules {
		if i >= len(steps) || path.Ext(module.Type) != steps[i].kind || !strings.HasPrefix(module.Type, "sentence_transformers.") {
			return fmt.Errorf("%s: modules.json: the module %s is not supported in place %d; %s are", r, module.Type, i+1, supported)
		}
		if err := steps[i].read(r, module); err != nil {
			return err
		}
	}
	if len(modules) < 2 {
		return fmt.Errorf("%s: modules.json has no Pooling; %s are supported", r, supported)
	}
	return nil
}

// modelFile is config_sentence_transformers.json.
type modelFile struct {
	Prompts    map[string]string `json:"prompts"`
	Default    string            `json:"default_prompt_name"`
	Dimensions int               `json:"truncate_dim"`
}

var modelKeys = keys.Table{
	Idle: "__version__ requirements similarity_fn_name",
	Only: map[string]string{"model_type": `"SentenceTransformer"`},
}

// transformerFile is sentence_bert_config.json.
type transformerFile struct {
	MaxTokens int  `json:"max_seq_length"`
	Lowercase bool `json:"do_lower_case"`
}

var transformerKeys = keys.Table{
	Idle: "backend unpad_inputs query_length document_length query_expansion", // the last three are for encode_query and encode_document
	Only: map[string]string{
		"transformer_task": `"feature-extraction"`, "module_output_name": `"token_embeddings"`,
		"modality_config": `{"text": {"method": "forward", "method_output_name": "last_hidden_state"}}`,
		"model_kwargs":    "", "processor_kwargs": "", "config_kwargs": "", "processing_kwargs": "",
		"model_args": "", "tokenizer_args": "", "config_args": "", "tokenizer_name_or_path": "",
	},
}

func (m *Model) readTransformer(r *hub.Repo, at module) error {
	if path.Clean(at.Path) != "." {
		return fmt.Errorf("%s: modules.json: a Transformer in the folder %s is not supported; its path must be empty", r, at.Path)
	}
	var model modelFile
	if err := decodeOptional(r, "config_sentence_transformers.json", &model, modelKeys); err != nil {
		return err
	}
	prompt, named := model.Prompts[model.Default]
	if !named && model.Default != "" && model.Default != "query" && model.Default != "document" { // those two are always there
		return fmt.Errorf("%s: config_sentence_transformers.json: the default_prompt_name %q is not one of its prompts", r, model.Default)
	}
	m.prompt, m.Dimensions = prompt, model.Dimensions

	var transformer transformerFile
	for _, old := range []string{"bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet"} {
		if file, err := keys.Optional(r, "sentence_"+old+"_config.json"); err != nil || file.Exists() {
			err = cmp.Or(err, file.Decode(&transformer, transformerKeys))
			m.MaxTokens, m.lowercase = cmp.Or(transformer.MaxTokens, m.MaxTokens), transformer.Lowercase
			return err
		}
	}
	return nil
}

// poolingFile is the config.json of a Pooling. Older ones have a switch for each mode.
type poolingFile struct {
	Modes         keys.List[string] `json:"pooling_mode"`
	IncludePrompt bool              `json:"include_prompt"`

	First    bool `json:"pooling_mode_cls_token"`
	Max      bool `json:"pooling_mode_max_tokens"`
	Mean     bool `json:"pooling_mode_mean_tokens"`
	Root     bool `json:"pooling_mode_mean_sqrt_len_tokens"`
	Weighted bool `json:"pooling_mode_weightedmean_tokens"`
	Last     bool `json:"pooling_mode_lasttoken"`
}

var poolingKeys = keys.Table{Idle: "embedding_dimension word_embedding_dimension"}

func (m *Model) readPooling(r *hub.Repo, at module) error {
	file, err := keys.Read(r, path.Join(at.Path, "config.json"))
	p := poolingFile{IncludePrompt: true}
	if err := cmp.Or(err, file.Decode(&p, poolingKeys)); err != nil {
		return err
	}
	if m.prompt != "" && !p.IncludePrompt {
		return file.Errorf("a default prompt with include_prompt set to false is not supported")
	}
	if p.Modes == nil {
		modes := []string{"cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"}
		for i, on := range []bool{p.First, p.Max, p.Mean, p.Root, p.Weighted, p.Last} {
			if on {
				p.Modes = append(p.Modes, modes[i])
			}
		}
	}
	if m.Pooling = cmp.Or(strings.Join(p.Modes, " and "), "mean"); poolings[m.Pooling] == nil {
		return file.Errorf("the pooling_mode %q is not supported; mean, max and cls are", m.Pooling)
	}
	return nil
}

var normalizeKeys = keys.Table{Only: map[string]string{"module_input_name": `"sentence_embedding"`, "module_output_name": `"sentence_embedding"`}}

func (m *Model) readNormalize(r *hub.Repo, at module) error {
	if m.Normalize = true; at.Type == "sentence_transformers.models.Normalize" {
		return nil // under that name it had no settings, and offline a cache could not tell that there is no file
	}
	return decodeOptional(r, path.Join(at.Path, "config.json"), &struct{}{}, normalizeKeys)
}

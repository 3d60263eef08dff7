package hub

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"sync"

	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An adaptation is an adapter of peft on its base. Neither is read until it is needed.
type adaptation struct {
	own     *Repo
	base    func() (*Repo, error)
	adapter func() (*peft.Adapter, error)
}

// adapted returns r or, if r has an adapter, the model that this makes of its base.
func (r *Repo) adapted() (*Repo, error) {
	if r.IsGGUF() {
		return r, nil
	}
	if _, err := r.File(peft.ConfigFile); errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	a := &adaptation{own: r, base: sync.OnceValues(r.openBase), adapter: sync.OnceValues(func() (*peft.Adapter, error) { return peft.Read(r) })}
	return &Repo{name: r.name, locate: a.locate, cached: a.cached, adaptation: a}, nil
}

// openBase returns the model that r's adapter is for: r itself if it has a config.json, as in transformers.
func (r *Repo) openBase() (*Repo, error) {
	if _, err := r.File("config.json"); err == nil {
		return r, nil
	}
	name, err := peft.Origin(r)
	if err != nil {
		return nil, err
	}
	base, err := Open(name)
	if err == nil && (base.adaptation != nil || base.IsGGUF()) {
		err = fmt.Errorf("%s is itself an adapter, or GGUF", name)
	}
	if err != nil { // which must not pass for a file that the model lacks
		return nil, fmt.Errorf("cannot open the base that %s names: %s", peft.ConfigFile, err.Error())
	}
	return base, nil
}

var tokenizerFile = regexp.MustCompile(`token|vocab|merges|chat_template|\.(spm|model)$`)

// locate prefers the adapter's files to the base's, but does not mix those of two tokenizers.
// As in sentence-transformers, the base's modules are not the adapter's.
func (a *adaptation) locate(file string) (string, error) {
	path, err := a.own.locate(file)
	if file == "modules.json" || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errUncached) {
		return path, err
	}
	if tokenizerFile.MatchString(file) {
		if _, lacked := a.own.locate("tokenizer.json"); lacked == nil {
			return path, err
		}
	}
	base, err := a.base()
	if err != nil {
		return "", err
	}
	return base.locate(file)
}

func (a *adaptation) cached(file string) bool {
	base, err := a.base()
	return err == nil && base.Cached(file) || a.own.cached != nil && a.own.cached(file)
}

// config returns the text of the adapted model's config.json, given the base's.
func (a *adaptation) config(text []byte) ([]byte, error) {
	adapter, err := a.adapter()
	if err != nil {
		return nil, err
	}
	config := map[string]json.RawMessage{}
	if err := json.Unmarshal(text, &config); err != nil || config == nil {
		return nil, fmt.Errorf("%s: the config.json of its base is not a JSON object", a.own)
	}
	if err := adapter.Edit(config); err != nil {
		return nil, fmt.Errorf("%s: %w", a.own, err)
	}
	return json.Marshal(config)
}

func (a *adaptation) weights(opts []state.Option) (*state.File, error) {
	adapter, unread := a.adapter()
	base, err := a.base()
	if err = cmp.Or(unread, err); err != nil {
		return nil, err
	}
	var config struct {
		ModelType peft.ModelType `json:"model_type"`
	}
	if err := base.JSON("config.json", &config); err != nil {
		return nil, err
	}
	f, err := base.Weights()
	if err != nil {
		return nil, err
	}
	if failure := tensor.Try(func() { err = adapter.Merge(f.Tensors, config.ModelType) }); failure != nil || err != nil {
		return nil, fmt.Errorf("%s: %w", a.own, cmp.Or(failure, err))
	}
	f.Tensors, err = f.Tensors.Select(opts...)
	return f, err
}

// IsAdapter reports whether the model is an adapter of peft on a base.
func (r *Repo) IsAdapter() bool { return r.adaptation != nil }

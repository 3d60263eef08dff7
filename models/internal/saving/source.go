package saving

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// companions are the files of tokenizers, processors and generation.
var companions = strings.Fields(`tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json
	vocab.txt vocab.json merges.txt tokenizer.model spiece.model spm.model sentencepiece.bpe.model source.spm target.spm target_vocab.json
	normalizer.json chat_template.jinja chat_template.json generation_config.json preprocessor_config.json processor_config.json`)

// copies returns the files that come from the source as they are.
func (m Model) copies() (contents, error) {
	files, reachable := contents{}, true
	if m.Source == nil {
		return files, nil
	}
	for _, name := range slices.Concat(companions, m.Copy) {
		cached := m.Source.Cached(name)
		if !cached && !reachable {
			continue
		}
		path, err := m.Source.File(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil && !cached { // the model was loaded without it, so it is no reason to lose the weights
			reachable = false
			continue
		}
		if err != nil {
			return nil, err
		}
		data, err := vfs.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[name] = func(path string) error { return writeFile(path, data) }
	}
	return files, nil
}

// Edits are new values for the keys of a JSON object. Nil removes a key, and Edits change the object under one.
type Edits map[string]any

// Labels returns e with the edits that give a config.json of transformers these classes.
func (e Edits) Labels(labels []string) Edits {
	names, ids := map[string]string{}, map[string]int{}
	for id, label := range labels {
		names[strconv.Itoa(id)], ids[label] = label, id
	}
	all := Edits{"id2label": names, "label2id": ids, "num_labels": nil, "_num_labels": nil}
	maps.Copy(all, e)
	return all
}

// edited returns a JSON file of the source after the edits.
func (m Model) edited(file string, edits Edits, needed bool) (map[string]any, error) {
	var object map[string]json.RawMessage
	if m.Source != nil {
		if err := m.Source.JSON(file, &object); err != nil && (needed || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
	}
	return edits.applyTo(object), nil
}

// applyTo leaves the other values as they were written, since Python tells 1.0 from 1.
func (e Edits) applyTo(object map[string]json.RawMessage) map[string]any {
	edited := map[string]any{}
	for key, value := range object {
		edited[key] = value
	}
	for key, value := range e {
		switch value := value.(type) {
		case nil:
			delete(edited, key)
		case Edits:
			var inner map[string]json.RawMessage
			_ = json.Unmarshal(object[key], &inner) // what is no object is replaced by one
			edited[key] = value.applyTo(inner)
		default:
			edited[key] = value
		}
	}
	return edited
}

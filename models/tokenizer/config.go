package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
)

// A config is a JSON object, such as tokenizer_config.json. A key is decoded only when it is asked for,
// so one that transformers would not read may hold anything.
type config struct {
	keys   []string // in the file's order
	values map[string]json.RawMessage
	err    error // the first that a key has had
}

func (c *config) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return errors.New("it is not a JSON object")
	}
	for decoder.More() {
		key, _ := decoder.Token() // the text is known to be valid
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		c.set(key.(string), value)
	}
	return nil
}

func (c *config) set(key string, value json.RawMessage) {
	if c.values == nil {
		c.values = map[string]json.RawMessage{}
	}
	if !c.has(key) {
		c.keys = append(c.keys, key)
	}
	c.values[key] = value
}

func (c *config) has(key string) bool { return c.values[key] != nil }

// begins reports whether a key's value begins with a character, which tells its type.
func (c *config) begins(key string, char byte) bool { return c.has(key) && c.values[key][0] == char }

func (c *config) refuse(key, why string) {
	c.err = cmp.Or(c.err, fmt.Errorf("its config has %s: %.60s, %s", key, c.values[key], why))
}

// setting returns a key's value, or otherwise if that is absent or null.
func setting[T any](c *config, key string, otherwise T) T {
	if c.has(key) && json.Unmarshal(c.values[key], &otherwise) != nil {
		c.refuse(key, "which is of the wrong type")
	}
	return otherwise
}

// optionalJSON decodes a file, if the model has it.
func optionalJSON(r *hub.Repo, name string, v any) error {
	if err := r.JSON(name, v); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// readJSON returns the tokenizer that transformers' AutoTokenizer makes of a model's files.
//
// These keys have no effect there: add_bos_token and add_eos_token, if there is a tokenizer.json; do_basic_tokenize,
// never_split, errors and use_default_system_prompt; and those of a class other than the model's.
// These are for calls that this package lacks: response_template and normalizer_file.
func readJSON(r *hub.Repo) (*file, error) {
	c, model := &config{}, &config{}
	if err := cmp.Or(optionalJSON(r, "tokenizer_config.json", c), optionalJSON(r, "config.json", model)); err != nil {
		return nil, err
	}
	f := &file{}
	err := r.JSON("tokenizer.json", f)
	whole := err == nil
	if !whole && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	kind, err := classOf(f, c, model, func() string {
		if whole {
			return plainClass
		}
		return guessClass(r)
	})
	if err = cmp.Or(err, c.err); err != nil {
		return nil, fmt.Errorf("the tokenizer of %s: %w", r, err)
	}
	if !whole || kind.ownFiles {
		if f, err = readSource(kind, r, c); err != nil {
			return nil, err
		}
	}
	if kind.target != nil {
		f.target = &file{}
		if err := kind.target(f.target, r, c); err != nil {
			return nil, err
		}
	}
	return f, f.finish(kind, r, c, model)
}

// finish adds the special tokens, the chat template and the settings to a vocabulary.
func (f *file) finish(kind class, r *hub.Repo, c, model *config) (err error) {
	var older config
	var olderAdded map[string]int
	if !c.has("added_tokens_decoder") {
		if err := cmp.Or(optionalJSON(r, "special_tokens_map.json", &older), optionalJSON(r, "added_tokens.json", &olderAdded)); err != nil {
			return err
		}
	}
	if f.template, err = readTemplate(r, c); err != nil {
		return err
	}
	f.addTokens(kind, c, &older, olderAdded)
	if f.configure(kind, c, model); c.err != nil {
		return fmt.Errorf("the tokenizer of %s: %w", r, c.err)
	}
	return nil
}

func (f *file) configure(kind class, c, model *config) {
	if kind.rebuild != nil {
		kind.rebuild(f, c)
	}
	for _, key := range []string{"fast_tokenizer_files", "init_inputs"} {
		if len(setting[[]any](c, key, nil)) > 0 {
			c.refuse(key, "which is not supported")
		}
	}
	f.cutLeft = isLeft(c, "truncation_side", f.Truncation.Direction == "Left")
	f.padLeft = isLeft(c, "padding_side", f.Padding.Direction == "Left" || f.Padding.Direction == "" && kind.padLeft)
	if longest := setting(c, "model_max_length", setting(c, "max_len", 0.0)); longest < 1e9 { // no limit is written as 1e30
		f.longest = int(longest)
	}
	if f.typed = kind.typed; c.begins("model_input_names", '[') {
		f.typed = slices.Contains(setting[[]string](c, "model_input_names", nil), "token_type_ids")
	}
	f.splitSpecial = setting(c, "split_special_tokens", false)
	f.cleans = setting(c, "clean_up_tokenization_spaces", false) &&
		(f.Model.Type != "BPE" && f.Model.Merges == nil || setting(c, "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output", false))
	if setting(c, "fix_mistral_regex", false) {
		f.fixMistral(c, model)
	}
	if setting(c, "sanitize_control_tokens", false) {
		listed := setting[[]string](c, "chat_control_tokens", nil)
		for _, a := range f.AddedTokens {
			inTemplate := strings.TrimSpace(a.Content) != "" && strings.Contains(f.template, a.Content)
			if a.Special || slices.Contains(listed, a.Content) || listed == nil && inTemplate {
				f.control = append(f.control, a.Content)
			}
		}
	}
}

func isLeft(c *config, key string, otherwise bool) bool {
	side := setting(c, key, "")
	if side != "" && side != "left" && side != "right" {
		c.refuse(key, `which is neither "left" nor "right"`)
	}
	return side == "left" || side == "" && otherwise
}

// fixMistral replaces the wrong pattern with which Mistral's large vocabularies were saved before transformers 5.
func (f *file) fixMistral(c, model *config) {
	family := setting(model, "model_type", "mistral")
	if len(f.Model.Vocab)+len(f.AddedTokens) <= 100_000 || model.keys == nil || setting(model, "transformers_version", "") >= "5" ||
		!slices.Contains([]string{"mistral", "mistral3", "ministral", "pixtral", "voxtral"}, family) {
		return
	}
	if f.PreTokenizer == nil || len(f.PreTokenizer.Pretokenizers) == 0 {
		c.refuse("fix_mistral_regex", "but the pre-tokenizer is not a Sequence")
		return
	}
	f.PreTokenizer.Pretokenizers[0] = splitInto(mistralWords)
}

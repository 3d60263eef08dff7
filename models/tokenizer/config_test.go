package tokenizer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
)

// folderWith returns a folder with the tokenizer.json of one in testdata, and other files.
// What is given for tokenizer.json replaces those of its keys.
func folderWith(t *testing.T, base string, files map[string]string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", base, "tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	if changes, ok := files["tokenizer.json"]; ok {
		var keys map[string]json.RawMessage
		if json.Unmarshal(text, &keys) != nil || json.Unmarshal([]byte(changes), &keys) != nil {
			t.Fatalf("cannot apply %s", changes)
		}
		text, _ = json.Marshal(keys)
	}
	files["tokenizer.json"] = string(text)
	return folderOf(t, files)
}

func TestTheFilesBesideTheTokenizer(t *testing.T) {
	type recorded struct {
		Texts    []string
		Template string
		Cases    []struct {
			Base, Chat string
			Files      map[string]json.RawMessage
			IDs        [][]int
			Decoded    []string
			Short      []int
			EOS        *int
		}
	}
	all := expect.Recorded[recorded](t, "configs.json")["all"]
	for _, want := range all.Cases {
		name, files := fmt.Sprintf("%s with %s", want.Base, want.Files), map[string]string{"chat_template.jinja": all.Template}
		for file, content := range want.Files {
			text := string(content)
			_ = json.Unmarshal(content, &text) // a string is the file's text, and an object is that as JSON
			if files[file] = text; text == "null" {
				delete(files, file)
			}
		}
		tok, err := Load(folderWith(t, want.Base, files))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for i, text := range all.Texts {
			if got := tok.Encode(text); !slices.Equal(got, want.IDs[i]) {
				t.Errorf("%s: %q is\n%v, want\n%v", name, text, got, want.IDs[i])
			}
			if got := tok.Decode(want.IDs[i]); got != want.Decoded[i] {
				t.Errorf("%s: decoded\n%q, want\n%q", name, got, want.Decoded[i])
			}
		}
		if got := tok.EncodeAtMost(all.Texts[0], 8); !slices.Equal(got, want.Short) {
			t.Errorf("%s: cut to %v, want %v", name, got, want.Short)
		}
		if got := tok.EndTokens(); want.EOS == nil && len(got) > 0 || want.EOS != nil && !slices.Equal(got, []int{*want.EOS}) {
			t.Errorf("%s: the end tokens are %v", name, got)
		}
		if got, err := tok.Chat([]Message{{"user", "é"}}); got != want.Chat {
			t.Errorf("%s: the chat is %q, %v, want %q", name, got, err, want.Chat)
		}
	}
}

func TestSettingsThatAreRefused(t *testing.T) {
	for config, want := range map[string]string{
		`[]`: "not a JSON object",
		`{"tokenizer_class": "RoFormerTokenizer"}`:                                   `tokenizer_class "RoFormerTokenizer" is not supported`,
		`{"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["a.Own", null]}}`: "auto_map",
		`{"tokenizer_class": "BertTokenizer", "do_lower_case": "False"}`:             `do_lower_case: "False", which is of the wrong type`,
		`{"tokenizer_class": "WhisperTokenizer", "language": "Elvish"}`:              "language",
		`{"tokenizer_class": "WhisperTokenizer"}`:                                    `lacks "<|startoftranscript|>"`,
		`{"truncation_side": "middle"}`:                                              "truncation_side",
		`{"fast_tokenizer_files": ["tokenizer.4.0.json"]}`:                           "fast_tokenizer_files",
		`{"eos_token": 2}`: "eos_token",
	} {
		if _, err := Load(folderWith(t, "bert", map[string]string{"tokenizer_config.json": config})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want one with %q", config, err, want)
		}
	}
}

func TestMistralsPatternIsFixedOnRequest(t *testing.T) {
	for model, want := range map[string]string{
		`{"model_type": "mistral", "transformers_version": "4.50.0"}`: mistralWords,
		`{"model_type": "mistral", "transformers_version": "5.0.0"}`:  llama3Words,
		`{"model_type": "llama"}`:                                     llama3Words,
	} {
		var c, m config
		if json.Unmarshal([]byte(`{"fix_mistral_regex": true}`), &c) != nil || json.Unmarshal([]byte(model), &m) != nil {
			t.Fatal(model)
		}
		f := &file{AddedTokens: make([]addedToken, 100_001), PreTokenizer: &step{Type: "Sequence", Pretokenizers: []*step{splitInto(llama3Words)}}}
		if f.configure(class{}, &c, &m); f.PreTokenizer.leaves()[0].Pattern.Regex != want {
			t.Errorf("%s: got %s", model, f.PreTokenizer.leaves()[0].Pattern.Regex)
		}
	}
}

func TestChatErrors(t *testing.T) {
	for _, c := range []struct{ config, message, want string }{
		{`{}`, "a", "no chat template"},
		{`{"chat_template": "{% include 'a' %}"}`, "a", `"include"`},
		{`{"chat_template": "{{ raise_exception('No system role') }}"}`, "a", "No system role"},
		{`{"chat_template": "a", "sanitize_control_tokens": true}`, "a</s>", "spells out the token </s>"},
	} {
		tok := load(t, folderWith(t, "gpt2", map[string]string{"tokenizer_config.json": c.config}))
		if _, err := tok.Chat([]Message{{"user", c.message}}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got the error %v, want one with %q", c.config, err, c.want)
		}
	}
}

package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/state"
)

func TestOfflineAFileIsAbsentOnlyIfTheCacheSaysSo(t *testing.T) {
	const listing = `{"format_version": 1, "files": {"config.json": {"size": 1, "blob_id": "1"}, "chat_template.jinja": {"size": 1, "blob_id": "2"}}}`
	for _, c := range []struct {
		note, text, file string
		absent           bool
	}{
		{"other", "", "modules.json", false},
		{".no_exist/" + second + "/modules.json", "", "modules.json", false},
		{".no_exist/" + first + "/modules.json", "", "modules.json", true},
		{"snapshots/" + first + "/.gitattributes", "", "modules.json", true},
		{"snapshots/" + first + "/config.json", `{"architectures": ["BertForMaskedLM"]}`, "modules.json", true},
		{"snapshots/" + first + "/config.json", `{"architectures": ["BertModel"]}`, "modules.json", false},
		{"trees/" + first + ".json", listing, "modules.json", true},
		{"trees/" + first + ".json", listing[:30], "modules.json", false},
		{"trees/" + first + ".json", listing, "chat_template.jinja", false},
		{"other", "", "chat_template.jinja", true},
		{"other", "", "sentence_bert_config.json", false},
	} {
		write(t, serve(t).fillPythonsCache(t).path(c.note), c.text)
		t.Setenv("TINY_OFFLINE", "1")
		r, err := Open("acme/net")
		check(t, err)
		if _, err := r.File(c.file); err == nil || errors.Is(err, fs.ErrNotExist) != c.absent || !strings.Contains(err.Error(), c.file) {
			t.Errorf("with %s, %s gave the error %v", c.note, c.file, err)
		}
	}
}

func TestOfflineATokenizerNeedsNoConfig(t *testing.T) {
	c := serve(t).fillPythonsCache(t)
	check(t, os.Remove(c.file(first, "config.json")))
	write(t, c.file(first, "tokenizer.json"), "{}")
	t.Setenv("TINY_OFFLINE", "1")
	r, err := Open("acme/net")
	check(t, err)
	if _, err := r.File("config.json"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "TINY_OFFLINE") {
		t.Errorf("got %v", err)
	}
}

func TestABare404HoldsOnlyOffline(t *testing.T) {
	s := serve(t)
	file := func() error {
		r, err := Open("acme/net")
		check(t, err)
		_, err = r.File("modules.json")
		return err
	}
	s.fillPythonsCache(t)
	r, err := Open("acme/net")
	check(t, err)
	s.failing(1, 404)
	_, err = r.File("modules.json")
	t.Setenv("TINY_OFFLINE", "1")
	if offline := file(); !errors.Is(err, fs.ErrNotExist) || !errors.Is(offline, fs.ErrNotExist) {
		t.Errorf("got %v, and then offline %v", err, offline)
	}
	t.Setenv("TINY_OFFLINE", "")
	write(t, filepath.Join(s.folder, first, "modules.json"), "[]")
	check(t, file())
}

func TestOfflineWeightsMayBeInAnyFormat(t *testing.T) {
	python := serve(t).fillPythonsCache(t)
	index := python.file(first, "model.safetensors.index.json")
	weights, err := state.Load(index)
	check(t, errors.Join(err, state.Save(python.file(first, "pytorch_model.bin"), weights), os.Remove(index)))
	t.Setenv("TINY_OFFLINE", "1")
	loadQuietly(t, "acme/net", 1)
}

func TestOfflineTheLatestCommitIsUsed(t *testing.T) {
	s := serve(t)
	ref := s.fillPythonsCache(t).path("refs", "main")
	s.main = second
	load(t, "acme/net", 2)
	t.Setenv("TINY_OFFLINE", "1")
	for version, age := range map[int]time.Duration{1: -time.Hour, 2: time.Hour} {
		check(t, os.Chtimes(ref, time.Time{}, time.Now().Add(-age)))
		load(t, "acme/net", version)
	}
}

func TestPythonsCacheIsFoundAsPythonFindsIt(t *testing.T) {
	for variable, value := range map[string]string{
		"HF_HOME": "~/huggingface", "XDG_CACHE_HOME": "~", "HF_HUB_CACHE": "$DISK/huggingface/hub",
		"HUGGINGFACE_HUB_CACHE": "${DISK}/huggingface/hub", "SENTENCE_TRANSFORMERS_HOME": "~/huggingface/hub",
	} {
		s, home := serve(t), t.TempDir()
		t.Setenv("HF_HOME", filepath.Join(home, "huggingface"))
		s.fillPythonsCache(t)
		for name, value := range map[string]string{"HF_HOME": "", "XDG_CACHE_HOME": "", "DISK": home, "HOME": home, "USERPROFILE": home, "TRANSFORMERS_OFFLINE": "yes"} {
			t.Setenv(name, value)
		}
		t.Setenv(variable, value)
		if loadQuietly(t, "acme/net", 1); s.tokens != nil {
			t.Error("the server was asked")
		}
	}
}

func TestPythonsCacheNeedsNoneOfOurs(t *testing.T) {
	if runtime.GOOS == "windows" {
		return // where no path is sure to fail
	}
	s := serve(t)
	s.fillPythonsCache(t)
	t.Setenv("TINY_CACHE", os.DevNull)
	t.Chdir(t.TempDir())
	loadQuietly(t, "acme/net", 1)
	fails(t, "acme/net@"+second, "set TINY_CACHE")
	if made, _ := filepath.Glob("*"); made != nil {
		t.Errorf("made %q", made)
	}
}

func TestTokenVariables(t *testing.T) {
	s := serve(t)
	t.Setenv("FOLDER", t.TempDir())
	write(t, filepath.Join(os.Getenv("FOLDER"), "token"), "sa\r\nved ")
	for _, setting := range []string{"HF_TOKEN_PATH=$FOLDER/token", "HUGGING_FACE_HUB_TOKEN=old", "HF_TOKEN=new", "HF_HUB_DISABLE_IMPLICIT_TOKEN=on"} {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
		load(t, "acme/net", 1)
	}
	if got := slices.Compact(s.tokens); !slices.Equal(got, []string{"Bearer saved", "Bearer old", "Bearer new", ""}) {
		t.Errorf("the server got %q", got)
	}
	s.status = 401
	fails(t, "acme/gated", "HF_HUB_DISABLE_IMPLICIT_TOKEN")
}

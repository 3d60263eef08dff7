// Package hub finds the files of a pretrained model, on Hugging Face or in a folder.
//
// A model's name is one of:
//
//	openai-community/gpt2           a repository, at its main branch
//	openai-community/gpt2@607a30d   at a branch, a tag or a commit
//	owner/repository/model.gguf     one GGUF file of a repository
//	owner/repository/model.onnx     a repository that has this file, and may have no config.json
//	./my-model, ./model.gguf        a folder or a GGUF file on this machine, or from package mount
//
// Files are downloaded when they are first asked for, into TINY_CACHE. Those that Python's libraries
// have cached (HF_HUB_CACHE, HF_HOME) are used where they lie. HF_ENDPOINT names another server.
// HF_TOKEN, or the token that `hf auth login` has saved, goes to that server alone. With HF_HUB_OFFLINE
// or TINY_OFFLINE the caches are all there is, and a model that they hold also loads when the server fails.
//
// # Variables
//
// They mean what they do to huggingface_hub, and ~ and $NAME are expanded in paths.
//
//   - The token is HF_TOKEN, or else HUGGING_FACE_HUB_TOKEN, or else the file HF_TOKEN_PATH. HF_HUB_DISABLE_IMPLICIT_TOKEN
//     sends none.
//   - Python's cache is found by the first of HF_HUB_CACHE, HUGGINGFACE_HUB_CACHE, HF_HOME and XDG_CACHE_HOME that is set.
//     SENTENCE_TRANSFORMERS_HOME is read as well.
//   - TRANSFORMERS_OFFLINE stands in for HF_HUB_OFFLINE.
//   - HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT are the seconds to wait for an answer and for the next byte. A file gets
//     five tries, with the waits that the server asks for, up to ten minutes.
//   - HF_HUB_DISABLE_PROGRESS_BARS hides the bars.
package hub

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/internal/peft"
	"github.com/tinyrepl/tinyrepl/state"
)

// A Repo is the files of one version of a model.
type Repo struct {
	name   string
	gguf   string // the file that is the whole model, if one is
	locate func(file string) (path string, err error)
	cached func(file string) bool // of a repository on the server

	adaptation  *adaptation // if the model is an adapter on a base
	checkpoints []string    // the names that its weights may have, if not those of transformers
}

// Open finds a model by its name. What exists on this machine comes before a repository of the same name.
//
// A LoRA adapter of peft stands for the model that it makes of its base: files that it lacks are the base's,
// [Repo.JSON] gives a config.json with its head, and [Repo.Weights] has its updates merged, in Float32.
func Open(name string) (*Repo, error) {
	r, err := open(name, "config.json")
	if errors.Is(err, errNoIndex) {
		if adapter, lacked := open(name, peft.ConfigFile); lacked == nil {
			r, err = adapter, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return r.adapted()
}

// open finds a model that has an index, the file by which the server is asked for its version.
func open(name, index string) (*Repo, error) {
	info, err := vfs.Stat(name)
	switch {
	case err == nil && info.IsDir():
		return openFolder(name, name, onlyGGUF(name)), nil
	case err == nil && isGGUF(name):
		return openFolder(name, filepath.Dir(name), filepath.Base(name)), nil
	case err == nil:
		return nil, fmt.Errorf("%s is a file, but not a .gguf one; name the folder that holds the model's %s", name, index)
	case weightsFile.MatchString(name), vfs.IsMounted(name):
		return nil, fmt.Errorf("%s: %w", name, errors.Unwrap(err))
	}
	parts := remoteName.FindStringSubmatch(name)
	if parts == nil || strings.Contains(name, "..") || parts[2] != "" && !isGGUF(parts[2]) && path.Ext(parts[2]) != ".onnx" {
		return nil, fmt.Errorf("%q is neither a folder nor the name of a model, such as openai-community/gpt2", name)
	}
	r, err := openRemote(parts[1], cmp.Or(parts[3], "main"), cmp.Or(parts[2], index))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	cached := func(file string) bool { return r.caches.find(r.commit, file) != "" }
	repo := &Repo{name: name, locate: r.locate, cached: cached}
	if isGGUF(parts[2]) {
		repo.gguf = parts[2]
	}
	return repo, nil
}

// remoteName matches a repository, a file in it and a revision.
var remoteName = regexp.MustCompile(`^(\w[\w.-]*(?:/\w[\w.-]*)?)(?:/(\w[\w./-]*))?(?:@(\w[\w./-]*))?$`)

// weightsFile matches a name that is surely meant as a file, and so is not sent to the server.
var weightsFile = regexp.MustCompile(`^[^/]*\.(gguf|safetensors|pth?|bin|ckpt)$`)

func isGGUF(name string) bool { return strings.EqualFold(path.Ext(name), ".gguf") }

func openFolder(name, folder, gguf string) *Repo {
	return &Repo{name: name, gguf: gguf, locate: func(file string) (string, error) {
		file = filepath.Join(folder, file)
		_, err := vfs.Stat(file)
		return file, err
	}}
}

// onlyGGUF returns the name of a folder's GGUF file, if it has just one and no config.json.
func onlyGGUF(folder string) string {
	files, _ := fs.Glob(vfs.DirFS(folder), "*.gguf") // the pattern is valid
	if len(files) != 1 || exists(filepath.Join(folder, "config.json")) {
		return ""
	}
	return files[0]
}

func exists(path string) bool {
	_, err := vfs.Stat(path)
	return err == nil
}

// String returns the name that the model was opened by.
func (r *Repo) String() string { return r.name }

// IsGGUF reports whether the model is a GGUF file, whose metadata stands for the other files.
func (r *Repo) IsGGUF() bool { return r.gguf != "" }

// File returns the path of one of the model's files, such as "1_Pooling/config.json", and downloads
// it if need be. If the model has no such file, the error is fs.ErrNotExist. It is another
// error if the model may have the file, but that cannot be fetched.
//
// Without the server, a file counts as absent if the server has said so before, to us or to Python, or if snapshot_download has
// listed or fetched the whole repository. So do the files that most models lack and that Python fetches with the others, such
// as adapter_config.json or a chat template; modules.json, if the model has a head; and config.json, if only the tokenizer was
// fetched.
func (r *Repo) File(name string) (path string, err error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("%s: %q is not a file inside the model's folder", r, name)
	}
	if path, err = r.locate(name); err != nil {
		return "", fmt.Errorf("%s: %w", r, err)
	}
	return path, nil
}

// Cached reports whether [Repo.File] can answer for a file without the server. In a folder it always can.
func (r *Repo) Cached(name string) bool { return r.cached == nil || r.cached(name) }

// JSON decodes one of the model's files into v. Fields that the file lacks keep their values.
func (r *Repo) JSON(name string, v any) error {
	path, err := r.File(name)
	if err != nil {
		return err
	}
	text, err := vfs.ReadFile(path)
	if err != nil {
		return err
	}
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); r.adaptation != nil && name == "config.json" {
		if text, err = r.adaptation.config(text); err != nil {
			return err
		}
	}
	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Architecture returns which of the known architectures the model has: its model_type, such as "gpt2",
// or what timm and GGUF call its architecture. Any other is an error that names it and lists the known.
func (r *Repo) Architecture(known ...string) (string, error) {
	var config struct {
		ModelType    string `json:"model_type"`
		Architecture string
	}
	if r.IsGGUF() {
		f, err := r.Weights()
		if err != nil {
			return "", err
		}
		config.Architecture, _ = f.Metadata["general.architecture"].(string)
	} else if err := r.JSON("config.json", &config); err != nil {
		return "", err
	}
	name := cmp.Or(config.Architecture, config.ModelType)
	if !slices.Contains(known, name) {
		return "", fmt.Errorf("%s: the architecture %q is not supported here; these are: %s", r, name, strings.Join(known, ", "))
	}
	return name, nil
}

// Weights opens the model's checkpoint as [state.Open] does, with all its shards.
// It prefers safetensors to PyTorch's format.
func (r *Repo) Weights(opts ...state.Option) (*state.File, error) {
	if r.adaptation != nil {
		return r.adaptation.weights(opts)
	}
	names := []string{"model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"}
	if r.IsGGUF() {
		names = []string{r.gguf}
	} else if r.checkpoints != nil {
		names = r.checkpoints
	}
	var lacked, uncached error
	for _, name := range names {
		if uncached != nil && !r.cached(name) {
			continue
		}
		path, err := r.File(name)
		if errors.Is(err, fs.ErrNotExist) {
			lacked = cmp.Or(lacked, err)
			continue
		}
		if errors.Is(err, errUncached) { // the cache may have another format
			uncached = err
			continue
		}
		if err == nil {
			path, err = r.withShards(name, path)
		}
		if err != nil {
			return nil, err
		}
		return state.Open(path, opts...)
	}
	return nil, fmt.Errorf("found no weights (%s): %w", strings.Join(names, ", "), cmp.Or(uncached, lacked))
}

// withShards gets the files that belong with the one at path, and returns a path beside which they all lie.
func (r *Repo) withShards(name, path string) (string, error) {
	shards, err := r.shards(name)
	if err != nil || len(shards) == 0 {
		return path, err
	}
	paths := map[string]string{name: path}
	for _, shard := range shards {
		if paths[shard], err = r.File(shard); err != nil {
			return "", err
		}
	}
	return together(paths, name)
}

var ggufPart = regexp.MustCompile(`^(.*)-\d{5}-of-(\d{5})\.gguf$`)

// shards returns the files that an index lists, or the parts of a split GGUF file.
func (r *Repo) shards(name string) (shards []string, err error) {
	if part := ggufPart.FindStringSubmatch(name); part != nil {
		count, _ := strconv.Atoi(part[2]) // it is five digits
		for i := range count {
			shards = append(shards, fmt.Sprintf("%s-%05d-of-%s.gguf", part[1], i+1, part[2]))
		}
	} else if strings.HasSuffix(name, ".index.json") {
		var index struct {
			WeightMap map[string]string `json:"weight_map"`
		}
		err = r.JSON(name, &index)
		shards = slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	}
	return shards, err
}

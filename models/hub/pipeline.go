package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
)

// OpenPipeline is [Open] for a pipeline of diffusers, which has a model_index.json and a folder for each [Repo.Component].
func OpenPipeline(name string) (*Repo, error) { return open(name, "model_index.json") }

// Component returns the folder of a pipeline that has one of its parts, such as "unet", with that part's config file.
// The earliest pipelines have no folders, and keep all their files together.
func (r *Repo) Component(folder, config string) (*Repo, error) {
	_, err := r.File(path.Join(folder, config))
	if errors.Is(err, fs.ErrNotExist) {
		if _, flat := r.File(config); flat == nil {
			folder, err = "", nil
		}
	}
	if err != nil {
		return nil, err
	}
	part, err := r.Folder(folder)
	if err != nil {
		return nil, err
	}
	const stem = "diffusion_pytorch_model"
	part.checkpoints = []string{stem + ".safetensors", stem + ".safetensors.index.json", stem + ".bin", stem + ".bin.index.json"}
	return part, nil
}

// Folder returns a folder of the model as a model of its own, such as "2_Dense" of one for sentence-transformers.
func (r *Repo) Folder(folder string) (*Repo, error) {
	if folder = path.Clean(folder); !filepath.IsLocal(folder) {
		return nil, fmt.Errorf("%s: %q is not a folder inside the model's", r, folder)
	}
	part := &Repo{
		name:   r.name,
		gguf:   r.gguf,
		locate: func(file string) (string, error) { return r.locate(path.Join(folder, file)) },
		cached: func(file string) bool { return r.Cached(path.Join(folder, file)) },
	}
	if folder != "." {
		part.name += "/" + folder
	} else {
		part.adaptation = r.adaptation
	}
	return part, nil
}

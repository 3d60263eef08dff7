package hub

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestAPipelineHasItsPartsInFoldersOrTogether(t *testing.T) {
	root := filepath.Join(serve(t).folder, first)
	check(t, os.Remove(filepath.Join(root, "config.json")))
	for _, file := range []string{"model_index.json", "unet/config.json", "scheduler_config.json"} {
		write(t, filepath.Join(root, file), `{}`)
	}
	weights := state.Dict{"a": tensor.New([]float32{1, 2}), "b": tensor.New([]float32{3, 4})}
	check(t, state.Save(filepath.Join(root, "unet", "diffusion_pytorch_model.safetensors"), weights, state.ShardSize(8)))
	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		r, err := OpenPipeline("acme/net")
		check(t, err)
		unet, err := r.Component("unet", "config.json")
		check(t, err)
		f, err := unet.Weights()
		check(t, err)
		expect.Values(t, "a weight", f.Tensors["b"], 3, 4)
		scheduler, err := r.Component("scheduler", "scheduler_config.json")
		check(t, err)
		check(t, scheduler.JSON("scheduler_config.json", new(any)))
		if _, err := r.Component("vae", "config.json"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a part that is missing gives %v", err)
		}
	}
}

package mount_test

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/onnx"
	"github.com/tinyrepl/tinyrepl/models/speech"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/mount"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const llama = "../models/lm/testdata/llama.gguf"

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// tasks load a model of the zoo, and return a use of it.
var tasks = []struct {
	folder, weights string
	load            func(folder string) func() (any, error)
}{
	{"lm/testdata", "llama.gguf", func(folder string) func() (any, error) {
		m := must(lm.Load(folder + "/llama.gguf"))
		return func() (any, error) { return m.Generate("the cat", lm.Tokens(3)) }
	}},
	{"text/testdata/modules", "model.safetensors", func(folder string) func() (any, error) {
		m := must(text.Load(folder))
		return func() (any, error) { return m.Embed(context.Background(), "the cat") }
	}},
	{"vision/testdata", "vit/model.safetensors", func(folder string) func() (any, error) {
		m := must(vision.Load(folder + "/vit"))
		return func() (any, error) { return m.ClassifyContext(context.Background(), folder+"/wide.png", 2) }
	}},
	{"speech/testdata/base", "model.safetensors", func(folder string) func() (any, error) {
		m := must(speech.Load(folder))
		return func() (any, error) { return m.TranscribeSamples(context.Background(), make([]float32, 4000)) }
	}},
}

func TestTasksAnswerAsFromDisk(t *testing.T) {
	zoo := mount.FS(os.DirFS("../models"))
	for _, task := range tasks {
		got, want := must(task.load(zoo+"/"+task.folder)()), must(task.load("../models/"+task.folder)())
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v is not %v", task.folder, got, want)
		}
	}
}

func TestAChangedFileIsAnError(t *testing.T) {
	for _, task := range tasks {
		folder := t.TempDir()
		check(os.CopyFS(folder, os.DirFS("../models/"+task.folder)))
		path := filepath.Join(folder, task.weights)
		whole := must(os.ReadFile(path))
		other := append(bytes.Clone(whole[:len(whole)-64]), make([]byte, 64)...)
		for _, changed := range [][]byte{whole[:len(whole)/2], other} {
			check(os.WriteFile(path, whole, 0o600))
			unused, used := task.load(folder), task.load(folder)
			want := must(used())
			check(os.WriteFile(path, changed, 0o600))
			for range 2 {
				if got, err := unused(); err == nil || !strings.Contains(err.Error(), "has changed") {
					t.Errorf("%s: got %v and the error %v", task.folder, got, err)
				}
			}
			if got, err := used(); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: weights that had been read give %v, %v", task.folder, got, err)
			}
		}
	}
}

func zipped(folder string) fs.FS {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	check(errors.Join(w.AddFS(os.DirFS(folder)), w.Close()))
	return must(zip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len())))
}

func TestFilesOfAnArchive(t *testing.T) {
	folder, x := t.TempDir(), state.Dict{"a": tensor.New([]float32{1, 2}), "b": tensor.New([]float32{3, 4})}
	check(state.Save(folder+"/model.safetensors", x, state.ShardSize(8)))
	check(onnx.Export(folder+"/double.onnx", func(in state.Dict) state.Dict { return state.Dict{"y": in["a"].Add(x["b"])} }, state.Dict{"a": x["a"]}))
	check(os.CopyFS(folder+"/hub", os.DirFS("../datasets/testdata/hub")))
	check(os.Remove(folder + "/hub/data/test-00000-of-00001.parquet")) // so that the folder holds one split
	check(os.MkdirAll(folder+"/images/cat", 0o700))
	check(os.WriteFile(folder+"/images/cat/1.png", must(os.ReadFile("../models/vision/testdata/wide.png")), 0o600))
	root := mount.FS(zipped(folder))

	sum := must(must(onnx.Load(root + "/double.onnx")).Run(state.Dict{"a": must(state.Load(root))["b"]}))["y"]
	if got := fmt.Sprint(sum.Float32s()); got != "[6 8]" {
		t.Errorf("the sum is %s", got)
	}
	for _, name := range []string{"/hub/data/train-*", "/hub/data"} {
		if got, want := must(datasets.ReadRecords(root+name)).Len(), must(datasets.ReadRecords(folder+name)).Len(); got != want {
			t.Errorf("%s has %d rows, not %d", name, got, want)
		}
	}
	if images := must(datasets.ImageFolder(root+"/images", datasets.Size(4))); len(images.Files) != 1 {
		t.Errorf("the images are %v", images.Files)
	}
	if _, err := lm.Load(root + "/absent"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), root+"/absent") {
		t.Errorf("a model that is not there: %v", err)
	}
	if err := state.Save(root+"/new.safetensors", x); err == nil || !strings.Contains(err.Error(), "only be read") {
		t.Errorf("saving: %v", err)
	}
}

func TestAReader(t *testing.T) {
	path := must(mount.Reader("rows.csv", strings.NewReader("a,b\n1,2\n3,4\n")))
	if rows := must(datasets.ReadTable(path, datasets.Features("a"))).Len(); rows != 2 {
		t.Errorf("there are %d rows", rows)
	}
	mount.Release(path)
	if _, err := datasets.ReadTable(path, datasets.Features("a")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Release: %v", err)
	}
	if _, err := mount.Reader("../rows.csv", strings.NewReader("")); err == nil {
		t.Error("a name may leave its folder")
	}
}

func TestWeightsAreCopiedOnlyIntoTheirTensor(t *testing.T) {
	const size = 8 << 20
	file := filepath.Join(t.TempDir(), "w.safetensors")
	check(state.Save(file, state.Dict{"w": tensor.Ones(size / 4)}))
	allocated := func(path string) int64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		w := must(state.Load(path))["w"]
		mount.Release(path)
		w.Realize()
		runtime.ReadMemStats(&after)
		return int64(after.TotalAlloc - before.TotalAlloc)
	}
	if extra := allocated(must(mount.Reader("w.safetensors", bytes.NewReader(must(os.ReadFile(file)))))) - allocated(file); extra > size/8 {
		t.Errorf("they took %d bytes more than from disk", extra)
	}
}

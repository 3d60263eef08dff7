package tinyrepl_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tinyrepl/tinyrepl/"

// layers lists folders from the top down. A package may import its own layer and those below.
var layers = [][]string{
	{"cmd", "bench", "examples", "torchbackend"},
	{"internal/repl"},
	{"models"},
	{"nn", "optim", "state", "datasets", "jit", "show", "distributed", "distributions", "mount"},
	{"tensor"},
	{"internal/engine/trace"},
	{"internal/engine/handle"},
	{"internal/engine/plan", "internal/engine/tune"},
	{"internal/engine/device", "internal/engine/trial", "internal/engine/stats"},
	{"compiler", "accel"},
	{"compiler/graph", "compiler/ir", "compiler/size"},
}

// barred lists the imports that the layers would allow, but the design does not.
var barred = map[string][]string{
	"compiler":     {"accel"},
	"torchbackend": {"internal"},
	"accel":        {"compiler"},
}

// engineUsers lists the packages above tensor that may reach around it, to the engine or the graph. Any other shows that tensor lacks something.
var engineUsers = []string{
	"jit", "distributed",
	"state", "internal/weights", "models/internal/loading", // the loaders
	"internal/quant",              // ops on packed weights, which are written as those of tensor are
	"models/onnx/internal/export", // which translates the graph
	"internal/repl", "internal/checkup", "internal/testenv", "bench",
}

func reachesAroundTensor(dir, importer, imported string) bool {
	return layerOf(dir) < layerOf("tensor") && !under(dir, engineUsers...) && !under(importer, engineUsers...) &&
		under(imported, "internal/engine", "compiler")
}

func under(dir string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(dir+"/", folder+"/") })
}

func isBarred(dir, imported string) bool {
	for folder, imports := range barred {
		if under(dir, folder) && under(imported, imports...) && imported != "compiler/ir" {
			return true
		}
	}
	return false
}

func layerOf(dir string) int {
	for i, folders := range slices.Backward(layers) { // since the last lies within another
		if under(dir, folders...) {
			return i
		}
	}
	return -1
}

func TestImportsRunDownward(t *testing.T) {
	imports := map[string][]string{}
	err := filepath.WalkDir(".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") || strings.Contains(file, "testdata") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		for _, spec := range parsed.Imports {
			dir := path.Dir(filepath.ToSlash(file))
			imports[dir] = append(imports[dir], strings.Trim(spec.Path.Value, `"`))
		}
		return err
	})
	if err != nil || len(imports["tensor"]) == 0 {
		t.Fatalf("cannot read the tree: %v", err)
	}

	for dir := range imports {
		if layerOf(dir) < 0 {
			continue // a helper package, which is held to the rules of whatever imports it
		}
		for queue := []string{dir}; len(queue) > 0; queue = queue[1:] {
			for _, imported := range slices.Compact(slices.Sorted(slices.Values(imports[queue[0]]))) {
				own, isOwn := strings.CutPrefix(imported, module)
				switch {
				case imported == "C" && dir != "torchbackend/libtiny", strings.Contains(imported, "traefik/yaegi") && layerOf(dir) > layerOf("internal/repl"):
					t.Errorf("%s imports %s", dir, imported)
				case !isOwn:
				case reachesAroundTensor(dir, queue[0], own):
					t.Errorf("%s imports %s, and should need only package tensor", queue[0], own)
				case layerOf(own) < 0:
					queue = append(queue, own)
				case layerOf(own) < layerOf(dir) || isBarred(dir, own):
					t.Errorf("%s imports %s", dir, own)
				}
			}
		}
	}
}

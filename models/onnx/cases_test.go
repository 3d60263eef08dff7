package onnx

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
)

// A case is NAME.onnx and NAME.safetensors, which has "RUN/in/INPUT" and "RUN/out/OUTPUT" for some runs.
// Its metadata may have a "tolerance", as a share of the greatest magnitude in an output.

func runCase(path string) error {
	return runNamed(path, strings.TrimSuffix(path, ".onnx")+".safetensors")
}

func runNamed(name, runs string) error {
	model, err := Load(name)
	if err != nil {
		return err
	}
	file, err := state.Open(runs)
	if err != nil {
		return err
	}
	tolerance := 1e-5
	if text, ok := file.Metadata["tolerance"].(string); ok {
		if _, err := fmt.Sscan(text, &tolerance); err != nil {
			return err
		}
	}
	for run := 0; ; run++ {
		wanted := under(file.Tensors, fmt.Sprint(run, "/out/"))
		if len(wanted) == 0 && run > 0 {
			return nil
		}
		got, err := model.Run(under(file.Tensors, fmt.Sprint(run, "/in/")))
		if err == nil {
			err = compare(got, wanted, tolerance)
		}
		if err != nil {
			return fmt.Errorf("run %d: %w", run, err)
		}
	}
}

func under(all state.Dict, prefix string) state.Dict {
	some := state.Dict{}
	for name, t := range all {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			some[rest] = t
		}
	}
	return some
}

func compare(got, wanted state.Dict, tolerance float64) error {
	if !slices.Equal(got.Names(), wanted.Names()) {
		return fmt.Errorf("the outputs are %v, not %v", got.Names(), wanted.Names())
	}
	for name, want := range wanted {
		t := got[name]
		if t.DType() != want.DType() || !slices.Equal(t.Shape(), want.Shape()) {
			return fmt.Errorf("%s is %v %v, not %v %v", name, t.DType(), t.Shape(), want.DType(), want.Shape())
		}
		xs, ys, scale, relative := t.Float64s(), want.Float64s(), 1.0, 1e-3
		for _, y := range ys {
			if math.Abs(y) > scale && !math.IsInf(y, 0) {
				scale = math.Abs(y)
			}
		}
		if t.DType().IsFloat() && t.DType().Size() == 2 {
			scale, relative = 100*scale, 10*relative
		}
		for i, y := range ys {
			x := xs[i]
			if x != y && (!math.IsNaN(x) || !math.IsNaN(y)) && (!t.DType().IsFloat() || math.IsInf(y, 0) || !(math.Abs(x-y) <= tolerance*scale+relative*math.Abs(y))) {
				return fmt.Errorf("element %d of %s is %v, not %v", i, name, x, y)
			}
		}
		if !t.DType().IsFloat() && !bytes.Equal(t.AppendBytes(nil), want.AppendBytes(nil)) {
			return fmt.Errorf("%s has other integers", name)
		}
	}
	return nil
}

func casesIn(t *testing.T, folder string) []string {
	paths, err := filepath.Glob(filepath.Join(folder, "*.onnx"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no cases: %v", folder, err)
	}
	return paths
}

func caseName(path string) string { return strings.TrimSuffix(filepath.Base(path), ".onnx") }

// recorded runs a script of testdata, and returns the folder in which it has left its cases.
func recorded(t *testing.T, script string, args ...string) string {
	python, folder := os.Getenv("TINY_PYTHON"), t.TempDir()
	if python == "" || exec.Command(python, "-c", "import onnx, onnxruntime").Run() != nil {
		testenv.Missing(t, "TINY_PYTHON does not name a Python with onnx and onnxruntime")
	}
	if output, err := exec.Command(python, append([]string{"-B", filepath.Join("testdata", script), folder}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return folder
}

func runCases(t *testing.T, folder string) {
	for _, path := range casesIn(t, folder) {
		t.Run(caseName(path), func(t *testing.T) {
			if err := runCase(path); err != nil {
				t.Error(err)
			}
		})
	}
}

// runOnConstants runs a case with constants in place of its inputs, so that it is computed at load, and on the host if it can be.
func runOnConstants(t *testing.T, path string) error {
	s := &source{path: path}
	defer s.close()
	file, err := s.read()
	check(t, err)
	tensors, err := state.Load(strings.TrimSuffix(path, ".onnx") + ".safetensors")
	check(t, err)
	inputs := under(tensors, "0/in/")
	file.Graph.Inputs = slices.DeleteFunc(file.Graph.Inputs, func(port *format.Port) bool {
		x := inputs[port.Name]
		if x == nil || portOf(port, true).Text {
			return false
		}
		value := &format.Attribute{Name: "value", Kind: format.TensorKind, Tensor: format.TensorOf("", x)}
		file.Graph.Nodes = append(file.Graph.Nodes, &format.Node{Op: "Constant", Outputs: []string{port.Name}, Attributes: []*format.Attribute{value}})
		delete(inputs, port.Name)
		return true
	})
	m, err := Load(written(t, file))
	if err != nil {
		return err
	}
	return agrees(m, inputs, under(tensors, "0/out/"))
}

// TestStandard runs the test models of Python's onnx package. Each must be right or refused.
func TestStandard(t *testing.T) {
	right := 0
	for _, path := range casesIn(t, recorded(t, "standard.py")) {
		switch err := runCase(path); {
		case err == nil:
			if right++; runOnConstants(t, path) != nil {
				t.Errorf("%s, on constants: %v", caseName(path), runOnConstants(t, path))
			}
		case strings.Contains(err.Error(), "not supported"):
			t.Logf("%s: %v", caseName(path), err)
		default:
			t.Errorf("%s: %v", caseName(path), err)
		}
	}
	if t.Log(right, "are right"); right < 1615 {
		t.Errorf("only %d are right", right)
	}
}

// TestWindows tries random attributes on the operators that have the most.
func TestWindows(t *testing.T) { runCases(t, recorded(t, "windows.py")) }

func TestExports(t *testing.T) {
	if os.Getenv("TINY_TEST_MODELS") != "all" {
		t.Skip("TINY_TEST_MODELS is not all; exporting takes a minute, and needs onnxscript")
	}
	runCases(t, recorded(t, "exports.py"))
}

func TestPretrained(t *testing.T) {
	if os.Getenv("TINY_TEST_MODELS") == "" {
		testenv.Missing(t, "TINY_TEST_MODELS is not set; the test needs the network")
	}
	names := []string{"Xenova/all-MiniLM-L6-v2/onnx/model.onnx", "rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"}
	folder := recorded(t, "pretrained.py", names...)
	for i, name := range names {
		if err := runNamed(name, filepath.Join(folder, fmt.Sprint(i, ".safetensors"))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPipelines(t *testing.T) { runCases(t, filepath.Join("testdata", "pipelines")) }

// TestKeras runs files that tf2onnx has written.
func TestKeras(t *testing.T) { runCases(t, filepath.Join("testdata", "keras")) }

func TestHandmade(t *testing.T) { runCases(t, filepath.Join("testdata", "handmade")) }

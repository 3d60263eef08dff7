package onnx

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// modelWith returns a model whose nodes are each "OUTPUT [DOMAIN:]OP INPUT...", with _ for an input that is left out.
func modelWith(inputs []string, output string, stored []*format.Tensor, nodes ...string) *format.Model {
	port := func(name string) *format.Port { return &format.Port{Name: name} }
	g := &format.Graph{Inputs: mapped(inputs, port), Outputs: []*format.Port{port(output)}, Initializers: stored}
	for _, text := range nodes {
		words := mapped(strings.Fields(text), func(word string) string { return strings.TrimPrefix(word, "_") })
		n := &format.Node{Outputs: words[:1], Op: words[1], Inputs: words[2:]}
		if domain, op, ok := strings.Cut(n.Op, ":"); ok {
			n.Domain, n.Op = domain, op
		}
		g.Nodes = append(g.Nodes, n)
	}
	return &format.Model{IRVersion: 10, Opsets: []*format.Opset{{Version: 21}}, Graph: g}
}

func written(t testing.TB, m *format.Model) string {
	var file bytes.Buffer
	check(t, format.Write(&file, m))
	path := filepath.Join(t.TempDir(), "model.onnx")
	check(t, os.WriteFile(path, file.Bytes(), 0o666))
	return path
}

func TestAllThatIsMissingIsListed(t *testing.T) {
	file := modelWith([]string{"x"}, "e", []*format.Tensor{{Name: "z", Element: 14}}, "a Foo x", "b acme:Bar a", "c Foo b", "d Relu c", "e Gelu d")
	file.Graph.Nodes[3].Attributes = []*format.Attribute{{Name: "leak", Kind: format.FloatKind}}
	file.Graph.Nodes[4].Attributes = []*format.Attribute{{Name: "approximate", Kind: format.StringKind, String: "cubic"}}
	_, err := Load(written(t, file))
	wantError(t, err, `not supported: Foo; Gelu with approximate "cubic"; Relu with the attribute leak; acme.Bar; the type complex64`)
}

func TestTreesOfOneScoreHaveOneBase(t *testing.T) {
	s := &source{path: filepath.Join("testdata", "pipelines", "sklearn_boosted_two.onnx")}
	defer s.close()
	file, err := s.read()
	check(t, err)
	for _, n := range file.Graph.Nodes {
		for _, a := range n.Attributes {
			if a.Name == "base_values" {
				a.Floats = append(a.Floats, 1)
			}
		}
	}
	_, err = Load(written(t, file))
	wantError(t, err, "one score and two base_values")
}

func TestCausalQueriesAndKeysMustLineUp(t *testing.T) {
	file := modelWith([]string{"q", "k"}, "y", nil, "y com.microsoft:MultiHeadAttention q k k")
	file.Opsets = append(file.Opsets, &format.Opset{Domain: "com.microsoft", Version: 1})
	file.Graph.Nodes[0].Attributes = []*format.Attribute{{Name: "num_heads", Kind: format.IntKind, Int: 1}, {Name: "unidirectional", Kind: format.IntKind, Int: 1}}
	_, err := loaded(Load(written(t, file))).Run(state.Dict{"q": tensor.Ones(1, 2, 4), "k": tensor.Ones(1, 5, 4)})
	wantError(t, err, "2 queries to 5 new keys is not supported")
}

func TestDamagedModels(t *testing.T) {
	x := []string{"x"}
	stored := func(t *format.Tensor) *format.Model {
		t.Name, t.Element = "w", 1
		return modelWith(x, "y", []*format.Tensor{t}, "y Add x w")
	}
	calls := func(depth int, body ...string) *format.Model {
		m := modelWith(x, "y", nil, "y f:F0 x")
		for i := range depth {
			g := modelWith(nil, "", nil, mapped(body, func(node string) string { return fmt.Sprintf(node, (i+1)%depth) })...).Graph
			m.Functions = append(m.Functions, &format.Function{Domain: "f", Name: fmt.Sprint("F", i), Inputs: x, Outputs: []string{"y"}, Nodes: g.Nodes})
		}
		return m
	}
	future := modelWith(x, "y", nil, "y Relu x")
	future.Opsets[0].Version = 99
	for want, file := range map[string]*format.Model{
		`"z" is used, but nothing defines it`: modelWith(x, "y", nil, "y Add x z"),
		`"y" is defined twice`:                modelWith(x, "y", nil, "y Neg x", "y Abs x"),
		"depends on itself":                   modelWith(x, "y", nil, "y Identity z", "z Identity y"),
		"the attribute to is missing":         modelWith(x, "y", nil, "y Cast x"),
		"it has 4 bytes, but float32":         stored(&format.Tensor{Shape: []int64{1 << 20, 1 << 19}, Floats: []float32{1}}),
		"is impossible":                       stored(&format.Tensor{Shape: []int64{1 << 40, 1 << 40}}),
		"nests them more than":                calls(2, "y f:F%d x"),
		"not supported: opset 99":             future,
	} {
		_, err := Load(written(t, file))
		wantError(t, err, want)
	}
	_, err := Load(t.TempDir())
	wantError(t, err, "not a regular file")
	if _, err = Load("./no/such/model.onnx"); !os.IsNotExist(err) {
		t.Error(err)
	}
}

func TestNodesInAnyOrderAndNarrowIntegers(t *testing.T) {
	codes := &format.Tensor{Name: "codes", Element: format.Int4, Shape: []int64{3}, Narrow: []int32{0x8f, 0x07}}
	zero := &format.Tensor{Name: "zero", Element: format.Int4, Narrow: []int32{1}}
	m, err := Load(written(t, modelWith([]string{"x"}, "y", []*format.Tensor{codes, zero, format.TensorOf("step", tensor.New(0.5))},
		"y Add w back", "back DequantizeLinear q step zero", "same Identity zero", "q QuantizeLinear x step same", "w DequantizeLinear codes step")))
	check(t, err)
	check(t, agrees(m, state.Dict{"x": tensor.New([]float32{1, 100, -100})}, state.Dict{"y": tensor.New([]float32{-0.5 + 1, -4 + 3, 3.5 - 4.5})}))
}

func TestExternalDataStaysInTheFolder(t *testing.T) {
	root := t.TempDir()
	data := append([]byte("head"), tensor.New([]float32{1, 2}).AppendBytes(nil)...)
	for _, name := range []string{"secret", "model/sub/data", "blobs/data"} {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o777))
		check(t, os.WriteFile(filepath.Join(root, name), data, 0o666))
	}
	link := func(target, name string) {
		if err := os.Symlink(filepath.FromSlash(target), filepath.Join(root, "model", name)); err != nil {
			t.Skip(err)
		}
	}
	link("../secret", "leak")
	link("../blobs/data", "cached")
	link("../blobs/graph", "cached.onnx")
	for _, c := range []struct{ model, location, offset, want string }{
		{"plain.onnx", "sub/data", "4", ""},
		{"cached.onnx", "cached", "4", ""},
		{"plain.onnx", "cached", "4", "leads outside"},
		{"cached.onnx", "leak", "4", "leads outside"},
		{"plain.onnx", "../secret", "4", "is outside"},
		{"plain.onnx", filepath.Join(root, "secret"), "4", "is outside"},
		{"plain.onnx", "sub", "4", "not a regular file"},
		{"plain.onnx", "sub/data", "5", "needs 8 bytes from byte 5"},
		{"plain.onnx", "sub/data", "-1", "needs 8 bytes from byte -1"},
		{"plain.onnx", "absent", "4", "absent"},
	} {
		w := &format.Tensor{Name: "w", Element: 1, Shape: []int64{2}, External: true, Location: []*format.Entry{{Key: "location", Value: c.location}, {Key: "offset", Value: c.offset}}}
		file, err := os.ReadFile(written(t, modelWith(nil, "y", []*format.Tensor{w}, "y Neg w")))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(root, "model", c.model), file, 0o666))
		m, err := Load(filepath.Join(root, "model", c.model))
		if c.want != "" {
			wantError(t, err, c.want)
			continue
		}
		check(t, err)
		check(t, agrees(m, nil, state.Dict{"y": tensor.New([]float32{-1, -2})}))
	}
}

func FuzzLoad(f *testing.F) {
	for _, name := range []string{"handmade/block", "handmade/loops", "handmade/shape_arithmetic", "handmade/quantised", "pipelines/sklearn_tree", "pipelines/sklearn_words"} {
		file, err := os.ReadFile(filepath.Join("testdata", name+".onnx"))
		check(f, err)
		f.Add(file)
	}
	path := filepath.Join(f.TempDir(), "model.onnx")
	f.Fuzz(func(t *testing.T, file []byte) {
		check(t, os.WriteFile(path, file, 0o666))
		if m, err := Load(path); (m == nil) == (err == nil) {
			t.Fatalf("Load returns %v and %v", m, err)
		}
	})
}

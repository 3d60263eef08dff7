package format

import (
	"bytes"
	"io"
	"reflect"
	"strings"
	"testing"

	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func sample() *Model {
	zero := int64(0)
	port := &Port{Name: "x", Type: &Type{Tensor: &TensorType{Element: 1, Shape: &Shape{Axes: []*Axis{{Size: &zero}, {Name: "n"}, {}}}}}}
	return &Model{IRVersion: 10, Opsets: []*Opset{{Version: 20}}, Graph: &Graph{
		Inputs: []*Port{port},
		Nodes: []*Node{{Op: "Op", Inputs: []string{"x", "", "w"}, Attributes: []*Attribute{
			{Name: "ints", Kind: IntsKind, Ints: []int64{-1, 0, 1 << 40}},
			{Name: "float", Kind: FloatKind, Float: 0.1},
			{Name: "body", Kind: GraphKind, Graph: &Graph{Outputs: []*Port{port}}},
		}}},
		Initializers: []*Tensor{{Name: "listed", Element: 5, Shape: []int64{2}, Narrow: []int32{-2, 3}}},
	}}
}

func written(t testing.TB, m *Model) []byte {
	var file bytes.Buffer
	if err := Write(&file, m); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func parse(file []byte) (*Model, error) { return Read(bytes.NewReader(file), int64(len(file))) }

func TestWhatIsWrittenIsRead(t *testing.T) {
	m, weight := sample(), tensor.Arange(50_000)
	m.Graph.Initializers = append(m.Graph.Initializers, TensorOf("w", weight))
	got, err := parse(written(t, m))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range [][]byte{{0xfe, 0xff, 3, 0}, weight.AppendBytes(nil)} {
		raw, err := got.Graph.Initializers[i].Bytes(nil)
		if err != nil {
			t.Fatal(err)
		}
		if data, _ := io.ReadAll(raw); !bytes.Equal(data, want) {
			t.Errorf("initializer %d has other bytes", i)
		}
	}
	if got.Graph.Initializers = got.Graph.Initializers[:1]; !reflect.DeepEqual(got, sample()) {
		t.Error("the model has changed")
	}
}

func TestPackedNumbersAndUnknownFields(t *testing.T) {
	// graph { initializer { shape: [2, 300], packed; field 12: "ab" } }
	m, err := parse([]byte{0x3a, 11, 0x2a, 9, 0x0a, 3, 2, 0xac, 2, 0x62, 2, 'a', 'b'})
	if err != nil || !reflect.DeepEqual(m.Graph.Initializers[0].Shape, []int64{2, 300}) {
		t.Fatal(m, err)
	}
}

func TestDamagedFiles(t *testing.T) {
	deep := sample()
	for range maxDepth {
		deep.Graph = &Graph{Nodes: []*Node{{Attributes: []*Attribute{{Graph: deep.Graph}}}}}
	}
	for want, file := range map[string][]byte{
		"cut short": written(t, sample())[:30],
		"no graph":  nil,
		"Git LFS":   []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
		"not an":    []byte("<!DOCTYPE html>"),
		"nested":    written(t, deep),
	} {
		if _, err := parse(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Read(nil, MaxBytes+1); err == nil || !strings.Contains(err.Error(), "2 GiB") {
		t.Error(err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(written(f, sample()))
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := parse(file)
		if err != nil {
			return
		}
		first := written(t, m)
		if m, err = parse(first); err != nil || !bytes.Equal(written(t, m), first) {
			t.Fatal("what was read is not written as it reads:", err)
		}
	})
}

package hub

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAnONNXFileNeedsNoConfig(t *testing.T) {
	s := serve(t)
	check(t, os.Remove(filepath.Join(s.folder, first, "config.json")))
	write(t, filepath.Join(s.folder, first, "voice.onnx"), "a graph")
	r, err := Open("acme/net/voice.onnx")
	check(t, err)
	path, err := r.File("voice.onnx")
	check(t, err)
	if text, _ := os.ReadFile(path); string(text) != "a graph" || r.IsGGUF() {
		t.Errorf("the file holds %q, and IsGGUF is %v", text, r.IsGGUF())
	}
}

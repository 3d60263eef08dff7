package main

import (
	"os"
	"strings"
	"testing"
)

// The files in testdata/released are what the first release saved after 3 steps, and the losses are where it
// ended when it resumed them. They must never be written anew.
func TestReleasedCheckpointsResume(t *testing.T) {
	f := newWorkFolder(t, "lm")
	if err := os.CopyFS(f.path, os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	const gpt = "gpt -data text.txt -width 4 -layers 1 -heads 2 -context 4 -batch 4 -dropout 0.1 -steps 6 -sample 0 -resume"
	const lora = "lora -model qwen2.gguf -data text.txt -rank 1 -context 4 -steps 6 -resume"
	f.expect("generate -model qwen2.gguf -prompt a -tokens 3 -lora lora.safetensors", 0, `.+\n`)
	f.expect(gpt, 0, `held-out loss: 1\.406\d\n\n`)
	f.expect(lora, 0, `held-out loss: 6\.968\d\n`)

	// Now they record their flags and their text.
	f.expect(lora+" -model ./qwen2.gguf", 0, `held-out loss: 6\.968\d\n`)
	f.write("other.txt", []byte(strings.Repeat("abç ", 60)+"a"))
	for line, name := range map[string]string{gpt + " -dropout 0 -sample 1": `with -dropout "0.1", not "0"` + "\n", lora + " -data other.txt": "with other -data\n"} {
		if log := f.expect(line, 1, ""); !strings.HasSuffix(log, name) {
			t.Errorf("%s: %s", line, log)
		}
	}
}

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/lm"
)

func TestLanguageScripts(t *testing.T) {
	const gguf, bert = "../../models/lm/testdata/qwen2.gguf", "../../models/bert/testdata/tiny"
	dir := t.TempDir()
	text, checkpoint := filepath.Join(dir, "text.txt"), filepath.Join(dir, "run.safetensors")
	if err := os.WriteFile(text, []byte(strings.Repeat("abç ", 60)), 0o666); err != nil {
		t.Fatal(err)
	}
	model, err := lm.Load(gguf)
	if err != nil {
		t.Fatal(err)
	}
	continuation, err := model.Generate("foxes", lm.Tokens(6))
	if err != nil {
		t.Fatal(err)
	}
	answer, err := model.NewChat("").Say("Hello", lm.Tokens(6))
	if err != nil {
		t.Fatal(err)
	}
	files := " -data " + text + " -checkpoint " + checkpoint
	const gpt = "gpt -width 16 -layers 1 -heads 2 -context 8 -batch 4 -lr 0.02 -sample 11"
	for _, c := range []struct {
		command, output string // the last is a pattern for stdout, or for stderr if the script fails
		fails           bool
	}{
		{command: "generate -model " + gguf + " -prompt foxes -tokens 6 -temperature 0", output: "^" + regexp.QuoteMeta(continuation) + "\n$"},
		{command: "generate -model " + gguf + " -prompt foxes -tokens 6 -temperature 0 -shard cpu:0,cpu:1", output: "^" + regexp.QuoteMeta(continuation) + "\n$"},
		{command: "generate -model " + gguf + " -top-p 2", output: "^TopP: 2 is not from 0 to 1\n", fails: true},
		{command: "generate -model " + bert, output: `"bert" is not supported`, fails: true},
		{command: "chat -model " + gguf + " -tokens 6 -temperature 0", output: "^" + regexp.QuoteMeta(answer) + "\n$"},
		{command: gpt + files + " -steps 80", output: `^held-out loss: 0\.0\d+\nbç abç abç \n$`},
		{command: gpt + files + " -steps 80 -resume -heads 4", output: `heads "2", not "4"`, fails: true},
		{command: "lora -model " + gguf + files + " -context 8 -steps 20 -lr 0.03", output: `^held-out loss before: [5-9]\.\d+\nheld-out loss: 0\.\d+\n$`},
		{command: "generate -model " + gguf + " -lora " + checkpoint + " -prompt abç -tokens 4 -temperature 0", output: "^ abç"},
		{command: "generate -model " + strings.Replace(gguf, "qwen2.", "llama.", 1) + " -lora " + checkpoint, output: `adapts \S+qwen2\.gguf, and this`, fails: true},
	} {
		var stdout, stderr strings.Builder
		cmd := tinyrepl(t, append([]string{"run"}, strings.Fields(c.command)...)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("\nHello\n"), &stdout, &stderr
		err := cmd.Run()
		output := stdout.String()
		if c.fails {
			output = stderr.String()
		}
		if (err != nil) != c.fails || !regexp.MustCompile(c.output).MatchString(output) {
			t.Errorf("%s: %v, with the output %q and %q, want %q", c.command, err, &stdout, &stderr, c.output)
		}
	}
}

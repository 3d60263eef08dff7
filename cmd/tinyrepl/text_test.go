package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestTextScripts(t *testing.T) {
	const model = " -model ../../models/text/testdata/"
	for _, c := range []struct {
		command, output string // the last is a pattern for all that it prints
		fails           bool
	}{
		{command: "embed" + model + "old one two three", output: `^(\[([-.\de]+,){3}[-.\de]+\]\n){3}$`},
		{command: "embed" + model + "old one -model other", output: "usage: embed", fails: true},
		{command: "embed" + model + "modules -prompt-name other", output: `no prompt named "other"`, fails: true},
		{command: "rerank" + model + "reranker -query who", output: `^([-.\de]+\n){2}$`},
		{command: "label" + model + "bert", output: `^((\S+ 0\.\d{4}\s){3}){2}$`},
		{command: "label" + model + "bert -json cat", output: `^\[(\{"label":"\S+?","score":[-.\de]+\},?){3}\]\n$`},
		{command: "label" + model + "xlm-roberta -json", output: `^(\[\{"entity_group":"CAT",.*\]\n){2}$`},
		{command: "label" + model + "roberta -json the<mask>", output: `^\[(\{"score":.*?"sequence":".*?"\},?){5}\]\n$`},
		{command: "label" + model + "bert -classes a,b", output: "entailment", fails: true},
		{command: "answer" + model + "distilbert -question who café", output: "^café\n$"},
		{command: "answer" + model + "distilbert -question who -json café", output: `^\{"score":[-.\de]+,"start":0,"end":4,"answer":"café"\}\n$`},
	} {
		cmd := tinyrepl(t, append([]string{"run"}, strings.Fields(c.command)...)...)
		cmd.Stdin = strings.NewReader("the café cat sat, on the mat.\nwho is in the box on the mat?\n")
		if output, err := cmd.CombinedOutput(); (err != nil) != c.fails || !regexp.MustCompile(c.output).Match(output) {
			t.Errorf("%s: %v, with the output %q, want %q", c.command, err, output, c.output)
		}
	}
}

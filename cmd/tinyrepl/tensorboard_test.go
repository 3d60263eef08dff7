package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/tensorboard"
)

func TestTensorBoardReadsAScriptsLog(t *testing.T) {
	read, f := tensorboard.Reader(t), workFolder{t, t.TempDir()}
	var rows []byte
	for i := range 40 {
		rows = fmt.Appendf(rows, "{\"x\": %d.5, \"sign\": %q}\n", i%2*20-i%7-7, []string{"minus", "plus"}[i%2])
	}
	f.write("rows.jsonl", rows)
	const line, learnt = "table -data rows.jsonl -label sign -batch 8 -tensorboard log", `test accuracy: 100\.00%\n`
	checkpoint := filepath.Join(f.path, "table.safetensors")
	f.expect(line+" -epochs 2", 0, learnt)
	early, err := os.ReadFile(checkpoint)
	if err != nil {
		t.Fatal(err)
	}
	f.expect(line+" -epochs 9 -resume", 0, learnt)
	f.write("table.safetensors", early) // as if that run had been killed before it saved
	progress := f.expect(line+" -epochs 5 -resume", 0, learnt)
	f.expect(line+" -epochs 5 -resume", 0, learnt) // which has nothing to do

	log, steps := read(filepath.Join(f.path, "log")), map[string][]int{}
	for tag, events := range log {
		for _, e := range events {
			steps[tag] = append(steps[tag], e.Step)
		}
	}
	var each []int
	for step := range 25 {
		each = append(each, step+1)
	}
	for tag, want := range map[string][]int{"train/loss": each, "train/learning_rate": each, "test/accuracy": {10, 25}, "weights/learners.2.layers.0.weight": {10, 25}} {
		if !reflect.DeepEqual(steps[tag], want) {
			t.Fatalf("%s has the steps %v, want %v, among %v", tag, steps[tag], want, steps)
		}
	}
	if loss := fmt.Sprintf("%.4g", log["train/loss"][24].Value); !strings.Contains(progress, loss) {
		t.Errorf("the last loss is %s, but the script printed\n%s", loss, progress)
	}
	got := fmt.Sprintf("%.4g %v %v", log["train/learning_rate"][0].Value, log["test/accuracy"][1].Value, log["weights/learners.2.layers.0.weight"][1].Histogram.Num)
	if want := "0.0004 1 320"; got != want {
		t.Errorf("the first learning rate, the accuracy and the number of weights are %s, want %s", got, want)
	}
}

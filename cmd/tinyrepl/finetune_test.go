package main

import (
	"fmt"
	"strings"
	"testing"

	testdevices "github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

func TestFinetuneTextAndLabelScripts(t *testing.T) {
	testdevices.NeedSpeed(t)
	f, rows := newWorkFolder(t, "text"), []byte("review,stars\n,1\n")
	for i := range 20 {
		rows = fmt.Appendf(rows, "%s%s,%d\n", []string{"a a", "the the"}[i%2], strings.Repeat([]string{" a", " the"}[i%2], i/2), 1+i%2*4)
	}
	f.write("reviews.csv", rows)
	const line = "finetune-text -model bert -data reviews.csv -text review -label stars -lr 0.01 -batch 8 -tokens 4 -epochs 15"
	log := f.expect(line, 0, `class .*\n1 +1\.000 +1\.000 +1\.000 +2\n5 .*\ntest macro F1: 1\.000\ntest accuracy: 100\.00%\n`)
	if !strings.Contains(log, "left out 1 of 21 rows") {
		t.Errorf("the row without a text is not told of: %s", log)
	}
	f.expect("label -model finetune-text a the", 0, `1 .*\n5 .*\n`)
	f.expect(line+" -resume -json -out other", 0, `{"accuracy":1,"macro_f1":1,"classes":.*}\n`)
	if log := f.expect(line+" -text body", 1, ""); !strings.Contains(log, `no column "body"`) {
		t.Errorf("another column: %s", log)
	}
}

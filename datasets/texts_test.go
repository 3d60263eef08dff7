package datasets_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
)

func TestReadTexts(t *testing.T) {
	const two = `[["Good, \"very\"\ngood" "12"]] [1 0] ["neg" "pos"]`
	for text, want := range map[string]string{
		"\ufeffid,Text,label\r\n1,\"Good, \"\"very\"\"\ngood\",pos\r\n2, 12 ,neg\r\n":              two,
		`{"text": "Good, \"very\"\ngood", "label": "pos"}` + "\n" + `{"text": 12, "label": "neg"}`: two,
		"label\ttext\n5\ta; b, c\n2\t\n": `[["a; b, c" ""]] [1 0] ["2" "5"]`,
		"review,label\na,b\n":            `there is no column "text"`,
		"text,label\na,b\nc,\n":          "is a missing label",
	} {
		path := filepath.Join(t.TempDir(), "texts")
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		read, err := datasets.ReadTexts(path, []string{"text"}, datasets.Label("label"))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%q %v %q", read.Columns, read.Labels, read.Classes)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

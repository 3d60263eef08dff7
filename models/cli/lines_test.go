package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func allLines(r io.Reader) (all []string, _ error) {
	for batch, err := range batches(r, 2) {
		if err != nil {
			return all, err
		}
		all = append(all, batch...)
	}
	return all, nil
}

func TestLinesAsEditorsSaveThem(t *testing.T) {
	for _, text := range []string{"é\n\nb", "é\n\nb\n\n \n", "\ufeffé\r\n\r\nb\r\n", "é\r\rb\r", "\xff\xfe\xe9\x00\n\x00\n\x00b\x00"} {
		if got, err := allLines(strings.NewReader(text)); !slices.Equal(got, []string{"é", "", "b"}) || err != nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestABadLineIsNamedAfterThoseBeforeIt(t *testing.T) {
	for bad, want := range map[string]string{"caf\xe9": "line 2 of standard input is not UTF-8", strings.Repeat("a", maxLine+1): "line 2 of standard input is longer"} {
		if got, err := allLines(strings.NewReader("good\n" + bad)); !slices.Equal(got, []string{"good"}) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %.20q and %v, want %q", got, err, want)
		}
	}
}

func TestALineIsAnsweredBeforeTheNextIsWritten(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	go func() { _, _ = io.WriteString(w, "first\n") }()
	for batch, err := range batches(r, 32) {
		if !slices.Equal(batch, []string{"first"}) || err != nil {
			t.Errorf("got %q, %v", batch, err)
		}
		break
	}
}

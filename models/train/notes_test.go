package train

import (
	"bytes"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// script is a training program. It has the later flags too, and its data is a row for each character after the folder of -data.
func script(t *testing.T, line string, later ...string) error {
	defer func(flags *flag.FlagSet) { flag.CommandLine = flags }(flag.CommandLine)
	flag.CommandLine = flag.NewFlagSet("script", flag.ContinueOnError)
	data, width, steps := flag.String("data", "here/abcd", ""), flag.Int("width", 1, ""), flag.Int("steps", 1, "")
	_, _, _ = flag.Float64("dropout", 0, ""), flag.String("password", "", ""), flag.Bool("verbose", false, "")
	for _, name := range later {
		flag.Int(name, 7, "")
	}
	r := NewRun("script")
	wantError(t, flag.CommandLine.Parse(strings.Fields(line)), "")
	r.MayChange("verbose")
	_, text, _ := strings.Cut(*data, "/")
	model := nn.NewLinear(1, *width)
	r.Model = model
	samples := datasets.Split{X: tensor.New([]byte(text)).Cast(tensor.Float32).Unsqueeze(1)}
	return r.Fit(optim.NewSGD(nn.Parameters(model), 0.1), samples, 2, *steps, func(x, _ *tensor.Tensor) *tensor.Tensor { return model.Forward(x).Sum() })
}

func TestResumeRefusesAnyChangedFlagByName(t *testing.T) {
	t.Chdir(t.TempDir())
	wantError(t, script(t, "-password hunter2"), "")
	before, _ := os.ReadFile("script.safetensors")
	for change, text := range map[string]string{
		"-dropout .1":          `with -dropout "0", not "0.1"`,
		"-width 2 -dropout .1": "\n  and with " + `-width "1", not "2"`,
		"-password other":      "with another -password",
		"-data here/abce":      "with other -data",
		"-data here/abcde":     "with other -data",
		"-heads 8":             `with -heads "7", not "8"`,
	} {
		wantError(t, script(t, "-resume -password hunter2 "+change, "heads"), text)
	}
	if after, _ := os.ReadFile("script.safetensors"); !bytes.Equal(after, before) || bytes.Contains(after, []byte("hunter2")) {
		t.Errorf("the checkpoint has changed, or holds the password: %q", after)
	}
	wantError(t, script(t, "-resume -password hunter2 -steps 2 -verbose -data moved/abcd -dropout 0.0", "heads"), "")
}

func TestNoteData(t *testing.T) {
	t.Chdir(t.TempDir())
	run := func(resume bool, content string, free ...string) error {
		r, _ := newRun(checkpoint, resume, "")
		r.NoteData(content)
		r.MayChange(free...)
		if err := r.Start(); err != nil {
			return err
		}
		return r.Finish()
	}
	wantError(t, run(false, "one"), "")
	wantError(t, run(true, "one"), "")
	wantError(t, run(true, "two"), "other samples")
	wantError(t, run(true, "two", "data"), "")
}

func TestAPretrainedModelMayMove(t *testing.T) {
	t.Chdir(t.TempDir())
	run := func(resume bool, name string, weight float32) error {
		r, _ := newRun(checkpoint, resume, "")
		r.NoteWeights([]*tensor.Tensor{tensor.Ones(), tensor.New([][]float32{{1, weight}})})
		r.Notes["model"] = name
		if err := r.Start(); err != nil {
			return err
		}
		return r.Finish()
	}
	wantError(t, run(false, "here", 2), "")
	wantError(t, run(true, "other", 3), `model "here", not "other"`)
	wantError(t, run(true, "moved", 2), "")
}

// Checkpoints hold the fingerprint, so it may never change. The checksum is that of Python's
// zlib.crc32(b"[2 2][2]" + bytes([1, 2, 5, 3, 4, 6])).
func TestTheFingerprintIsStable(t *testing.T) {
	got := fingerprint(datasets.Split{X: tensor.New([][]byte{{1, 2}, {3, 4}}), Y: tensor.New([]byte{5, 6})})
	if want := "2, with the checksum 8696584d"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

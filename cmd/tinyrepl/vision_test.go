package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	testdevices "github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

// A workFolder is where a test runs scripts on images and sounds.
type workFolder struct {
	*testing.T
	path string
}

// newWorkFolder returns a folder that holds the tiny models of a package.
func newWorkFolder(t *testing.T, models string) workFolder {
	f := workFolder{t, t.TempDir()}
	if err := os.CopyFS(f.path, os.DirFS(filepath.Join("..", "..", "models", models, "testdata"))); err != nil {
		t.Fatal(err)
	}
	return f
}

func (f workFolder) write(name string, parts ...any) {
	var data []byte
	for _, part := range parts {
		data, _ = binary.Append(data, binary.BigEndian, part)
	}
	path := filepath.Join(f.path, name)
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		err = os.WriteFile(path, data, 0o666)
	}
	if err != nil {
		f.Fatal(err)
	}
}

// expect runs a script, and checks that all its standard output matches a pattern.
func (f workFolder) expect(line string, status int, pattern string) (stderr string) {
	f.Helper()
	var log strings.Builder
	cmd := tinyrepl(f, strings.Fields("run "+line)...)
	cmd.Dir, cmd.Stderr = f.path, &log
	stdout, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile("^"+pattern+"$").Match(stdout) {
		f.Fatalf("%s: %v\nstdout: %s\nstderr: %s", line, err, stdout, &log)
	}
	return log.String()
}

// interrupt presses Ctrl-C in a training script after its first epoch, and returns the step at which it stopped.
func (f workFolder) interrupt(line string) (step string) {
	f.Helper()
	cmd := tinyrepl(f, strings.Fields("run "+line)...)
	cmd.Dir = f.path
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		f.Fatal(err)
	}
	var last string
	for lines, sent := bufio.NewScanner(stderr), false; lines.Scan(); {
		if last = lines.Text(); !sent && strings.HasPrefix(last, "epoch ") {
			sent = cmd.Process.Signal(os.Interrupt) == nil
		}
	}
	stopped := regexp.MustCompile(`^interrupted at (step \d+)`).FindStringSubmatch(last)
	if err := cmd.Wait(); err == nil || stopped == nil {
		f.Fatalf("%s: %v: %s", line, err, last)
	}
	return stopped[1]
}

// train checks that a script learns its data, saves on Ctrl-C and resumes.
func (f workFolder) train(line string) {
	f.Helper()
	const learnt = `test accuracy: 100\.00%\n`
	f.expect(line, 0, learnt)
	if runtime.GOOS == "windows" { // which cannot send a signal
		return
	}
	line += " -checkpoint other.safetensors"
	step := f.interrupt(line + " -epochs 1000000")
	if log := f.expect(line+" -resume", 0, `test accuracy: .*%\n`); !strings.Contains(log, "resuming from "+step+" ") {
		f.Errorf("after stopping at %s:\n%s", step, log)
	}
}

// shade returns the pixels of image i, which is dark or bright as i is even or odd.
func shade(i, pixels int) []byte { return bytes.Repeat([]byte{byte(i%2*200 + i)}, pixels) }

func TestMnistScript(t *testing.T) {
	testdevices.NeedSpeed(t)
	f := workFolder{t, t.TempDir()}
	var images, labels []byte
	for i := range 8 {
		images, labels = append(images, shade(i, 28*28)...), append(labels, byte(i%2))
	}
	for _, split := range []string{"train", "t10k"} {
		f.write(split+"-images-idx3-ubyte", []int32{0x803, 8, 28, 28}, images)
		f.write(split+"-labels-idx1-ubyte", []int32{0x801, 8}, labels)
	}
	f.train("mnist -fashion -data . -epochs 60 -lr 1e-3")
	if log := f.expect("mnist -data . -resume -lr 1e-3", 1, ""); !strings.Contains(log, `"Fashion-MNIST", not "MNIST"`) {
		t.Errorf("resuming on other data: %s", log)
	}
}

func TestCifarScript(t *testing.T) {
	testdevices.NeedSpeed(t)
	f := workFolder{t, t.TempDir()}
	for _, name := range strings.Fields("data_batch_1 data_batch_2 data_batch_3 data_batch_4 data_batch_5 test_batch") {
		f.write(name+".bin", byte(0), shade(0, 3*32*32), byte(1), shade(1, 3*32*32))
	}
	f.write("batches.meta.txt", []byte("a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n"))
	f.train("cifar -data . -width 2 -epochs 60")
}

func TestFinetuneAndClassifyScripts(t *testing.T) {
	testdevices.NeedSpeed(t)
	f := newWorkFolder(t, "vision")
	for i := range 10 {
		var file bytes.Buffer
		if err := png.Encode(&file, &image.Gray{Pix: shade(i, 20*(9+i)), Stride: 20, Rect: image.Rect(0, 0, 20, 9+i)}); err != nil {
			t.Fatal(err)
		}
		f.write(fmt.Sprintf("photos/%s/%d.png", []string{"night", "day"}[i%2], i), file.Bytes())
	}
	f.train("finetune -model basic -data photos -size 16 -epochs 60 -lr 1e-2")
	f.expect("classify -model finetune.safetensors photos/night/0.png", 0, "1\t[01]\\.\\d{6}\tnight\n0\t.*\tday\n")
	f.expect("classify -model finetune photos/night/0.png", 0, "1\t[01]\\.\\d{6}\tnight\n0\t.*\tday\n")

	// The last release wrote this checkpoint of the same photos, after 30 epochs. It must never be written anew.
	released, err := os.ReadFile("testdata/released/finetune.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	f.write("old.safetensors", released)
	f.expect("classify -model old.safetensors photos/day/1.png", 0, "0\t[01]\\.\\d{6}\tday\n1\t.*\tnight\n")
	f.expect("finetune -model basic -data photos -size 16 -epochs 40 -lr 1e-2 -checkpoint old.safetensors -resume -json", 0, `{"accuracy":1}\n`)
	f.expect("classify -model vit wide.png -top 1", 2, "")
	log := f.expect("classify -model vit wide.png absent.png narrow.png", 1, "(\\d\t0\\.\\d{6}\t[a-f]\n){10}")
	if !strings.Contains(log, "absent.png") {
		t.Errorf("the missing image is not named: %s", log)
	}
}

func TestTranscribeScript(t *testing.T) {
	f := newWorkFolder(t, "whisper")
	beep := slices.Repeat([]int16{9000, 9000, 9000, 9000, -9000, -9000, -9000, -9000}, 500)
	square := slices.Repeat(append(beep, make([]int16, len(beep))...), 6) // three seconds, in stereo; a steady tone would have no words
	f.write("tone.wav", []byte("RIFX\x00\x00\x00\x00WAVEfmt "), int32(16), []int16{1, 2}, []int32{8000, 32000}, []int16{4, 16},
		[]byte("data"), int32(2*len(square)), square)
	f.expect("transcribe -model multilingual tone.wav tone.wav", 0, "([a-z][a-z ]*\n){2}")
	f.expect("transcribe -model multilingual -timestamps -language de tone.wav", 0, "([0-3]\\.\\d\\d\t[0-3]\\.\\d\\d\t[a-z ]*\n)+")
}

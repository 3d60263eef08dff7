package weights

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// filled returns count arrays of the given size, in which every byte is value.
func filled(count, size int, value byte) []Entry {
	a := must(view{dtype: graph.Uint8, shape: []int{size}}.inMemory(bytes.Repeat([]byte{value}, size)))
	entries := make([]Entry, count)
	for i := range entries {
		entries[i] = Entry{fmt.Sprint("w", i), a}
	}
	return entries
}

func listing(folder string) string {
	var names []string
	for _, file := range must(os.ReadDir(folder)) {
		names = append(names, file.Name())
	}
	return strings.Join(names, " ")
}

// saveEveryFormat writes every dtype and odd shape in every format, and returns what each file should hold.
func saveEveryFormat(t *testing.T, folder string) map[string]map[string]digest {
	all := slices.Concat(open(t, sample("dtypes.safetensors")).Entries, open(t, sample("unicode_keys.pt")).Entries)
	numpy := slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return numpyName(e.DType) == "" })
	files := map[string][]Entry{"all.safetensors": all, "all.pt": all, "all.npz": numpy, "none.safetensors": nil, "none.pt": nil, "none.npz": nil}
	for i, e := range numpy {
		files[fmt.Sprint(i, ".npy")] = []Entry{{BareName, e.Array}}
	}
	want := map[string]map[string]digest{}
	for name, entries := range files {
		check(t, Save(filepath.Join(folder, name), entries, nil))
		want[name] = digests(t, entries)
	}
	for _, name := range []string{"model.safetensors", "pytorch_model.bin"} {
		check(t, SaveSharded(filepath.Join(folder, name), all, nil, 100))
		want[name+indexSuffix] = digests(t, all)
	}
	return want
}

func TestRoundTrip(t *testing.T) {
	folder := t.TempDir()
	for name, want := range saveEveryFormat(t, folder) {
		wantTensors(t, filepath.Join(folder, name), want)
	}
	z := must(zip.OpenReader(filepath.Join(folder, "all.pt")))
	defer z.Close()
	for _, m := range z.File {
		if offset := must(m.DataOffset()); offset%64 != 0 {
			t.Errorf("%s starts at byte %d, so it cannot be mapped", m.Name, offset)
		}
	}
}

func TestPythonReadsWhatWeWrite(t *testing.T) {
	python := cmp.Or(os.Getenv("TINY_PYTHON"), "python3")
	const finds = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ['torch', 'numpy', 'safetensors'])))"
	if exec.Command(python, "-c", finds).Run() != nil {
		testenv.Missing(t, "needs torch, numpy and safetensors in python3, or in the Python that TINY_PYTHON names")
	}
	folder := t.TempDir()
	want := saveEveryFormat(t, folder)
	cmd := exec.Command(python, append([]string{filepath.Join("testdata", "read_back.py"), folder}, sortedKeys(want)...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	check(t, err)
	var got map[string]map[string]digest
	check(t, json.Unmarshal(out, &got))
	for name := range want {
		if !reflect.DeepEqual(got[name], want[name]) {
			t.Errorf("in %s Python finds\n%v, want\n%v", name, got[name], want[name])
		}
	}
}

func TestFailedSaveKeepsTheOldFiles(t *testing.T) {
	broken := filled(3, 10, 2)
	broken[2].Array = &Array{DType: graph.Uint8, Shape: []int{10}, Stream: func(io.Writer) error { return errors.New("no luck") }}
	for _, save := range []func(string, []Entry) error{
		func(path string, entries []Entry) error { return Save(path, entries, nil) },
		func(path string, entries []Entry) error { return SaveSharded(path, entries, nil, 10) },
	} {
		folder := t.TempDir()
		path := filepath.Join(folder, "m.safetensors")
		check(t, save(path, filled(3, 10, 1)))
		before := listing(folder)
		wantError(t, save(path, broken), "no luck")
		wantTensors(t, path, digests(t, filled(3, 10, 1)))
		if after := listing(folder); after != before {
			t.Errorf("the folder holds %s, want %s", after, before)
		}
	}
}

func TestSaveRefusals(t *testing.T) {
	folder := t.TempDir()
	one, notes := filled(1, 1, 0), map[string]string{"w0": "x"}
	half := []Entry{{"h", &Array{DType: graph.BFloat16, Stream: one[0].Stream}}}
	for want, err := range map[string]error{
		"holds one tensor, not 2":  Save(filepath.Join(folder, "a.npy"), filled(2, 1, 0), nil),
		"which NumPy lacks":        Save(filepath.Join(folder, "a.npz"), half, nil),
		"no place for metadata":    Save(filepath.Join(folder, "a.npz"), one, notes),
		"both a tensor and":        Save(filepath.Join(folder, "a.pt"), one, notes),
		".gguf files cannot be":    Save(filepath.Join(folder, "a.gguf"), one, nil),
		"reserves the name":        Save(filepath.Join(folder, "a"), []Entry{{metadataKey, one[0].Array}}, nil),
		`"\xff" is not UTF-8`:      Save(filepath.Join(folder, "a"), []Entry{{"\xff", one[0].Array}}, nil),
		"it is a folder":           Save(folder, one, nil),
		"it is a folder; name a f": SaveSharded(folder, one, nil, 1),
	} {
		wantError(t, err, want)
	}
	if left := listing(folder); left != "" {
		t.Errorf("the folder holds %s", left)
	}
}

func TestShardedSavesReplaceOneAnother(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "m.safetensors")
	check(t, Save(path, filled(1, 10, 0), nil))
	for i, want := range []string{
		"m-00001-of-00002.safetensors m-00002-of-00002.safetensors m.safetensors.index.json",
		"m.alt-00001-of-00002.safetensors m.alt-00002-of-00002.safetensors m.safetensors.index.json",
		"m-00001-of-00002.safetensors m-00002-of-00002.safetensors m.safetensors.index.json",
	} {
		entries := filled(3, 10, byte(i+1))
		check(t, SaveSharded(path, entries, map[string]string{"round": fmt.Sprint(i)}, 25))
		if got := listing(folder); got != want {
			t.Errorf("after save %d the folder holds %s, want %s", i, got, want)
		}
		wantTensors(t, path, digests(t, entries))
		if round := open(t, folder).Metadata["round"]; round != fmt.Sprint(i) {
			t.Errorf("after save %d the metadata says %v", i, round)
		}
	}
}

func TestShardedSaveSparesOtherCheckpoints(t *testing.T) {
	folder := t.TempDir()
	in := func(name string) string { return filepath.Join(folder, name) }
	check(t, SaveSharded(in("m"), filled(2, 10, 0), nil, 10))
	put(t, in("best"+indexSuffix), must(os.ReadFile(in("m"+indexSuffix))))
	last := map[string]byte{"best": 0}
	for i, name := range slices.Repeat([]string{"m.safetensors", "m.alt.safetensors", "m"}, 2) {
		last[name] = byte(i + 1)
		check(t, SaveSharded(in(name), filled(2, 10, last[name]), nil, 10))
		for name, value := range last {
			wantTensors(t, in(name), digests(t, filled(2, 10, value)))
		}
	}
	if files := strings.Fields(listing(folder)); len(files) != 3*len(last) {
		t.Errorf("the folder holds %s, want an index and two shards for each of %v", files, last)
	}
}

func TestShardedSavesAtOnceDoNotMix(t *testing.T) {
	for range 5 {
		folder := t.TempDir()
		path := filepath.Join(folder, "m.safetensors")
		var all sync.WaitGroup
		for i := range 3 {
			all.Go(func() {
				if err := SaveSharded(path, filled(4, 10, byte(i)), map[string]string{"by": strconv.Itoa(i)}, 10); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		by := must(strconv.Atoi(open(t, path).Metadata["by"].(string)))
		if wantTensors(t, path, digests(t, filled(4, 10, byte(by)))); len(strings.Fields(listing(folder))) != 5 {
			t.Errorf("the folder holds %s", listing(folder))
		}
	}
}

func TestConvertDoesNotDropTheMetadataOfAFolderInPlace(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "m.pt")
	check(t, Save(path, filled(1, 1, 1), map[string]string{"epoch": "3"}))
	wantError(t, Convert(io.Discard, folder, path), "in place")
}

// TestKilledSave starts itself as a child that saves over and over, each time with other bytes, and kills it.
func TestKilledSave(t *testing.T) {
	const count, size = 4, 64 << 10
	if path := os.Getenv("SAVE_FOREVER"); path != "" {
		for round := 0; ; round++ {
			entries, notes := filled(count, size, byte(round)), map[string]string{"round": strconv.Itoa(round)}
			if round%3 == 0 && strings.Contains(path, "mixed") || strings.Contains(path, "single") {
				check(t, Save(path, entries, notes))
			} else {
				check(t, SaveSharded(path, entries, notes, size))
			}
			fmt.Println("saved")
		}
	}
	for _, name := range slices.Repeat([]string{"single", "sharded", "mixed"}, 12) {
		path := filepath.Join(t.TempDir(), name+".safetensors")
		child := exec.Command(os.Args[0], "-test.run=^TestKilledSave$")
		child.Env = append(os.Environ(), "SAVE_FOREVER="+path)
		out := bufio.NewReader(must(child.StdoutPipe()))
		check(t, child.Start())
		line, _ := out.ReadString('\n')
		time.Sleep(rand.N(30 * time.Millisecond))
		check(t, child.Process.Kill())
		if rest, _ := io.ReadAll(out); child.Wait() == nil || strings.ReplaceAll(line+string(rest), "saved\n", "") != "" {
			t.Fatalf("the child said %s%s", line, rest)
		}
		round := must(strconv.Atoi(open(t, path).Metadata["round"].(string)))
		wantTensors(t, path, digests(t, filled(count, size, byte(round))))
	}
}

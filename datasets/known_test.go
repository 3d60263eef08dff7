package datasets

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// serve empties the cache, and returns the address of a server of the folder.
func serve(t *testing.T, folder string) (url string, stop func()) {
	t.Setenv("TINY_CACHE", t.TempDir())
	server := httptest.NewServer(http.FileServer(http.Dir(folder)))
	t.Cleanup(server.Close)
	return server.URL, server.Close
}

func tarOf(folder string, files map[string][]byte) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for name, data := range files {
		must(0, w.WriteHeader(&tar.Header{Name: folder + "/" + name, Size: int64(len(data))}))
		must(w.Write(data))
	}
	must(0, w.Close())
	return gzipOf(b.Bytes())
}

func TestFetch(t *testing.T) {
	url, stop := serve(t, folderOf(t, map[string][]byte{
		"a b.txt": []byte("text"), "b.txt.gz": gzipOf([]byte("text")), "c.tar.gz": tarOf("in", map[string][]byte{"d": []byte("text")}),
	}))
	sum := SHA256(fmt.Sprintf("%X", sha256.Sum256([]byte("text"))))
	wantError(t, errorOf(Fetch(url+"/b.txt.gz", sum)), "checksum")
	wantError(t, errorOf(Fetch(url+"/a%20b.txt", Unpack())), "not a gzip")
	wantError(t, errorOf(Fetch("data.csv")), "not an http")
	for range 2 {
		for name, path := range map[string]string{
			"a b.txt": must(Fetch(url+"/a%20b.txt", sum)),
			"gone":    must(Fetch(url+"/gone", Mirrors(url+"/a%20b.txt"))),
			"b.txt":   must(Fetch(url+"/b.txt.gz", Unpack())),
			"d":       filepath.Join(must(Fetch(url+"/c.tar.gz", Unpack())), "in", "d"),
		} {
			equal(t, name, []any{filepath.Base(path), string(must(os.ReadFile(path))), strings.HasPrefix(path, os.Getenv("TINY_CACHE"))}, []any{name, "text", true})
		}
		stop() // the second round comes from the cache
	}
	for address, want := range map[string]string{"": "file", "/a/..": "file", "/..%2f..%5cx?y=1": "_x", "/a:b/": "a_b"} {
		equal(t, address, must(fileName(url+address)), want)
	}
}

func TestFashionSample(t *testing.T) {
	data := FashionSample()
	equal(t, "train", data.Train, "{X: uint8 (5000, 1, 28, 28), Y: int64 (5000,)}")
	equal(t, "test", data.Test, "{X: uint8 (1000, 1, 28, 28), Y: int64 (1000,)}")
	equal(t, "labels", data.Train.Y.Ints()[:8], "[9 0 0 3 0 2 7 2]")
	equal(t, "class", data.Classes[9], "Ankle boot")
}

func TestFashionMNIST(t *testing.T) {
	const folder = "/usr/share/datasets/fashion-mnist"
	if !exists(folder) {
		testenv.Missing(t, "Debian's dataset-fashion-mnist is not installed")
	}
	url, _ := serve(t, folder)
	full, small := must(FashionMNIST(Mirrors(url))), FashionSample()
	equal(t, "sizes", []int{full.Train.Len(), full.Test.Len()}, "[60000 10000]")
	for _, pair := range [][2]Split{{full.Train, small.Train}, {full.Test, small.Test}} {
		start := pair[0].Slice(0, pair[1].Len())
		if !slices.Equal(start.X.Float32s(), pair[1].X.Float32s()) || !slices.Equal(start.Y.Ints(), pair[1].Y.Ints()) {
			t.Error("the sample is not the start of the full set")
		}
	}
	wantError(t, errorOf(MNIST(Mirrors(url))), "checksum", filepath.Join("datasets", "mnist", "train-images-idx3-ubyte.gz"), "t10k-labels")
}

func idx(shape []int, data ...byte) []byte {
	file := []byte{0, 0, 8, byte(len(shape))}
	for _, size := range shape {
		file = binary.BigEndian.AppendUint32(file, uint32(size))
	}
	return append(file, data...)
}

func TestIDXFolder(t *testing.T) {
	images := idx([]int{2, 1, 2}, 1, 2, 3, 4)
	good := map[string][]byte{
		"train-images-idx3-ubyte.gz": gzipOf(images), "train-labels-idx1-ubyte": idx([]int{2}, 7, 9),
		"t10k-images.idx3-ubyte": images, "t10k-labels-idx1-ubyte.gz": idx([]int{2}, 0, 1), // as a browser unpacks it
	}
	nested := map[string][]byte{}
	for name, data := range good {
		nested["MNIST/raw/"+name] = data
	}
	for _, files := range []map[string][]byte{good, nested} {
		data := must(MNIST(Dir(folderOf(t, files))))
		equal(t, "set", []any{data.Train.X.Shape(), data.Test.X.Ints(), data.Train.Y.Ints()}, "[[2 1 1 2] [1 2 3 4] [7 9]]")
	}
	for word, labels := range map[string][]byte{
		"2 images but 1 labels": idx([]int{1}, 7),
		"the label 10":          idx([]int{2}, 7, 10),
		"cut short: shape":      idx([]int{1 << 30}, 7),
		"more bytes":            idx([]int{2}, 7, 7, 7),
		"not an IDX":            images,
		"too short":             nil,
		"damaged":               gzipOf(idx([]int{2}, 7, 7))[:30],
	} {
		bad := maps.Clone(good)
		bad["train-labels-idx1-ubyte"] = labels
		wantError(t, errorOf(MNIST(Dir(folderOf(t, bad)))), word, "train")
	}
	wantError(t, errorOf(MNIST(Dir(t.TempDir()))), "train-images-idx3-ubyte.gz")
	wantError(t, errorOf(MNIST(Dir(fileOf(t, "")))), "is a file")
}

func FuzzIDX(f *testing.F) {
	f.Add(idx([]int{2, 1, 2}, 1, 2, 3, 4))
	f.Add(idx([]int{1 << 10, 1 << 10, 1 << 10}))
	f.Fuzz(func(t *testing.T, file []byte) {
		wantModestMemory(t, 1<<20+10*len(file), func() {
			if shape, data, err := readIDX(bytes.NewReader(file), 3); err == nil && graph.Count(shape) != len(data) {
				t.Errorf("shape %v with %d bytes", shape, len(data))
			}
		})
	})
}

// cifarFiles has one image in each file, whose planes are filled with the file's number plus 0, 10 and 20.
func cifarFiles(c cifar) map[string][]byte {
	files := map[string][]byte{c.names: []byte("a\r\nb\nc\nd\ne\nf\n\n")}
	for i, name := range slices.Concat(c.train, c.test) {
		files[name] = append(bytes.Repeat([]byte{99}, c.labelBytes-1), byte(i))
		for plane := range 3 {
			files[name] = append(files[name], bytes.Repeat([]byte{byte(i + 10*plane)}, 1024)...)
		}
	}
	return files
}

func TestCIFAR(t *testing.T) {
	for _, c := range []cifar{cifar10, cifar100} {
		files := cifarFiles(c)
		packed := tarOf(c.folder, files)
		folder := folderOf(t, map[string][]byte{c.archive: packed})
		url, _ := serve(t, folder)
		wantError(t, errorOf(c.load([]Option{Mirrors(url)})), "checksum")
		c.checksum = fmt.Sprintf("%x", sha256.Sum256(packed))
		for _, from := range []Option{Mirrors(url), Dir(folder), Dir(folderOf(t, files))} {
			data, n := must(c.load([]Option{from})), len(c.train)
			pixels := data.Test.X.Ints()
			equal(t, c.op, []any{data.Train.X.Shape(), data.Train.Y.Ints(), data.Classes}, []any{[]int{n, 3, 32, 32}, ascending(n), "[a b c d e f]"})
			equal(t, c.op, []int{pixels[1023], pixels[1024], pixels[3071]}, []int{n, n + 10, n + 20})
		}
		files[c.test[0]] = files[c.test[0]][1:]
		wantError(t, errorOf(c.load([]Option{Dir(folderOf(t, files))})), c.test[0], "cut short")
	}
	wantError(t, errorOf(CIFAR10(Dir(t.TempDir()))), "cifar-10-binary.tar.gz")
	wantError(t, errorOf(CIFAR100(Dir(t.TempDir()))), "cifar-100-binary.tar.gz")
}

func FuzzCIFAR(f *testing.F) {
	files := cifarFiles(cifar100)
	f.Add(files["train.bin"], files[cifar100.names])
	f.Fuzz(func(t *testing.T, records, names []byte) {
		data, err := cifar100.parse(map[string][]byte{"train.bin": records, "test.bin": records, cifar100.names: names})
		if err == nil && slices.Max(data.Train.Y.Ints()) >= len(data.Classes) {
			t.Error("a label has no class")
		}
	})
}

func TestText(t *testing.T) {
	text := must(TinyShakespeare(Dir(folderOf(t, map[string][]byte{"input.txt": gzipOf([]byte("\ufeffbé\r\na😀b"))}))))
	equal(t, "alphabet", string(text.Alphabet), "\nabé😀")
	equal(t, "tokens", text.Tokens().Ints(), "[2 3 0 1 4 2]")
	equal(t, "there and back", text.Decode(must(text.Encode("😀a"))), "😀a")
	wantError(t, errorOf(text.Encode("z")), "'z'")
	wantPanic(t, "token 5", func() { text.Decode(tensor.New(5)) })
	wantError(t, errorOf(TextFile(fileOf(t, ""))), "empty")
}

func TestWindows(t *testing.T) {
	s := Windows(tensor.Arange(8), 3, 2)
	equal(t, "X", []any{s.X.Shape(), s.X.Ints()}, "[[3 3] [0 1 2 2 3 4 4 5 6]]")
	equal(t, "Y", labelsOf(s, 2), "[[1 2 3 3 4 5] [5 6 7]]")
	equal(t, "of vectors", Windows(tensor.Arange(6).Reshape(3, 2), 2, 1).Y.Ints(), "[2 3 4 5]")
	wantPanic(t, "too short", func() { Windows(tensor.Arange(3), 3, 1) })
	long := tensor.New(ascending(100_000)).Realize()
	wantModestMemory(t, 10<<20, func() {
		for range Windows(long, 1000, 1).Batches(4, Shuffle()) {
			break
		}
	})
}

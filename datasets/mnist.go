package datasets

import (
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/archive"
	"github.com/tinyrepl/tinyrepl/internal/download"
	"github.com/tinyrepl/tinyrepl/tensor"
)

//go:generate go run ./internal/cutsample -to sample

//go:embed sample/*.zst
var sample embed.FS

var (
	digits   = []string{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}
	garments = []string{"T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"}
)

var mnist = remote{
	folder:  "mnist",
	mirrors: []string{"https://storage.googleapis.com/cvdf-datasets/mnist/", "https://ossci-datasets.s3.amazonaws.com/mnist/"},
	files: []remoteFile{
		{"train-images-idx3-ubyte.gz", download.SHA256("440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609")},
		{"train-labels-idx1-ubyte.gz", download.SHA256("3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c")},
		{"t10k-images-idx3-ubyte.gz", download.SHA256("8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6")},
		{"t10k-labels-idx1-ubyte.gz", download.SHA256("f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6")},
	},
}

var fashionMNIST = remote{
	folder: "fashion-mnist",
	mirrors: []string{
		"https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
		"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
	},
	files: []remoteFile{
		{"train-images-idx3-ubyte.gz", unpackedSHA256("c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888")},
		{"train-labels-idx1-ubyte.gz", unpackedSHA256("bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9")},
		{"t10k-images-idx3-ubyte.gz", unpackedSHA256("5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b")},
		{"t10k-labels-idx1-ubyte.gz", unpackedSHA256("0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34")},
	},
}

// MNIST returns 60,000 training and 10,000 test images of handwritten digits, 1×28×28 each, by
// Yann LeCun, Corinna Cortes and Christopher Burges. It takes the options Dir and Mirrors.
func MNIST(opts ...Option) (*Images, error) { return loadIDX("MNIST", mnist, digits, opts) }

// FashionMNIST returns 60,000 training and 10,000 test images of clothes, 1×28×28 each, by
// Zalando SE (MIT licence). It takes the options Dir and Mirrors.
func FashionMNIST(opts ...Option) (*Images, error) {
	return loadIDX("FashionMNIST", fashionMNIST, garments, opts)
}

// FashionSample returns the first 5,000 training and 1,000 test images of FashionMNIST, which are built in.
func FashionSample() *Images {
	images, err := readIDXSet(sample, "sample", garments)
	if err != nil {
		panic(tensor.Errorf("FashionSample", "%w", err))
	}
	return images
}

func loadIDX(op string, r remote, classes []string, opts []Option) (*Images, error) {
	folder, err := r.locate(op, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", op, err)
	}
	inside := "."
	if exists(filepath.Join(folder, op, "raw")) { // as torchvision keeps them
		inside = op + "/raw"
	}
	images, err := readIDXSet(os.DirFS(folder), inside, classes)
	if err != nil {
		return nil, fmt.Errorf("%s: in %s: %w", op, folder, err)
	}
	return images, nil
}

func readIDXSet(files fs.FS, folder string, classes []string) (*Images, error) {
	train, err := readIDXSplit(files, path.Join(folder, "train"), len(classes))
	if err != nil {
		return nil, err
	}
	test, err := readIDXSplit(files, path.Join(folder, "t10k"), len(classes))
	if err != nil {
		return nil, err
	}
	return &Images{Train: train, Test: test, Classes: append([]string(nil), classes...)}, nil
}

func readIDXSplit(files fs.FS, prefix string, classes int) (Split, error) {
	shape, pixels, err := readIDXFile(files, prefix+"-images-idx3-ubyte", 3)
	if err != nil {
		return Split{}, err
	}
	_, bytes, err := readIDXFile(files, prefix+"-labels-idx1-ubyte", 1)
	if err != nil {
		return Split{}, err
	}
	if len(bytes) != shape[0] {
		return Split{}, fmt.Errorf("the %s files have %d images but %d labels", prefix, shape[0], len(bytes))
	}
	labels := make([]int, len(bytes))
	for i, label := range bytes {
		if labels[i] = int(label); labels[i] >= classes {
			return Split{}, fmt.Errorf("%s image %d has the label %d, but there are %d classes", prefix, i, label, classes)
		}
	}
	return splitOf(inMemory(tensor.Uint8, pixels, shape[0], 1, shape[1], shape[2]), labelSource(labels)), nil
}

// readIDXFile reads a file under any of the names by which it goes around.
func readIDXFile(files fs.FS, name string, rank int) (shape []int, data []byte, err error) {
	for _, spelling := range []string{name + ".gz", name, name + ".zst", strings.Replace(name, "-idx", ".idx", 1)} {
		if info, err := fs.Stat(files, spelling); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
			continue
		}
		err := readUnpacked(files, spelling, func(r io.Reader) (err error) {
			shape, data, err = readIDX(r, rank)
			return err
		})
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", spelling, err)
		}
		return shape, data, nil
	}
	return nil, nil, fmt.Errorf("neither %s.gz nor %[1]s is there: %w", name, fs.ErrNotExist)
}

// readIDX reads an array of bytes: 0, 0, 8, the rank, the sizes as big-endian words, and the elements.
func readIDX(r io.Reader, rank int) (shape []int, data []byte, err error) {
	header := make([]uint32, 1+rank)
	if err := binary.Read(r, binary.BigEndian, header); err != nil {
		return nil, nil, fmt.Errorf("it is too short for an IDX file: %w", err)
	}
	if header[0] != 0x800+uint32(rank) {
		return nil, nil, fmt.Errorf("it is not an IDX file of bytes with %d axes: it starts with %08x", rank, header[0])
	}
	count := 1.0
	for _, size := range header[1:] {
		shape, count = append(shape, int(size)), count*float64(size)
	}
	if count == 0 || count > math.MaxInt32 {
		return nil, nil, fmt.Errorf("its shape %s is empty or over the limit of 2 GiB", tensor.Shape(shape))
	}
	// Memory grows with what is there, not with what the header claims.
	if data, err = io.ReadAll(io.LimitReader(r, int64(count)+1)); err != nil {
		return nil, nil, fmt.Errorf("it is damaged or cut short: %w", err)
	}
	if len(data) < int(count) {
		return nil, nil, fmt.Errorf("it is cut short: shape %s takes %.0f bytes, but there are %d", tensor.Shape(shape), count, len(data))
	}
	if len(data) > int(count) {
		return nil, nil, fmt.Errorf("it has more bytes than its shape %s takes", tensor.Shape(shape))
	}
	return shape, data, nil
}

// readUnpacked shows use the content of a file that may be compressed.
func readUnpacked(files fs.FS, name string, use func(io.Reader) error) error {
	f, err := files.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r, err := archive.Decompress(f, info.Size())
	if err != nil {
		return err
	}
	return use(r)
}

// unpackedSHA256 verifies the content of a file, since some distributors compress it anew.
func unpackedSHA256(sum string) func(path string) error {
	return func(path string) error {
		return readUnpacked(os.DirFS(filepath.Dir(path)), filepath.Base(path), func(r io.Reader) error {
			return download.CheckSHA256(r, sum)
		})
	}
}

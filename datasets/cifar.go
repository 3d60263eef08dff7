package datasets

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/archive"
	"github.com/tinyrepl/tinyrepl/internal/download"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A cifar describes the binary edition of a CIFAR set. A record is label bytes, of which the last
// is the class, and then an image.
type cifar struct {
	op, archive, checksum string
	folder                string // inside the archive
	train, test           []string
	names                 string
	labelBytes            int
}

const cifarImage = 3 * 32 * 32

var cifar10 = cifar{
	op: "CIFAR10", archive: "cifar-10-binary.tar.gz", folder: "cifar-10-batches-bin",
	checksum: "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
	train:    []string{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin", "data_batch_5.bin"},
	test:     []string{"test_batch.bin"}, names: "batches.meta.txt", labelBytes: 1,
}

var cifar100 = cifar{
	op: "CIFAR100", archive: "cifar-100-binary.tar.gz", folder: "cifar-100-binary",
	checksum: "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
	train:    []string{"train.bin"}, test: []string{"test.bin"}, names: "fine_label_names.txt", labelBytes: 2,
}

// CIFAR10 returns 50,000 training and 10,000 test photographs in ten classes, 3×32×32 each, by
// Alex Krizhevsky, Vinod Nair and Geoffrey Hinton. It takes the options Dir and Mirrors.
// A folder must hold the binary edition, packed or not.
func CIFAR10(opts ...Option) (*Images, error) { return cifar10.load(opts) }

// CIFAR100 is like CIFAR10, with a hundred classes.
func CIFAR100(opts ...Option) (*Images, error) { return cifar100.load(opts) }

func (c cifar) load(opts []Option) (*Images, error) {
	folder, err := remote{
		folder:  "cifar",
		mirrors: []string{"https://www.cs.toronto.edu/~kriz/"},
		files:   []remoteFile{{c.archive, download.SHA256(c.checksum)}},
	}.locate(c.op, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.op, err)
	}
	var images *Images
	files, err := c.readFiles(folder)
	if err == nil {
		images, err = c.parse(files)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: in %s: %w", c.op, folder, err)
	}
	return images, nil
}

func (c cifar) fileNames() []string { return slices.Concat(c.train, c.test, []string{c.names}) }

// readFiles returns the set's files by name, from the archive in a folder or from what it unpacks to.
func (c cifar) readFiles(folder string) (files map[string][]byte, err error) {
	files = map[string][]byte{}
	for _, unpacked := range []string{filepath.Join(folder, c.folder), folder} {
		if !exists(filepath.Join(unpacked, c.train[0])) {
			continue
		}
		for _, name := range c.fileNames() {
			if files[name], err = os.ReadFile(filepath.Join(unpacked, name)); err != nil {
				return nil, err
			}
		}
		return files, nil
	}
	packed := filepath.Join(folder, c.archive)
	if !exists(packed) {
		return nil, fmt.Errorf("neither %s nor %s is there (the Python edition will not do): %w", c.archive, c.train[0], os.ErrNotExist)
	}
	return files, archive.Open(packed, func(e archive.Entry) (err error) {
		if name := path.Base(e.Name); slices.Contains(c.fileNames(), name) {
			files[name], err = io.ReadAll(e.Content)
		}
		return err
	})
}

func (c cifar) parse(files map[string][]byte) (images *Images, err error) {
	for _, name := range c.fileNames() {
		if len(files[name]) == 0 {
			return nil, fmt.Errorf("%s is missing or empty", name)
		}
	}
	images = &Images{}
	for line := range strings.Lines(string(files[c.names])) {
		if name := strings.TrimSpace(line); name != "" {
			images.Classes = append(images.Classes, name)
		}
	}
	if images.Train, err = c.split(files, c.train, len(images.Classes)); err != nil {
		return nil, err
	}
	if images.Test, err = c.split(files, c.test, len(images.Classes)); err != nil {
		return nil, err
	}
	return images, nil
}

func (c cifar) split(files map[string][]byte, names []string, classes int) (Split, error) {
	var (
		images [][]byte
		labels []int
		size   = c.labelBytes + cifarImage
	)
	for _, name := range names {
		if len(files[name])%size != 0 {
			return Split{}, fmt.Errorf("%s is cut short: its %d bytes are not whole records of %d", name, len(files[name]), size)
		}
		for record := range slices.Chunk(files[name], size) {
			label := int(record[c.labelBytes-1])
			if label >= classes {
				return Split{}, fmt.Errorf("%s has the label %d, but %s names %d classes", name, label, c.names, classes)
			}
			images, labels = append(images, record[c.labelBytes:]), append(labels, label)
		}
	}
	x := &source{dtype: tensor.Uint8, shape: []int{len(images), 3, 32, 32}, read: func(dst []byte, rows []int) error {
		for i, row := range rows {
			copy(dst[i*cifarImage:], images[row])
		}
		return nil
	}}
	return splitOf(x, labelSource(labels)), nil
}

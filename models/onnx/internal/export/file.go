package export

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

// MaxInline is how many bytes of weights a file holds. It leaves room for the graph below ONNX's limit.
const MaxInline = format.MaxBytes - 64<<20

const (
	minExternal = 1 << 10 // a runtime must see shapes and axes as it reads the graph
	alignment   = 1 << 12 // lets it map the others
)

// Write saves a model. Weights of more than so many bytes in all go to a file beside it, which is named after its checksum:
// so the model that is being replaced stays whole until the new one is.
func Write(path string, m *format.Model, maxInline int64) error {
	path, err := safefile.Follow(path)
	if err != nil {
		return err
	}
	var large []*format.Tensor
	var total int64
	for _, t := range m.Graph.Initializers {
		if total += t.Raw.Size(); t.Raw.Size() >= minExternal {
			large = append(large, t)
		}
	}
	old, data := dataOf(path), ""
	if total > maxInline {
		if data, err = writeData(path, large); err != nil {
			return err
		}
	}
	obsolete := old
	if err = safefile.Replace(path, func(w io.Writer) error { return format.Write(w, m) }); err != nil {
		obsolete = data
	}
	if obsolete != "" && old != data {
		_ = os.Remove(safefile.Folder(path) + obsolete) // it only takes room
	}
	return err
}

// writeData moves the elements of some tensors to a file beside path, and returns its name.
func writeData(path string, tensors []*format.Tensor) (name string, err error) {
	offsets := make([]int64, len(tensors)+1)
	write := func(w io.Writer) error {
		for i, t := range tensors {
			size := t.Raw.Size()
			padding := -size & (alignment - 1)
			offsets[i+1] = offsets[i] + size + padding
			if _, err := io.Copy(w, io.NewSectionReader(t.Raw, 0, size)); err != nil {
				return err
			}
			if _, err := w.Write(make([]byte, padding)); err != nil {
				return err
			}
		}
		return nil
	}
	sum := crc32.NewIEEE()
	if err := write(sum); err != nil {
		return "", err
	}
	name = fmt.Sprintf("%s.%08x.data", filepath.Base(path), sum.Sum32())
	if err := safefile.Replace(safefile.Folder(path)+name, write); err != nil {
		return "", err
	}
	for i, t := range tensors {
		t.Location = []*format.Entry{
			{Key: "location", Value: name}, {Key: "offset", Value: strconv.FormatInt(offsets[i], 10)}, {Key: "length", Value: strconv.FormatInt(t.Raw.Size(), 10)},
		}
		t.External, t.Raw = true, nil
	}
	return name, nil
}

// dataOf returns the name of the file that Write has put beside the model at path, or "".
func dataOf(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	m, err := format.Read(file, info.Size())
	if err != nil {
		return ""
	}
	ours := regexp.MustCompile(`^\.[0-9a-f]{8}\.data$`)
	base := filepath.Base(path)
	for _, t := range m.Graph.Initializers {
		for _, e := range t.Location {
			if e.Key == "location" && len(e.Value) > len(base) && e.Value[:len(base)] == base && ours.MatchString(e.Value[len(base):]) {
				return e.Value
			}
		}
	}
	return ""
}

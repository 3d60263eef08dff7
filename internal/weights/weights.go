// Package weights reads and writes files of named arrays: safetensors, PyTorch's, NumPy's and GGUF.
//
// Opening a file reads only what describes its arrays, and checks that against the file's size.
// The elements are streamed on request, so no step needs memory in proportion to them.
package weights

import (
	"errors"
	"fmt"
	"io"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A File is the contents of a checkpoint.
type File struct {
	Format   string
	Entries  []Entry        // in the file's order
	Metadata map[string]any // the values that are not arrays

	detail  detail
	handles []io.Closer
}

// Close lets go of the files behind f. The collector does so too, after the last of their arrays.
func (f *File) Close() {
	for _, h := range f.handles {
		h.Close()
	}
}

// An Entry is an array under one of its names.
type Entry struct {
	Name string
	*Array
}

// BareName names an array that is alone in its file.
const BareName = "tensor"

// An Array is a description of elements, and a way to get them.
type Array struct {
	DType graph.DType
	Shape []int

	// Stream writes the elements, row-major and little-endian. It is nil if they are of a kind that
	// is not supported. Goroutines may call it at once.
	Stream func(w io.Writer) error

	// Encoding names how the file stores the elements, if not as DType: "Q4_K", "complex64".
	Encoding string

	// Blocks is a quantised array as it is stored: Uint8, with the last axis split into blocks and their bytes.
	Blocks *Array
}

// Bytes is the size of what Stream writes.
func (a *Array) Bytes() int64 { return int64(graph.Count(a.Shape) * a.DType.Size()) }

// Fill puts the elements in dst, which is of their size.
func (a *Array) Fill(dst []byte) error { return a.Stream(&filler{dst}) }

// Supported returns an error that names the entries whose elements cannot be read, if there are any.
func Supported(entries []Entry) error {
	var unsupported []Entry
	for _, e := range entries {
		if e.Stream == nil {
			unsupported = append(unsupported, e)
		}
	}
	if len(unsupported) == 0 {
		return nil
	}
	message := fmt.Sprintf("tensor %q is %s, which is not supported", unsupported[0].Name, unsupported[0].Encoding)
	if len(unsupported) > 1 {
		message += fmt.Sprintf(" (one of %d that cannot be read)", len(unsupported))
	}
	return errors.New(message)
}

// The limits on what a file may claim; the comment of state.Load lists them. The size of a header is scan.MaxHeader.
const (
	maxRank    = 64
	maxDepth   = 200     // of containers in one another
	maxCount   = 1 << 48 // of one array's elements
	maxRatio   = 1100    // of unpacked size to file size: a little more than deflate can reach
	spareBytes = 1 << 28 // that any file may unpack to, beyond that
)

// checkShape refuses a shape whose sizes are negative, or could overflow in later arithmetic.
func checkShape(shape []int) error {
	if len(shape) > maxRank {
		return fmt.Errorf("%d axes are over the limit of %d", len(shape), maxRank)
	}
	count := 1
	for _, size := range shape {
		if size < 0 || size > maxCount/count {
			return fmt.Errorf("the shape %v is impossible", shape)
		}
		count *= max(size, 1)
	}
	return nil
}

func checkNames(entries []Entry) error {
	seen := make(map[string]bool, len(entries))
	for _, e := range entries {
		if seen[e.Name] {
			return fmt.Errorf("two tensors are named %q", e.Name)
		}
		seen[e.Name] = true
	}
	return nil
}

// checkUnpacked refuses more elements than a file of the given size can justify.
func checkUnpacked(entries []Entry, fileSize int64) error {
	limit := spareBytes + maxRatio*fileSize
	left := limit
	for _, e := range entries {
		if left -= e.Bytes(); left < 0 {
			return fmt.Errorf("tensor %q of shape %v takes the unpacked size over the limit of %d bytes for a file of %d", e.Name, e.Shape, limit, fileSize)
		}
	}
	return nil
}

func inTensor(name string, err error) error { return fmt.Errorf("tensor %q: %w", name, err) }

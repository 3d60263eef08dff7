package weights

import (
	"bytes"
	"io"
	"path/filepath"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// zeros is what a sparse file need not store.
var zeros = make([]byte, 1<<20)

// A sparse is a file in memory that leaves out each write of zeros.
type sparse struct {
	size   int64
	pieces map[int64][]byte
}

func (s *sparse) Write(p []byte) (int, error) {
	if len(p) > len(zeros) || !bytes.Equal(p, zeros[:len(p)]) {
		s.pieces[s.size] = bytes.Clone(p)
	}
	s.size += int64(len(p))
	return len(p), nil
}

func (s *sparse) ReadAt(p []byte, offset int64) (int, error) {
	clear(p)
	for at, piece := range s.pieces {
		if at < offset+int64(len(p)) && offset < at+int64(len(piece)) {
			copy(p[max(0, at-offset):], piece[max(0, offset-at):])
		}
	}
	return len(p), nil
}

// marked returns an array of so many MiB of zeros, and then "end".
func marked(mebibytes int) *Array {
	return &Array{DType: graph.Uint8, Shape: []int{mebibytes<<20 + 3}, Stream: func(w io.Writer) error {
		for range mebibytes {
			must(w.Write(zeros))
		}
		_, err := io.WriteString(w, "end")
		return err
	}}
}

type tail struct{ last []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.last = append(t.last[max(0, len(t.last)-3):], p[max(0, len(p)-3):]...)
	return len(p), nil
}

func TestZipEntryOver4GB(t *testing.T) {
	file := &sparse{pieces: map[int64][]byte{}}
	check(t, writeTorch(file, []Entry{{"large", marked(4100)}, {"after", marked(0)}}, nil))
	f, err := inFull.parse(file, file.size)
	check(t, err)
	for i, size := range []int64{4100<<20 + 3, 3} {
		end := &tail{}
		written := &counter{w: end}
		check(t, f.Entries[i].Stream(written))
		if written.n != size || !bytes.HasSuffix(end.last, []byte("end")) {
			t.Errorf("%s has %d bytes that end in %q", f.Entries[i].Name, written.n, end.last)
		}
	}
	for _, m := range must(openArchive(plainBlob(file, 0, file.size))).members {
		if offset := must(m.DataOffset()); offset%64 != 0 {
			t.Errorf("%s starts at byte %d, so it cannot be mapped", m.Name, offset)
		}
	}
}

// BenchmarkConvert shows by its B/op that converting streams.
func BenchmarkConvert(b *testing.B) {
	for _, name := range []string{"in.safetensors", "in.pt"} {
		b.Run(name, func(b *testing.B) {
			folder := b.TempDir()
			check(b, Save(filepath.Join(folder, name), []Entry{{"w", marked(256)}}, nil))
			b.SetBytes(256 << 20)
			b.ReportAllocs()
			for b.Loop() {
				check(b, Convert(io.Discard, filepath.Join(folder, name), filepath.Join(folder, "out.safetensors")))
			}
		})
	}
}

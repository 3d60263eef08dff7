// Package parquet reads the rows of a Parquet file, holding one page of each column at a time.
//
// The library parquet-go supplies the format's metadata, but not the reader: that would add 9 MB to every program,
// and it allocates whatever sizes a damaged file claims, which ends the process.
package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"
)

// Magic is how a Parquet file starts and ends.
const Magic = "PAR1"

const (
	maxFooter    = 256 << 20
	maxPage      = 1 << 30 // bytes, unpacked
	maxRowBytes  = 1 << 30
	maxRowValues = 1 << 25
	maxRows      = 1 << 40
)

// A File is an open Parquet file. It serves one goroutine at a time.
type File struct {
	Columns  []string
	Metadata map[string]string
	Groups   []Group

	source io.ReaderAt
	size   int64
	fields []*node
	codecs codecs
}

// A Group is a row group: rows that can be read without those before them.
type Group struct {
	First, Rows int
	chunks      []format.ColumnChunk
}

// A fault is the panic by which the decoders give up on a file. No other leaves them.
type fault struct{ error }

func fail(format string, args ...any) { panic(fault{fmt.Errorf(format, args...)}) }

// need gives up on a file in which something does not hold that always does.
func need(ok bool, problem string) {
	if !ok {
		fail("the file is damaged: %s", problem)
	}
}

func try(fn func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = r.error
		default:
			panic(r)
		}
	}()
	fn()
	return nil
}

// Open reads the footer of a file. If columns is not nil, the rows hold only those.
func Open(source io.ReaderAt, size int64, columns []string) (*File, error) {
	f := &File{source: source, size: size, Metadata: map[string]string{}}
	return f, try(func() {
		meta := f.footer()
		fields, leaves := parseSchema(meta.Schema)
		for _, field := range fields {
			need(!slices.Contains(f.Columns, field.Name), "two columns have one name")
			if f.Columns = append(f.Columns, field.Name); columns == nil || slices.Contains(columns, field.Name) {
				f.fields = append(f.fields, field)
			}
		}
		for _, pair := range meta.KeyValueMetadata {
			f.Metadata[pair.Key] = pair.Value
		}
		rows := int64(0)
		for _, g := range meta.RowGroups {
			need(len(g.Columns) == leaves && g.NumRows >= 0 && g.NumRows <= min(maxRows, math.MaxInt)-rows, "a row group does not fit the schema")
			f.Groups = append(f.Groups, Group{int(rows), int(g.NumRows), g.Columns})
			rows += g.NumRows
		}
		need(rows == meta.NumRows, "its row groups do not add up to its rows")
	})
}

func (f *File) footer() (meta format.FileMetaData) {
	var tail []byte
	if f.size >= 12 {
		tail = f.read(f.size-8, 8)
	}
	switch {
	case tail != nil && string(tail[4:]) == "PARE":
		fail("it is encrypted")
	case tail == nil || string(tail[4:]) != Magic:
		fail("the file is cut off, or is not Parquet: it does not end in %s", Magic)
	}
	length := int64(binary.LittleEndian.Uint32(tail))
	need(length <= min(f.size-12, maxFooter), "its footer is longer than the file, or than 256 MiB")
	if _, err := decodeThrift(f.read(f.size-8-length, length), &meta); err != nil {
		fail("the file is damaged: its footer cannot be read: %s", err.Error())
	}
	return meta
}

func (f *File) read(offset, length int64) []byte {
	need(offset >= 0 && length >= 0 && length <= f.size-offset, "it points outside itself")
	data := make([]byte, length)
	if n, err := f.source.ReadAt(data, offset); n < len(data) {
		fail("it cannot be read: %s", err.Error()) // not wrapped, since io.EOF is no end of rows here
	}
	return data
}

// Unpacked returns how many values and bytes the file says that the chosen columns hold.
func (f *File) Unpacked() (values, bytes float64) {
	for _, g := range f.Groups {
		for _, field := range f.fields {
			for _, chunk := range g.chunks[field.first:field.end] {
				values, bytes = values+float64(chunk.MetaData.NumValues), bytes+float64(chunk.MetaData.TotalUncompressedSize)
			}
		}
	}
	return values, bytes
}

// Rows reads the rows of a group in turn.
type Rows struct {
	file    *File
	columns []*column // by the number of their leaf; nil for those that are not chosen
	chunks  []format.ColumnChunk
	left    int

	values, bytes int // of the row under way
}

// Rows returns a reader at the first row of a group.
func (f *File) Rows(g Group) *Rows {
	return &Rows{file: f, chunks: g.chunks, columns: make([]*column, len(g.chunks)), left: g.Rows}
}

// Next returns a row, or io.EOF after the last.
func (r *Rows) Next() (map[string]any, error) {
	if r.left == 0 {
		return nil, io.EOF
	}
	r.left, r.values, r.bytes = r.left-1, 0, 0
	row := make(map[string]any, len(r.file.fields))
	for _, field := range r.file.fields {
		err := try(func() {
			row[field.Name] = r.field(field, 0)
			for _, c := range r.columns[field.first:field.end] {
				need(r.left > 0 || !c.more(), "it has more values than rows")
			}
		})
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
	}
	return row, nil
}

var errRowTooLarge = errors.New("a row is over the limit of 2²⁵ values or 1 GiB")

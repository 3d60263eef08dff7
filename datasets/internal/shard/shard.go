// Package shard reads the files of a data set, in JSON Lines or Parquet, a row at a time.
package shard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets/internal/jsonl"
	"github.com/tinyrepl/tinyrepl/datasets/internal/parquet"
	"github.com/tinyrepl/tinyrepl/internal/archive"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// A Shard is an open file. Its errors name it.
type Shard struct {
	Path    string
	Size    int64
	Parquet *parquet.File // nil for JSON

	file    vfs.File
	columns []string
	lines   *jsonl.Scanner

	groups []parquet.Group // that are left, from the one under way
	rows   *parquet.Rows   // of that one, or nil
	done   int             // of its rows
}

// A Place is where a row is.
type Place struct {
	Path   string
	Number int  // from 1
	Line   bool // whether that counts lines, and not rows
}

// Within names the place in its file.
func (p Place) Within() string {
	if p.Line {
		return fmt.Sprint("line ", p.Number)
	}
	return fmt.Sprint("row ", p.Number)
}

func (p Place) String() string { return p.Path + ": " + p.Within() }

// A Row is a record that may have yet to be decoded, on any goroutine.
type Row struct {
	Place
	text    []byte
	columns []string
	fields  map[string]any
}

// Fields returns the values of the chosen columns.
func (r Row) Fields() (map[string]any, error) {
	if r.text == nil {
		return r.fields, nil
	}
	fields, down, err := jsonl.Decode(r.text)
	if r.Number += down; err != nil {
		return nil, fmt.Errorf("%v: %w", r.Place, err)
	}
	if r.columns != nil {
		maps.DeleteFunc(fields, func(key string, _ any) bool { return !slices.Contains(r.columns, key) })
	}
	return fields, nil
}

// Keys returns those that the text of a row has, chosen or not, in order. It is nil for Parquet.
func (r Row) Keys() []string { return jsonl.Keys(r.text) }

// Open tells the format of a file by its content. If columns is not nil, the rows hold only those.
func Open(path string, columns []string) (*Shard, error) {
	file, err := vfs.Open(path)
	if err != nil {
		return nil, err
	}
	s := &Shard{Path: path, file: file, columns: columns}
	if err := s.open(); err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (s *Shard) open() error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	s.Size = info.Size()
	content, err := archive.Decompress(s.file, s.Size)
	if err != nil {
		return errors.New("it cannot be unpacked: " + cause(err).Error())
	}
	head := make([]byte, 32)
	n, err := io.ReadFull(content, head)
	if head = head[:n]; n == 0 && !errors.Is(err, io.EOF) {
		return cause(err)
	}
	switch starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }; {
	case starts("version https://git-lfs"):
		return errors.New("it is a pointer of Git LFS, not the data; fetch that with git lfs pull")
	case starts("ARROW1"), starts("\xff\xff\xff\xff"):
		return errors.New("it is an Arrow file, as save_to_disk writes; write Parquet with to_parquet")
	case starts("PK\x03\x04"):
		return errors.New("it is a zip file; unpack it")
	case starts(parquet.Magic), extension(s.Path) == ".parquet":
		if s.Parquet, err = parquet.Open(s.file, s.Size, s.columns); err != nil {
			return err
		}
		s.groups = slices.Clone(s.Parquet.Groups)
	default:
		s.lines = jsonl.NewScanner(io.MultiReader(bytes.NewReader(head), content))
	}
	return nil
}

func cause(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut off")
	}
	return err
}

// Close closes the file.
func (s *Shard) Close() { s.file.Close() }

// Shuffle puts the row groups of a Parquet file that has just been opened in a random order.
func (s *Shard) Shuffle(r *rand.Rand) {
	r.Shuffle(len(s.groups), func(i, j int) { s.groups[i], s.groups[j] = s.groups[j], s.groups[i] })
}

// Next returns a row, or io.EOF after the last.
func (s *Shard) Next() (row Row, err error) {
	row = Row{Place: Place{Path: s.Path, Line: s.lines != nil}, columns: s.columns}
	if s.lines != nil {
		row.text, row.Number, err = s.lines.Next()
	} else {
		row.fields, row.Number, err = s.nextInGroups()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%v: %w", row.Place, cause(err))
	}
	return row, err
}

func (s *Shard) nextInGroups() (fields map[string]any, number int, err error) {
	if s.skipGroups(0); len(s.groups) == 0 {
		return nil, 0, io.EOF
	}
	if s.rows == nil {
		s.rows = s.Parquet.Rows(s.groups[0])
	}
	s.done++
	fields, err = s.rows.Next()
	return fields, s.groups[0].First + s.done, err
}

// skipGroups passes over the row groups that end within n rows, without reading them, and returns how many rows that was.
func (s *Shard) skipGroups(n int) (skipped int) {
	for len(s.groups) > 0 && s.groups[0].Rows-s.done <= n-skipped {
		skipped += s.groups[0].Rows - s.done
		s.groups, s.rows, s.done = s.groups[1:], nil, 0
	}
	return skipped
}

// Skip passes over n rows, and returns how many there were. If they are fewer, the error is io.EOF.
func (s *Shard) Skip(n int) (skipped int, err error) {
	for skipped = s.skipGroups(n); skipped < n; skipped++ {
		if _, err := s.Next(); err != nil {
			return skipped, err
		}
	}
	return skipped, nil
}

// HoldsRecords reports whether a name stands for shards, and not for a CSV file.
func HoldsRecords(name string) bool {
	info, err := vfs.Stat(name)
	switch {
	case err != nil:
		return isPattern(name)
	case info.IsDir(), slices.Contains(strings.Fields(".parquet .jsonl .ndjson .json .arrow"), extension(name)):
		return true
	case !info.Mode().IsRegular(): // a pipe can be read only once
		return false
	}
	file, err := vfs.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	content, err := archive.Decompress(file, info.Size())
	if err != nil {
		return false
	}
	head, _ := io.ReadAll(io.LimitReader(content, 256))
	return regexp.MustCompile(`^(PAR1\x15|\x{feff}?\s*\[?\s*\{\s*"[^"]*"\s*:)`).Match(head)
}

package datasets

import (
	"errors"
	"fmt"
	"image"
	"io"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets/internal/shard"
	"github.com/tinyrepl/tinyrepl/datasets/internal/value"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Records is the rows of JSON Lines or Parquet files, in memory. It is a [Dataset].
type Records struct {
	Columns []string            // in the order in which they first occur; a row may lack some
	Classes map[string][]string // the names of each ClassLabel column of the Hugging Face hub; a label is an index into them, or -1

	rows   []Record
	places []shard.Place
}

const defaultMaxBytes int64 = 2 << 30

// Select reads only some columns of JSON Lines or Parquet files.
func Select(columns ...string) Option {
	if len(columns) == 0 {
		panic(tensor.Errorf("Select", "name at least one column"))
	}
	columns = slices.Clone(columns)
	return Option{"Select", func(s *settings) { s.selected = append(s.selected, columns...) }}
}

// MaxBytes sets about how much memory the rows of JSON Lines or Parquet files may take; by default 2 GiB.
func MaxBytes(n int64) Option {
	if n <= 0 {
		panic(tensor.Errorf("MaxBytes", "%d is not positive", n))
	}
	return Option{"MaxBytes", func(s *settings) { s.maxBytes = n }}
}

// ReadRecords reads JSON Lines or Parquet into memory. It takes the options Select and MaxBytes. [Record] lists the types of the values.
//
// The name is that of a file, a pattern such as data/train-*.parquet, or a folder, of which it reads the .parquet, the .jsonl or else
// the .json files at any depth. Files are read in order of name. A folder that has files of several splits, such as train and test, is an error.
//
// JSON may be compressed by gzip or zstd, and may be an array of objects in place of lines, or have NaN and Infinity as Python writes them.
// Parquet may be compressed by snappy, zstd, gzip or lz4, but not by brotli. A record may take 256 MiB of JSON, or have 2²⁵ values and 1 GiB in Parquet.
// An error names the file, and the line or the row, counted from 1.
func ReadRecords(name string, opts ...Option) (*Records, error) {
	return readRecords(name, settingsFor("ReadRecords", opts, "Select", "MaxBytes"))
}

func readRecords(name string, s settings) (*Records, error) {
	files, err := listShards(name, s.selected)
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("%s would take over %d MiB of memory; read it with OpenStream, or fewer columns with Select, or raise MaxBytes", name, s.maxBytes>>20)
	if files.leastBytes > float64(s.maxBytes) {
		return nil, tooLarge
	}
	r, used := &Records{Columns: files.columns, Classes: files.classes}, int64(0)
	known := map[string]bool{}
	for _, column := range r.Columns {
		known[column] = true
	}
	chain := shard.NewChain(files.paths, s.selected, nil)
	defer chain.Close()
	for {
		row, err := chain.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		fields, err := row.Fields()
		if err != nil {
			return nil, err
		}
		if used += int64(value.Bytes(fields)); used > s.maxBytes {
			return nil, tooLarge
		}
		r.rows, r.places = append(r.rows, fields), append(r.places, row.Place)
		r.addColumns(row, fields, known)
	}
	if r.rows == nil {
		return nil, fmt.Errorf("%s has no records", name)
	}
	r.Columns, err = choose(name, r.Columns, s.selected)
	return r, err
}

// addColumns adds those that a row is the first to have. Of the first row that is also those that are not selected, for an error to list.
func (r *Records) addColumns(row shard.Row, fields Record, known map[string]bool) {
	news := len(r.rows) == 1
	for key := range fields {
		news = news || !known[key]
	}
	if !news {
		return
	}
	for _, key := range row.Keys() {
		if !known[key] {
			r.Columns, known[key] = append(r.Columns, key), true
		}
	}
}

// choose returns the columns that are selected, which must all be there.
func choose(name string, columns, selected []string) ([]string, error) {
	for _, column := range selected {
		if !slices.Contains(columns, column) {
			return nil, fmt.Errorf("%s has no column %q among %q", name, column, columns[:min(len(columns), 30)])
		}
	}
	return slices.DeleteFunc(columns, func(c string) bool { return selected != nil && !slices.Contains(selected, c) }), nil
}

// Len returns the number of rows.
func (r *Records) Len() int { return len(r.rows) }

// Row returns a copy of row i, which shares its lists and structs. It panics if there is no such row.
func (r *Records) Row(i int) Record {
	if i < 0 || i >= len(r.rows) {
		panic(tensor.Errorf("Row", "%d is not among the %d rows", i, len(r.rows)))
	}
	return maps.Clone(r.rows[i])
}

// Item is [Records.Row], as a [Dataset] has it.
func (r *Records) Item(i int, _ *rand.Rand) (Record, error) { return r.Row(i), nil }

// String gives the number of rows and the columns.
func (r *Records) String() string { return fmt.Sprintf("{%d rows of %q}", len(r.rows), r.Columns) }

// Images returns the pictures in a column, with the whole numbers in another as their labels, or none if label is empty.
// They are decoded as batches need them, like those of [ImageFolder]. It takes the options Size and Gray.
func (r *Records) Images(column, label string, opts ...Option) (Split, error) {
	s := settingsFor("Images", opts, "Size", "Gray")
	files, labels := make([][]byte, len(r.rows)), make([]int, len(r.rows))
	for i, row := range r.rows {
		err := tensor.Try(func() {
			if files[i] = row.Bytes(column); label != "" {
				labels[i] = row.Int(label)
			}
		})
		if err != nil {
			return Split{}, fmt.Errorf("%v: %w", r.places[i], err)
		} else if names := r.Classes[label]; names != nil && (labels[i] < 0 || labels[i] >= len(names)) {
			return Split{}, fmt.Errorf("%v: the label %d is none of the %d classes; if the images have no labels, name no column for those", r.places[i], labels[i], len(names))
		}
	}
	name := func(i int) string { return r.places[i].String() }
	x, err := s.imageSource(len(files), name, func(i int) (*image.RGBA, error) { return s.decodeImage(name(i), files[i]) })
	if err != nil || label == "" {
		return splitOf(x, nil), err
	}
	return splitOf(x, labelSource(labels)), nil
}

// shards is what the files of a data set tell without being read through.
type shards struct {
	paths      []string
	sizes      []int64
	columns    []string // of those in Parquet
	classes    map[string][]string
	rows       int     // or -1, if some are JSON
	leastBytes float64 // that their rows would take in memory
}

// listShards opens each file, so that one that is cut off is found before any work is done.
func listShards(name string, selected []string) (*shards, error) {
	paths, err := shard.List(name)
	if err != nil {
		return nil, err
	}
	files := &shards{paths: paths, classes: map[string][]string{}}
	for _, path := range paths {
		if err := files.add(path, selected); err != nil {
			return nil, err
		}
	}
	if files.rows >= 0 {
		files.columns, err = choose(name, files.columns, selected)
	}
	return files, err
}

func (files *shards) add(path string, selected []string) error {
	s, err := shard.Open(path, selected)
	if err != nil {
		return err
	}
	defer s.Close()
	if files.sizes = append(files.sizes, s.Size); s.Parquet == nil {
		if files.rows = -1; selected == nil {
			files.leastBytes += float64(s.Size) / 2
		}
		return nil
	}
	for _, column := range s.Parquet.Columns {
		if !slices.Contains(files.columns, column) {
			files.columns = append(files.columns, column)
		}
	}
	values, bytes := s.Parquet.Unpacked()
	files.leastBytes += max(values, bytes)
	for _, group := range s.Parquet.Groups {
		if files.leastBytes += float64(group.Rows) * value.RecordBytes; files.rows >= 0 {
			files.rows += group.Rows
		}
	}
	classes, err := s.Classes()
	for column, names := range classes {
		if known := files.classes[column]; known != nil && !slices.Equal(known, names) {
			return fmt.Errorf("%s: the classes of %q are not those of the files before it", path, column)
		}
		files.classes[column] = names
	}
	return err
}

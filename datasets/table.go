package datasets

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets/internal/shard"
	"github.com/tinyrepl/tinyrepl/datasets/internal/table"
	"github.com/tinyrepl/tinyrepl/datasets/internal/textfile"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// ReadTable is [CSV] for a CSV file, and reads the same table from JSON Lines or Parquet, which it finds as [ReadRecords] does.
// For those it takes the options Select and MaxBytes, and not Columns.
//
// A null or a missing key is a missing value. The field of a struct is a column such as size.width. Lists of numbers that are
// all equally long are columns such as embedding[0], for all of which "embedding" stands in Features and Target.
// Other lists, bytes and the index of pandas are left out. A ClassLabel column holds its names, which as the Label keep their numbers.
func ReadTable(name string, opts ...Option) (*Table, error) {
	cells, s, err := readCells(name, tableSettings("ReadTable", opts, "Select", "MaxBytes"))
	if err != nil {
		return nil, err
	}
	t, err := tableFrom(cells, s)
	return t, inFile(name, err)
}

// readCells returns those of a file in any of the formats, and the settings as they apply to them.
func readCells(name string, s settings) (*table.Table, settings, error) {
	switch records := shard.HoldsRecords(name); {
	case !records && s.selected != nil:
		return nil, s, fmt.Errorf("%s is not JSON Lines or Parquet, so Select does not apply; use Features", name)
	case !records:
		text, err := textfile.Read(name)
		if err != nil {
			return nil, s, err
		}
		cells, err := s.parse(text)
		return cells, s, inFile(name, err)
	case s.columns != nil:
		return nil, s, fmt.Errorf("%s names its own columns, so they cannot be given", name)
	}
	r, err := readRecords(name, s)
	if err != nil {
		return nil, s, err
	}
	cells, s, err := r.cells(s, func(row int) string {
		if p := r.places[row]; p.Path != name {
			return p.Within() + " of " + p.Path
		}
		return r.places[row].Within()
	})
	return cells, s, inFile(name, err)
}

func inFile(name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// NewTable is [ReadTable] for rows that are at hand. It does not take Select or Columns.
func NewTable(rows []Record, opts ...Option) (*Table, error) {
	s, keys := tableSettings("NewTable", opts, "MaxBytes"), Record{}
	if s.columns != nil {
		panic(tensor.Errorf("NewTable", "Columns does not apply, since rows name their own"))
	} else if len(rows) == 0 {
		return nil, errors.New("there are no rows of data")
	}
	for _, row := range rows {
		maps.Copy(keys, row)
	}
	r := &Records{Columns: slices.Sorted(maps.Keys(keys)), rows: rows}
	cells, s, err := r.cells(s, func(row int) string { return fmt.Sprint("row ", row+1) })
	if err != nil {
		return nil, err
	}
	return tableFrom(cells, s)
}

// A flattening is records as the columns of a table.
type flattening struct {
	classes  map[string][]string
	place    func(row int) string
	room     int64 // for cells
	names    []string
	cells    [][]string
	parts    map[string][]string // the columns that a list has become
	leftOut  map[string]string   // the reason for each
	fraction bool                // whether any number has a decimal point
}

func (r *Records) cells(s settings, place func(row int) string) (*table.Table, settings, error) {
	f := &flattening{classes: r.Classes, place: place, room: s.maxBytes / 24, parts: map[string][]string{}, leftOut: map[string]string{}}
	if err := f.addFields("", r.Columns, r.rows); err != nil {
		return nil, s, err
	}
	cells := table.New(f.names, f.cells, len(r.rows), f.place)
	cells.Pointed = f.fraction
	for _, column := range slices.Sorted(maps.Keys(f.leftOut)) {
		if column == s.label || slices.Contains(s.features, column) || slices.Contains(s.targets, column) {
			return nil, s, fmt.Errorf("column %q cannot be part of a table: %s", column, f.leftOut[column])
		} else if s.features == nil {
			cells.LeftOut = append(cells.LeftOut, fmt.Sprintf("column %q: %s", column, f.leftOut[column]))
		}
	}
	if f.parts[s.label] != nil {
		return nil, s, &TableError{Problem: fmt.Sprintf("column %q holds lists, and not one class for each row", s.label), Remedy: "predict their numbers", Option: "Target"}
	}
	s.features, s.targets = f.expand(s.features), f.expand(s.targets)
	if c, err := cells.Column(s.label); err == nil && s.label != "" && s.classes == nil {
		s.classes = r.Classes[c.Name]
	}
	return cells, s, nil
}

func (f *flattening) expand(names []string) (columns []string) {
	for _, name := range names {
		if columns = append(columns, f.parts[name]...); f.parts[name] == nil {
			columns = append(columns, name)
		}
	}
	return columns
}

func (f *flattening) addFields(prefix string, keys []string, rows []Record) error {
	for _, key := range keys {
		values := make([]any, len(rows))
		for i, row := range rows {
			values[i] = row[key]
		}
		if err := f.add(prefix+key, values); err != nil {
			return err
		}
	}
	return nil
}

func kindOf(v any) string {
	switch reflect.ValueOf(v).Kind() {
	case reflect.Map:
		return "a struct"
	case reflect.Slice:
		return "a list"
	}
	return "a single value"
}

func (f *flattening) add(name string, values []any) error {
	if f.room -= int64(len(values)); f.room < 0 {
		return fmt.Errorf("its cells take too much memory from column %q on; read fewer columns with Select, or raise MaxBytes", name)
	}
	if strings.HasPrefix(name, "__index_level_") { // which gives the labels away if the rows were once sorted by them
		f.leftOut[name] = "it is the index that pandas adds"
		return nil
	}
	first := max(slices.IndexFunc(values, func(v any) bool { return v != nil }), 0)
	kind := kindOf(values[first])
	if i := slices.IndexFunc(values, func(v any) bool { return v != nil && kindOf(v) != kind }); i >= 0 {
		return fmt.Errorf("%s, column %q: it is %s, but %s in %s", f.place(i), name, kindOf(values[i]), kind, f.place(first))
	}
	switch kind {
	case "a struct":
		rows, keys := make([]Record, len(values)), Record{}
		for i, v := range values {
			rows[i], _ = asRecord(v)
			maps.Copy(keys, rows[i])
		}
		return f.addFields(name+".", slices.Sorted(maps.Keys(keys)), rows)
	case "a list":
		return f.addLists(name, values, first)
	}
	cells := make([]string, len(values))
	for i, v := range values {
		cells[i] = f.cell(v, f.classes[name])
	}
	f.names, f.cells = append(f.names, name), append(f.cells, cells)
	return nil
}

func (f *flattening) addLists(name string, lists []any, first int) error {
	length := reflect.ValueOf(lists[first]).Len()
	if !slices.ContainsFunc(lists, isNumeric) {
		f.leftOut[name] = "it holds bytes, or lists that are not of numbers"
		return nil
	} else if i := slices.IndexFunc(lists, func(v any) bool { return v != nil && reflect.ValueOf(v).Len() != length }); i >= 0 {
		f.leftOut[name] = fmt.Sprintf("it has a list of %d in %s, but of %d in %s", reflect.ValueOf(lists[i]).Len(), f.place(i), length, f.place(first))
		return nil
	}
	before, values := len(f.names), make([]any, len(lists))
	for j := range length {
		for i, list := range lists {
			if list != nil {
				values[i] = reflect.ValueOf(list).Index(j).Interface()
			}
		}
		if err := f.add(fmt.Sprintf("%s[%d]", name, j), values); err != nil {
			return err
		}
	}
	f.parts[name] = slices.Clone(f.names[before:])
	return nil
}

// cell writes a value as a CSV file would have it.
func (f *flattening) cell(v any, classes []string) string {
	number := func(x float64, bits int) string {
		if math.IsNaN(x) {
			return ""
		} else if x == math.Trunc(x) && math.Abs(x) < 1e21 {
			return strconv.FormatFloat(x, 'f', -1, bits)
		}
		f.fraction = true
		return strconv.FormatFloat(x, 'g', -1, bits)
	}
	switch v := v.(type) {
	case nil:
		return ""
	case string:
		return table.Clean(v)
	case float32:
		return number(float64(v), 32)
	case float64:
		return number(v, 64)
	case time.Time:
		return v.Format(time.DateTime)
	case time.Duration:
		return time.Time{}.Add(v).Format(time.TimeOnly)
	case int:
		if classes != nil && v < 0 {
			return ""
		} else if v >= 0 && v < len(classes) {
			return classes[v]
		}
	}
	return fmt.Sprint(v)
}

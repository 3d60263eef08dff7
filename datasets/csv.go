package datasets

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets/internal/shard"
	"github.com/tinyrepl/tinyrepl/datasets/internal/table"
	"github.com/tinyrepl/tinyrepl/datasets/internal/textfile"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Table is the samples of a CSV, JSON Lines or Parquet file. X is Float32, with a column for each of Features.
// Y is Int64 indices into Classes for a Label, Float32 with a column for each Target, or nil.
type Table struct {
	Split
	Features []string // a column's name for its numbers, and one like "island=Dream" for each of its categories
	Classes  []string // as the file writes them
	LeftOut  []string // each row, column and word that is not read, with the reason
}

// A TableError is a problem in a table that an option of [CSV] may solve. Its text is "PROBLEM; REMEDY with the option OPTION",
// of its fields Problem, Remedy and Option, from which a program can word its own.
type TableError = table.Error

// Features names the columns that make X. Without it, they are all but those that make Y and those of
// identifiers, dates, free text or a single word, which the [Table]'s LeftOut lists. Numbers that are
// codes, such as postcodes, are categories, but those of a column that is named here are quantities.
//
// A column of words gives a feature for each, in alphabetical order, which is 1 in the rows with
// that word and 0 in the others. "zip=" takes a column as such categories whatever it holds.
// "island=Dream" names one category, so a [Table]'s Features encode another file in the same way.
//
// For a column that is not named, the first rule that fits decides:
//
//   - It is left out if it is empty or has no name, holds dates or times, or counts over 10 rows from 0, from 1, or from 1,000
//     or more but not from a year.
//   - Codes are categories, or left out if they seldom repeat. They are numbers under a name like id, zip or account_no, with a
//     leading zero, or all of one length of 10 digits or more.
//   - It is a quantity if at least half of its different values are numbers. A count with an open top, such as 0, 1, 2+, is
//     categories.
//   - Words are categories, or left out if there is only one, or over 10 that seldom repeat. With [Missing], one word among
//     empty cells is a category.
//
// Values seldom repeat if over 256 differ, or more than one for every two cells. A name with a word like total, price or age
// makes a quantity of what looks like a count or a code. Under a name that only may be a code's, such as "flight no", codes
// must all have four digits, or all more.
func Features(names ...string) Option {
	names = slices.Clone(names)
	return Option{"Features", func(s *settings) { s.features = append(s.features, names...) }}
}

// Label names the column that holds each row's class. Words are numbered in alphabetical order.
// Whole numbers stay as they are if all are from 0 to 65,535, and are otherwise numbered in order.
// Digits with a leading zero, such as 01, are words.
func Label(name string) Option { return Option{"Label", func(s *settings) { s.label = name }} }

// Target names columns of quantities to predict.
func Target(names ...string) Option {
	names = slices.Clone(names)
	return Option{"Target", func(s *settings) { s.targets = append(s.targets, names...) }}
}

// Classes gives the classes and their order, so that a test set is numbered like its training set.
func Classes(names ...string) Option {
	if len(names) == 0 || len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
		panic(tensor.Errorf("Classes", "the list %q is empty or has a name twice", names))
	}
	names = slices.Clone(names)
	return Option{"Classes", func(s *settings) { s.classes = slices.Clone(names) }}
}

// Columns names all the columns of a file that has no header.
func Columns(names ...string) Option {
	if len(names) == 0 || slices.Contains(names, "") {
		panic(tensor.Errorf("Columns", "the list %q is empty or has an empty name", names))
	}
	names = slices.Clone(names)
	return Option{"Columns", func(s *settings) { s.columns = names }}
}

// Decimal gives the decimal mark, '.' or ',', of a file whose numbers leave it open.
func Decimal(mark rune) Option {
	if mark != '.' && mark != ',' {
		panic(tensor.Errorf("Decimal", "the mark is '.' or ',', not %q", mark))
	}
	return Option{"Decimal", func(s *settings) { s.decimal = mark }}
}

// Missing gives the value for an empty cell, for NA, N/A, NaN, null, ? or a dash among numbers, and for a word that is none
// of the categories that Features names, which LeftOut then lists. All the features of its column get it. Without it, those are errors.
func Missing(value float64) Option {
	return Option{"Missing", func(s *settings) { s.missing = &value }}
}

// Dates makes features of a column of dates or times, which is otherwise left out. Of a column "sold" they are those of these that vary:
// sold:days since 1970, sold:month from 1, sold:day of the month, sold:weekday from 0 for Monday, and sold:hour.
//
// Dates such as 03/04/2025 begin with the day or with the month as others in the column show, and are left out if none does.
// The features' names then end in :dmy or :mdy, so that they read another file in the same way.
func Dates() Option { return Option{"Dates", func(s *settings) { s.dates = true }} }

// CSV reads a table whose cells are separated by commas, semicolons, tabs, bars or spaces, in any encoding
// that TextFile takes. It finds the header by the names of the columns, so it needs one of the
// options Features, Label and Target. It also takes Classes, Columns, Dates, Decimal and Missing.
//
// Names match whatever their letter case, spaces, underscores and hyphens. Empty rows and a title
// above the header are skipped. Whatever could be misread is an error that names its row.
//
// The header must be among the first 100 rows that are not empty. Excel's sep= line, # comments, a repeated header, decimal
// commas, grouped thousands and a currency sign are understood. These are errors:
//
//   - a missing label, or a missing value without [Missing];
//   - a word among numbers, a unit, a % sign, or two currencies in a column;
//   - 1,234 with nothing to tell its decimal mark, or both marks in one file;
//   - a class or a category that is spelled in two ways;
//   - too many or too few cells, samples above the header, or a stray quotation mark that would join rows;
//   - a summary among the last three rows, under a word like Total or Average.
func CSV(path string, opts ...Option) (*Table, error) {
	s := tableSettings("CSV", opts)
	t, err := readCSV(path, s)
	if err != nil && shard.HoldsRecords(path) {
		err = fmt.Errorf("%w; for JSON Lines or Parquet, or a folder or a pattern of those, use ReadTable", err)
	}
	return t, err
}

// tableSettings applies the options of a table, and any more of the given names.
func tableSettings(op string, opts []Option, more ...string) settings {
	s := settingsFor(op, opts, append([]string{"Features", "Label", "Target", "Classes", "Columns", "Dates", "Decimal", "Missing"}, more...)...)
	switch {
	case s.label != "" && s.targets != nil:
		panic(tensor.Errorf(op, "the options Label and Target both make Y; give one"))
	case s.label == "" && s.classes != nil:
		panic(tensor.Errorf(op, "the option Classes needs the option Label"))
	case s.label == "" && s.targets == nil && s.features == nil && s.columns == nil:
		panic(tensor.Errorf(op, "name some columns with the option Features, Label or Target"))
	}
	return s
}

func readCSV(path string, s settings) (*Table, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	t, err := parseCSV(text, s)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func parseCSV(text string, s settings) (*Table, error) {
	cells, err := s.parse(text)
	if err != nil {
		return nil, err
	}
	return tableFrom(cells, s)
}

// parse returns the cells of a CSV file, whose header has the first column that the settings name.
func (s settings) parse(text string) (*table.Table, error) {
	return table.Parse(text, slices.Concat(s.outputs(), s.features, s.columns)[0], s.columns)
}

// outputs returns the names of the columns that make Y.
func (s settings) outputs() []string {
	if s.label != "" {
		return []string{s.label}
	}
	return s.targets
}

// tableFrom chooses the columns of X and Y.
func tableFrom(cells *table.Table, s settings) (_ *Table, err error) {
	outputs := s.outputs()
	cells.Missing, cells.Dates = s.missing, s.dates
	y := make([]*table.Column, len(outputs))
	for i, name := range outputs {
		if y[i], err = cells.Column(name); err != nil {
			return nil, err
		}
	}
	var x []table.Feature
	if s.features == nil {
		x, err = cells.OtherFeatures(y)
	} else {
		x, err = cells.Features(s.features)
	}
	if err != nil {
		return nil, err
	}
	return tableOf(cells, x, y, s)
}

// tableOf makes tensors of the features x and the columns y.
func tableOf(cells *table.Table, x []table.Feature, y []*table.Column, s settings) (t *Table, err error) {
	t = &Table{}
	var numeric []*table.Column // the others may hold dates or lists, which say nothing of the decimal mark
	for _, f := range x {
		if s.label != "" && f.Column == y[0] {
			return nil, fmt.Errorf("column %q is the label, so it cannot be a feature too", f.Name)
		}
		if t.Features = append(t.Features, f.String()); f.Category == "" && f.Part.Unit == "" {
			numeric = append(numeric, f.Column)
		}
	}
	if cells.Decimal = s.decimal; s.decimal == 0 {
		if cells.Decimal, err = cells.DecimalMark(append(numeric, y...)...); err != nil {
			return nil, err
		}
	}
	if cells.Decimal == ',' && cells.Pointed {
		return nil, errors.New("some strings are taken to have a decimal comma, but the numbers beside them have a point; write all as numbers")
	}
	matrix := func(features []table.Feature) (*tensor.Tensor, error) {
		values, err := cells.Values(features)
		if err != nil {
			return nil, err
		}
		return tensor.New(values, len(values)/len(features), len(features)), nil
	}
	if t.X, err = matrix(x); err != nil {
		return nil, err
	}
	switch {
	case s.label != "":
		var labels []int
		labels, t.Classes, err = y[0].Labels(s.classes)
		t.Y = tensor.New(labels, len(labels))
	case s.targets != nil:
		targets := make([]table.Feature, len(y))
		for i, column := range y {
			targets[i].Column = column
		}
		t.Y, err = matrix(targets)
		if fault, ok := errors.AsType[*TableError](err); ok && fault.Option == "Features" {
			fault.Remedy, fault.Option = "write one, with no unit or % sign, or predict the column as classes", "Label"
		}
	}
	if err != nil {
		return nil, err
	}
	t.LeftOut = cells.LeftOut
	return t, nil
}

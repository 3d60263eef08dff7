package table

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Feature is a column of the result: the numbers in a column of the table, or whether a cell there is of one category.
type Feature struct {
	Column   int
	Category string // empty for numbers
}

// Name returns the name by which Features finds f again, in this table or another.
func (t *Table) Name(f Feature) string {
	if f.Category == "" {
		return t.Header[f.Column]
	}
	return t.Header[f.Column] + "=" + f.Category
}

// Features returns the features that names stand for. "island=Dream" is one category, "island=" is
// all of a column's, and "island" is a column's numbers or, if it holds words, its categories.
func (t *Table) Features(names []string) (features []Feature, err error) {
	for _, name := range names {
		name, category, categorical := t.columns.cut(name)
		column, err := t.Column(name)
		if err != nil {
			return nil, err
		}
		more := []Feature{{column, category}}
		switch {
		case !categorical:
			more, err = t.featuresOf(column)
		case category == "":
			more, err = t.categories(column)
		}
		if err != nil {
			return nil, err
		}
		features = append(features, more...)
	}
	return features, nil
}

// OtherFeatures returns the features of the columns apart from the given ones. It leaves out, with
// a note, those from which nothing can be learnt.
func (t *Table) OtherFeatures(taken []int) (features []Feature, err error) {
	columns, err := t.others(taken)
	if err != nil {
		return nil, err
	}
	for _, column := range columns {
		more, err := t.featuresOf(column)
		switch {
		case errors.As(err, new(unfitError)):
			t.Notes = append(t.Notes, "left out "+err.Error())
		case err != nil:
			return nil, err
		case t.numbersRows(column):
			t.Notes = append(t.Notes, fmt.Sprintf("left out column %q: it numbers the rows; to use it, name it in the option Features", t.Header[column]))
		default:
			features = append(features, more...)
		}
	}
	if len(features) == 0 {
		why := cmp.Or(strings.Join(t.Notes, "\n"), "cells must be separated by commas, semicolons, tabs or bars")
		return nil, fmt.Errorf("no column is left for the features: %s", why)
	}
	return features, nil
}

// An unfitError says why a column holds neither numbers nor categories.
type unfitError struct{ error }

const (
	fewValues     = 10  // so many different values, or fewer, are never taken for identifiers
	maxCategories = 256 // of a column that was not asked for as categories
)

var (
	amount  = regexp.MustCompile(`^[-+−(\p{Sc}\pZ]*[.,]?\d[\d.,'’\pZ]*(\D*)$`) // a number, perhaps with a unit or a slip
	orMore  = regexp.MustCompile(`^\d+\+$`)
	ordinal = regexp.MustCompile(`(?i)^\d+(st|nd|rd|th)\b`)
	date    = regexp.MustCompile(`^\d{1,4}[-/.]\d\d?[-/.](\d{4}|\d\d?)(\D|$)|^\d\d?:\d\d`)
)

// A tally counts some of a column's cells.
type tally struct {
	cells  int
	values map[string]bool
}

func (y *tally) add(cell string) {
	if y.cells++; y.values == nil {
		y.values = map[string]bool{}
	}
	y.values[cell] = true
}

// featuresOf tells by a column's cells whether it holds numbers or categories.
func (t *Table) featuresOf(column int) ([]Feature, error) {
	first := slices.IndexFunc(t.rows, func(r row) bool { return !isNumber(r.cells[column]) && !isMissing(r.cells[column]) })
	if first < 0 {
		return []Feature{{Column: column}}, nil
	}
	var dates, amounts, units, words tally
	for _, r := range t.rows {
		switch cell := r.cells[column]; {
		case isMissing(cell):
		case date.MatchString(cell):
			dates.add(cell)
		case isNumber(cell) || amount.MatchString(cell) && !ordinal.MatchString(cell):
			amounts.add(cell)
			if parts := amount.FindStringSubmatch(cell); parts != nil && parts[1] != "" {
				units.add(parts[1])
			}
		default:
			words.add(cell)
		}
	}
	var (
		cells  = dates.cells + amounts.cells + words.cells
		values = len(dates.values) + len(amounts.values) + len(words.values)
		// Codes, such as those of tickets, may be mostly numbers too, but have too many others for slips.
		// Addresses start with numbers, but have too many streets for units.
		codes = len(words.values) > max(fewValues, cells/10) || len(units.values) > fewValues && 2*units.cells > cells
		hint  = fmt.Sprintf("if the column holds categories, name it as %q in the option Features", t.Header[column]+"=")
	)
	unfit := func(format string, args ...any) error {
		return unfitError{fmt.Errorf("column %q: %s; %s", t.Header[column], fmt.Sprintf(format, args...), hint)}
	}
	numeric := 2*amounts.cells >= cells || len(amounts.values) >= len(words.values)
	switch example := t.rows[first].cells[column]; {
	case 2*dates.cells > cells:
		return nil, unfit("it holds dates or times, and %.40q is not a number", example)
	case values <= fewValues && values > 1 && orMore.MatchString(example): // a count whose top is open, as in 0, 1, 2+
	case numeric && !codes:
		return nil, t.errorAt(t.rows[first], column, "is not a number; mend it, leave the column out or, %s", hint)
	case numeric || values > max(fewValues, min(cells/2, maxCategories)):
		return nil, unfit("with %d different values in %d cells, such as %.40q, it looks like names or codes", values, cells, example)
	case values == 1:
		return nil, unfit("it holds only %.40q, which is not a number", example)
	}
	return t.categories(column)
}

// categories returns a feature for each value in a column.
func (t *Table) categories(column int) (features []Feature, err error) {
	words, err := t.words(column, "mend one, or list the categories in the option Features")
	if err != nil {
		return nil, err
	}
	if len(words) == 0 {
		return nil, fmt.Errorf("column %q has no categories: all its values are missing", t.Header[column])
	}
	for _, word := range words {
		f := Feature{column, word}
		if _, category, _ := t.columns.cut(t.Name(f)); category != word {
			return nil, fmt.Errorf("the category %q of column %q could be mistaken for another column; rename one", word, t.Header[column])
		}
		features = append(features, f)
	}
	return features, nil
}

var idName = regexp.MustCompile(`(?i:(^|[^\pL])id|^(rowid|rownames|index|unnamed: 0))$|\p{Ll}I[Dd]$`)

// numbersRows reports whether a column counts the rows, or is named as an identifier and has no whole number twice.
// A model would learn from it only how the file is sorted.
func (t *Table) numbersRows(column int) bool {
	named, seen, start := idName.MatchString(t.Header[column]), map[int]bool{}, 0
	for i, r := range t.rows {
		n, err := strconv.Atoi(r.cells[column])
		if i == 0 && n == 1 {
			start = 1
		}
		if err != nil || seen[n] || !named && n != start+i {
			return false
		}
		seen[n] = true
	}
	return len(seen) > fewValues
}

// Values returns the features of each row in turn.
func (t *Table) Values(features []Feature, style Style) (values []float32, err error) {
	if float64(len(t.rows))*float64(len(features)) > math.MaxInt32 {
		return nil, fmt.Errorf("%d rows of %d features are over the limit of 2³¹ values", len(t.rows), len(features))
	}
	categories := map[int][]string{}
	for _, f := range features {
		if f.Category != "" && !slices.Contains(categories[f.Column], f.Category) {
			categories[f.Column] = append(categories[f.Column], f.Category)
		}
	}
	values, marks, found := make([]float32, len(t.rows)*len(features)), t.decimalMarks(style), map[int][]string{}
	for j, f := range features {
		if f.Category == "" {
			if err := t.numbers(values[j:], len(features), f.Column, marks, style); err != nil {
				return nil, err
			}
			continue
		}
		if found[f.Column] == nil {
			mark, _ := marks(f.Column) // without one, categories match only by their spelling
			if found[f.Column], err = t.categoryOfEach(f.Column, categories[f.Column], mark, style); err != nil {
				return nil, err
			}
		}
		for i, category := range found[f.Column] {
			switch category {
			case f.Category:
				values[i*len(features)+j] = 1
			case "":
				values[i*len(features)+j] = float32(*style.Missing)
			}
		}
	}
	return values, nil
}

// categoryOfEach returns which of the categories each row has in a column. If the style allows, one
// that is missing is empty, and so, with a note, is one that is not among them.
func (t *Table) categoryOfEach(column int, categories []string, mark rune, style Style) ([]string, error) {
	found, find := make([]string, len(t.rows)), finder(categories, mark)
	var unknown error // of the first such row
	count := 0
	for i, r := range t.rows {
		switch n, ok := find(r.cells[column]); {
		case ok:
			found[i] = categories[n]
		case isMissing(r.cells[column]) && style.Missing == nil:
			return nil, t.errorAt(r, column, missingValue)
		case !isMissing(r.cells[column]):
			if count++; unknown == nil {
				unknown = t.errorAt(r, column, "is not one of the categories %.40q", categories[:min(len(categories), 30)])
			}
		}
	}
	if unknown != nil && style.Missing == nil {
		return nil, fmt.Errorf("%w; with the option Missing it counts as missing", unknown)
	}
	if unknown != nil {
		t.Notes = append(t.Notes, fmt.Sprintf("%v, and counts as missing (%d of %d rows have such a value)", unknown, count, len(t.rows)))
	}
	return found, nil
}

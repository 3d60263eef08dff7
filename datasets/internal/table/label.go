package table

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// maxLabel bounds the labels that stand for themselves, since every number below them gets a class.
const maxLabel = 1<<16 - 1

// Labels returns the class of each row, as an index into classes. If the caller gives no classes,
// they are the column's words in alphabetical order, or its numbers.
func (t *Table) Labels(column int, given []string, style Style) (labels []int, classes []string, err error) {
	if given != nil {
		mark, _ := t.decimalMarks(style)(column) // without one, labels match only by their spelling
		labels, err = t.lookUp(column, given, mark)
		return labels, given, err
	}
	var word, number *row
	for i := range t.rows {
		switch r := &t.rows[i]; {
		case isMissing(r.cells[column]):
			return nil, nil, t.errorAt(*r, column, "is a missing label; fill it in or, if it is a class, list it in the option Classes")
		case isNumber(r.cells[column]):
			number = cmp.Or(number, r)
		default:
			word = cmp.Or(word, r)
		}
	}
	switch {
	case word == nil:
		return t.numberedLabels(column, style)
	case number != nil:
		return nil, nil, t.errorAt(*word, column, "is a word, but %.40q in row %d is a number; if both are classes, list them in the option Classes", number.cells[column], number.line)
	}
	if classes, err = t.words(column, "mend one, or list the classes in the option Classes"); err != nil {
		return nil, nil, err
	}
	labels, err = t.lookUp(column, classes, 0)
	return labels, classes, err
}

// classKey is the same for two spellings of a class. Unlike fold it keeps signs, as in B and B-.
func classKey(name string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(name))), " "), ".")
}

// finder returns a function that finds a cell among the classes: by its spelling or, given a decimal mark, by its value.
func finder(classes []string, mark rune) func(cell string) (class int, ok bool) {
	exact, folded := map[string]int{}, map[string][]int{}
	for i, name := range classes {
		exact[name], folded[classKey(name)] = i, append(folded[classKey(name)], i)
	}
	return func(cell string) (int, bool) {
		if class, ok := exact[cell]; ok || cell == "" {
			return class, ok
		}
		similar := folded[classKey(cell)]
		if x, ok := parseNumber(cell, mark); ok && mark != 0 && similar == nil {
			similar = folded[strconv.FormatFloat(x, 'f', -1, 64)]
		}
		if len(similar) != 1 {
			return 0, false
		}
		return similar[0], true
	}
}

// lookUp returns the class of each row.
func (t *Table) lookUp(column int, classes []string, mark rune) ([]int, error) {
	labels, find := make([]int, len(t.rows)), finder(classes, mark)
	for i, r := range t.rows {
		var ok bool
		if labels[i], ok = find(r.cells[column]); !ok {
			return nil, t.errorAt(r, column, "is not one of the classes %.40q", classes[:min(len(classes), 30)])
		}
	}
	return labels, nil
}

// words returns a column's values in alphabetical order, but for missing ones. Two spellings of one are an error that ends with the advice.
func (t *Table) words(column int, advice string) (words []string, err error) {
	first := map[string]row{}
	for _, r := range t.rows {
		if isMissing(r.cells[column]) {
			continue
		}
		key := classKey(r.cells[column])
		if earlier, seen := first[key]; !seen {
			first[key] = r
		} else if earlier.cells[column] != r.cells[column] {
			return nil, t.errorAt(r, column, "is spelled %.40q in row %d; %s", earlier.cells[column], earlier.line, advice)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(first)) {
		words = append(words, first[key].cells[column])
	}
	return words, nil
}

// numberedLabels keeps labels from 0 to maxLabel, so that two files agree even if one lacks a class.
// Others, such as -1 and 1, are replaced by their ranks.
func (t *Table) numberedLabels(column int, style Style) (labels []int, classes []string, err error) {
	mark, err := t.decimalMarks(style)(column)
	if err != nil {
		return nil, nil, err
	}
	for _, r := range t.rows {
		x, ok := parseNumber(r.cells[column], mark)
		if !ok || x != math.Trunc(x) || math.Abs(x) >= 1<<53 {
			return nil, nil, t.errorAt(r, column, "is not the number of a class; to predict a quantity, use the option Target")
		}
		labels = append(labels, int(x))
	}
	numbers := slices.Compact(slices.Sorted(slices.Values(labels)))
	if last := numbers[len(numbers)-1]; numbers[0] >= 0 && last <= maxLabel {
		for n := range last + 1 {
			classes = append(classes, strconv.Itoa(n))
		}
		return labels, classes, nil
	}
	for _, n := range numbers {
		classes = append(classes, strconv.Itoa(n))
	}
	for i, n := range labels {
		labels[i], _ = slices.BinarySearch(numbers, n)
	}
	return labels, classes, nil
}

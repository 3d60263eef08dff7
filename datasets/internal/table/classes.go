package table

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const maxLabel = 1<<16 - 1 // bounds the labels that stand for themselves, since every number below them gets a class

// classes returns the values of a column of labels as they are written. Whole numbers from 0 to maxLabel
// are each at their own index, so that two files agree even if one lacks a class. Others are in order.
func (c *Column) classes() (classes []string, err error) {
	words := count(c.Cells, func(cell string) bool { return !isNumber(cell) && !isMissing(cell) })
	for i, cell := range c.Cells {
		if isMissing(cell) && (words == 0 || cell != "-" && !strings.EqualFold(cell, "NA")) {
			return nil, &Error{c.at(i, "is a missing label"), "fill it in or, if it is a class, list the classes", "Classes"}
		} else if words == 1 && !isNumber(cell) && !isMissing(cell) && slices.ContainsFunc(c.Cells, isNumber) {
			return nil, &Error{c.at(i, "is the only word among numbers"), "mend it, or list the classes", "Classes"}
		}
	}
	if words > 0 || slices.ContainsFunc(c.Cells, isCode) {
		return c.words("Classes")
	}
	written := map[int]string{}
	for i, cell := range c.Cells {
		x, ok := parseNumber(cell, c.table.Decimal)
		if !ok || x != math.Trunc(x) || math.Abs(x) >= 1<<53 {
			return nil, &Error{c.at(i, "is not a whole number, so it is a class only if the classes are listed"), "predict a quantity", "Target"}
		}
		written[int(x)] = cmp.Or(written[int(x)], cell)
	}
	numbers := slices.Sorted(maps.Keys(written))
	for _, n := range numbers {
		for numbers[0] >= 0 && numbers[len(numbers)-1] <= maxLabel && len(classes) < n {
			classes = append(classes, strconv.Itoa(len(classes)))
		}
		classes = append(classes, written[n])
	}
	return classes, nil
}

// Labels returns the class of each row, as an index into the given classes or else the column's own.
func (c *Column) Labels(given []string) (labels []int, classes []string, err error) {
	if classes = given; given == nil {
		classes, err = c.classes()
	}
	labels = c.lookUp(classes)
	if i := slices.Index(labels, -1); i >= 0 && err == nil {
		err = errors.New(c.at(i, "is not one of the classes %s", some(classes)))
	}
	return labels, classes, err
}

// words returns a column's values in alphabetical order. Two spellings of one are an error, which an option may list.
func (c *Column) words(option string) (words []string, err error) {
	first := map[string]int{}
	for i, cell := range c.Cells {
		k := cmp.Or(strings.TrimLeft(digits(cell), "0"), spelling(cell))
		if j, seen := first[k]; cell != "" && !seen {
			first[k], words = i, append(words, cell)
		} else if cell != "" && c.Cells[j] != cell {
			return nil, &Error{c.at(i, "is spelled %.40q in %s", c.Cells[j], c.table.row(j)), "mend one or, if they differ, list all the values", option}
		}
	}
	slices.SortFunc(words, func(a, b string) int { return strings.Compare(spelling(a), spelling(b)) })
	return words, nil
}

// spelling is the same for two ways to type a word. Unlike fold it keeps signs, as in B and B-.
func spelling(word string) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(word))), " "), ".")
}

// lookUp returns the index of each cell among names, or -1. A cell that is not there as it
// is written may match one name by its spelling or its value, as 1.0 matches 01.
func (c *Column) lookUp(names []string) []int {
	key := func(cell string) any {
		if x, ok := parseNumber(cell, c.table.Decimal); ok && math.Abs(x) < 1<<53 {
			return x
		}
		return spelling(cell)
	}
	exact, similar, found := map[string]int{}, map[any][]int{}, make([]int, len(c.Cells))
	for i, name := range names {
		exact[name], similar[key(name)] = i, append(similar[key(name)], i)
	}
	for i, cell := range c.Cells {
		if n, ok := exact[cell]; ok {
			found[i] = n
		} else if like := similar[key(cell)]; len(like) == 1 && cell != "" {
			found[i] = like[0]
		} else {
			found[i] = -1
		}
	}
	return found
}

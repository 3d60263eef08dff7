package table

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A Feature is a column of the result: the numbers in a column of the table, a part of its dates, or whether a cell there is of one category.
type Feature struct {
	*Column
	Category string // empty for numbers
	Part     DatePart
}

// String returns the name by which Features finds f again, in this table or another.
func (f Feature) String() string {
	if f.Part.Unit != "" {
		return f.Name + f.Part.suffix()
	} else if f.Category == "" {
		return f.Name
	}
	return f.Name + "=" + f.Category
}

// Features returns those that names stand for. "island=Dream" is one category, "island=" is all of a column's,
// and "island" is a column's numbers, whatever they look like, or else its categories if the rules find some.
func (t *Table) Features(names []string) (features []Feature, err error) {
	for _, feature := range names {
		feature, part := t.cutDatePart(feature)
		name, category := t.cut(feature)
		c, err := t.Column(name)
		if err != nil {
			return nil, err
		}
		more := []Feature{{c, category, part}}
		switch {
		case category != "" || part.Unit != "":
		case name != feature || c.survey().words():
			more, err = c.categories()
		case t.Dates && !c.survey().numeric && c.survey().dates():
			more, err = c.dateFeatures()
		}
		if features = append(features, more...); err != nil {
			return nil, err
		}
	}
	return features, nil
}

// OtherFeatures returns those of all the columns but some, as the rules have them.
func (t *Table) OtherFeatures(taken []*Column) (features []Feature, err error) {
	for i, c := range t.Columns {
		if slices.Contains(taken, c) {
			continue
		}
		more := []Feature{{Column: c}}
		switch r := c.survey().rule(); {
		case t.Dates && r.dates && c.Name != "" && len(t.find(c.Name)) == 1:
			var unread error
			if more, unread = c.dateFeatures(); unread != nil {
				t.LeftOut = append(t.LeftOut, fmt.Sprintf("column %d, %q: %v", i+1, c.Name, unread))
			}
		case c.Name == "" || r.leftOut != "":
			more, t.LeftOut = nil, append(t.LeftOut, fmt.Sprintf("column %d, %q: %s", i+1, c.Name, cmp.Or(r.leftOut, "it has no name")))
		case len(t.find(c.Name)) > 1:
			_, err = t.Column(c.Name) // which says so
		case !r.quantities:
			more, err = c.categories()
		}
		if features = append(features, more...); err != nil {
			return nil, err
		}
	}
	if features == nil {
		return nil, &Error{strings.Join(slices.Concat([]string{"no column is left for the features"}, t.LeftOut), "; left out "), "name some", "Features"}
	}
	return features, nil
}

func (c *Column) categories() (features []Feature, err error) {
	words, err := c.words("Features")
	if err == nil && words == nil {
		err = fmt.Errorf("column %q has no categories: it is empty", c.Name)
	}
	for _, word := range words {
		features = append(features, Feature{Column: c, Category: word})
		if _, category := c.table.cut(c.Name + "=" + word); category != word {
			return nil, fmt.Errorf("the category %.40q of column %q could be mistaken for another column; rename one", word, c.Name)
		}
	}
	return features, err
}

// Values returns the features of each row in turn.
func (t *Table) Values(features []Feature) (values []float32, err error) {
	rows, width := len(t.lines), len(features)
	if float64(rows)*float64(width) > math.MaxInt32 {
		return nil, fmt.Errorf("%d rows of %d features are over the limit of 2³¹ values", rows, width)
	}
	categories, found := map[*Column][]string{}, map[*Column][]int{}
	for _, f := range features {
		if f.Category != "" {
			categories[f.Column] = append(categories[f.Column], f.Category)
		}
	}
	values = make([]float32, rows*width)
	for j, f := range features {
		if f.Part.Unit != "" {
			err = f.dateNumbers(f.Part, values[j:], width)
		} else if f.Category == "" {
			err = f.numbers(values[j:], width)
		} else if found[f.Column] == nil {
			found[f.Column], err = f.categoryOfEach(categories[f.Column])
		}
		if err != nil {
			return nil, err
		}
		for i, n := range found[f.Column] {
			if f.Category != "" && n < 0 {
				values[i*width+j] = float32(*t.Missing)
			} else if n >= 0 && categories[f.Column][n] == f.Category {
				values[i*width+j] = 1
			}
		}
	}
	return values, nil
}

// categoryOfEach is lookUp for a feature, in which a cell that is none of the categories counts as missing.
func (c *Column) categoryOfEach(categories []string) ([]int, error) {
	found, listed := c.lookUp(categories), false
	for i, n := range found {
		if n < 0 && c.table.Missing == nil && isMissing(c.Cells[i]) {
			return nil, c.missingAt(i)
		} else if n < 0 && c.table.Missing == nil {
			return nil, &Error{c.at(i, "is not one of the categories %s", some(categories)), "mend it, or let it count as missing", "Missing"}
		} else if n < 0 && !listed && !isMissing(c.Cells[i]) {
			const unknown = "the word %.40q in %s, and any other that is not a category of column %q: it counts as missing"
			listed, c.table.LeftOut = true, append(c.table.LeftOut, fmt.Sprintf(unknown, c.Cells[i], c.table.row(i), c.Name))
		}
	}
	return found, nil
}

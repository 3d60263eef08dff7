// Package table reads CSV and TSV as people save them. What can be read in two ways is an error that names the row, the value and the remedy.
package table

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A Table is columns of cells. Cells have no space around them, and their accents are composed.
type Table struct {
	Columns []*Column
	Decimal rune     // '.' or ','
	Missing *float64 // stands for a missing value, which is otherwise an error
	LeftOut []string // the rows, columns and words that are not read, each with its reason

	Dates   bool // whether a column of dates gives features
	Pointed bool // whether some cells are known to be numbers with a decimal point

	named     map[string][]*Column
	lines     []int                // of each row
	place     func(row int) string // names a row of a table from New
	separator rune
}

// A Column has a name, and a cell for each row.
type Column struct {
	Name  string
	Cells []string
	table *Table

	parsed   []*time.Time // the cells as dates, once they are read
	parsedAs string       // in this order
}

// An Error is a problem that an option may solve.
type Error struct{ Problem, Remedy, Option string }

func (e *Error) Error() string {
	return fmt.Sprintf("%s; %s with the option %s", e.Problem, e.Remedy, e.Option)
}

// at names a cell, and says what is wrong with it.
func (c *Column) at(i int, format string, args ...any) string {
	return fmt.Sprintf("%s, column %q: %.40q %s", c.table.row(i), c.Name, c.Cells[i], fmt.Sprintf(format, args...))
}

func (t *Table) row(i int) string {
	if t.place != nil {
		return t.place(i)
	}
	return fmt.Sprint("row ", t.lines[i])
}

// New returns a table of columns that have been read from another format. place names a row in errors.
func New(names []string, cells [][]string, rows int, place func(row int) string) *Table {
	t := tableOf(names)
	t.lines, t.place, t.separator = make([]int, rows), place, ','
	for i, c := range t.Columns {
		c.Cells = cells[i]
	}
	return t
}

// Clean returns text as a cell holds it.
func Clean(text string) string {
	return norm.NFC.String(strings.Trim(strings.TrimSpace(text), "\ufeff\u200b"))
}

func some(names []string) string { return fmt.Sprintf("%.40q", names[:min(len(names), 30)]) }

func tableOf(names []string) *Table {
	t := &Table{named: map[string][]*Column{}}
	for _, name := range names {
		c := &Column{Name: name, table: t}
		t.Columns = append(t.Columns, c)
		for _, key := range []string{"exactly " + name, fold(name)} {
			t.named[key] = append(t.named[key], c)
		}
	}
	return t
}

// find returns the columns with a name: as it is spelled or, failing that, as fold has it.
func (t *Table) find(name string) []*Column {
	if found := t.named["exactly "+name]; found != nil {
		return found
	}
	return t.named[fold(name)]
}

// fold drops what differs between spellings of a name: letter case, spaces, underscores, hyphens and a # before it.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(strings.TrimPrefix(name, "#")))
}

// Column returns the one with a name.
func (t *Table) Column(name string) (*Column, error) {
	found := t.find(name)
	if len(found) > 1 {
		return nil, fmt.Errorf("%d columns are named %q; rename them", len(found), name)
	} else if len(found) == 1 {
		return found[0], nil
	}
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	problem := fmt.Sprintf("there is no column %q among %s", name, some(names))
	if t.place != nil {
		return nil, errors.New(problem)
	}
	return nil, &Error{problem, "if the file has no header, name its columns", "Columns"}
}

// cut splits the name of a feature, such as island=Dream, after the longest name of a column that it starts with.
func (t *Table) cut(feature string) (column, category string) {
	parts := strings.SplitN(feature, "=", 8)
	n := len(parts)
	for n > 1 && t.find(strings.Join(parts[:n], "=")) == nil {
		n--
	}
	return strings.Join(parts[:n], "="), strings.Join(parts[n:], "=")
}

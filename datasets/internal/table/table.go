// Package table reads CSV and TSV as people save them. Where a file can be read in two ways, it
// fails with the row and the cause instead of guessing.
package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A Table is rows of cells under a header. Cells have no space around them, and their accents are composed.
type Table struct {
	Header    []string
	Notes     []string // for the user: what was left out, or taken as missing
	columns   index
	rows      []row
	separator rune
}

type row struct {
	line  int
	cells []string
}

const (
	separators  = "\t;|," // the comma is last, since it also turns up in numbers and names
	headerLines = 100     // the header must be among the first so many rows
)

// Parse finds the header, which is the fullest row that has the columns of all the wanted features, and reads
// the rows under it. If the file has no header, the caller gives one.
func Parse(text string, wanted, header []string) (*Table, error) {
	candidates := separators
	if first, rest, _ := strings.Cut(text, "\n"); len(first) == 5 && strings.EqualFold(first[:4], "sep=") { // Excel's hint
		candidates, text = first[4:], "\n"+rest
	}
	t, headerLine := &Table{Header: header, columns: indexOf(header)}, 0
	var err error
	if header != nil {
		t.separator, err = separatorFor(text, candidates, len(header))
	} else {
		headerLine, err = t.findHeader(text, candidates, wanted)
	}
	if err != nil {
		return nil, err
	}
	var title []row
	for r, err := range rows(text, t.separator) {
		switch {
		case r.line < headerLine && err == nil:
			title = append(title, r)
		case r.line <= headerLine:
		case err != nil:
			return nil, err
		default:
			if err := t.add(r); err != nil {
				return nil, err
			}
		}
	}
	if i := t.firstData(title, wanted); i >= 0 {
		return nil, fmt.Errorf("row %d looks like data, but is above the header in row %d", title[i].line, headerLine)
	}
	if len(t.rows) == 0 {
		return nil, errors.New("there are no rows of data")
	}
	return t, t.refuseTotals(wanted)
}

// rows yields the rows that are not empty. One that cannot be parsed comes with an error.
func rows(text string, separator rune) func(yield func(row, error) bool) {
	reader := func(text string) *csv.Reader {
		r := csv.NewReader(strings.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t' && separator != ' '
		return r
	}
	return func(yield func(row, error) bool) {
		for r := reader(text); ; {
			start := r.InputOffset()
			cells, err := r.Read()
			var line int
			if err == nil {
				line, _ = r.FieldPos(0)
			} else if fault, ok := errors.AsType[*csv.ParseError](err); ok {
				line, err = fault.StartLine, fmt.Errorf("row %d: a quotation mark is out of place or never closed", fault.StartLine)
				if errors.Is(fault, csv.ErrBareQuote) && fault.Line == line { // as in 5" disk
					lax := reader(text[start:r.InputOffset()])
					lax.LazyQuotes = true
					cells, err = lax.Read()
				}
			} else {
				if !errors.Is(err, io.EOF) {
					yield(row{line: 1}, fmt.Errorf("%q cannot be a separator", separator))
				}
				return
			}
			if tidy(cells); err == nil && joinsRows(text[start:r.InputOffset()], separator, len(cells)) {
				err = fmt.Errorf("row %d: a quotation mark opens a cell that takes in the rows after it; write a mark that is text as \"\" inside quotation marks", line)
			}
			if (err != nil || filled(cells) > 0) && !yield(row{line, cells}, err) {
				return
			}
		}
	}
}

func tidy(cells []string) []string {
	for i, cell := range cells {
		cells[i] = norm.NFC.String(strings.Trim(strings.TrimSpace(cell), "\ufeff\u200b"))
	}
	return cells
}

// joinsRows reports whether the text of one row has several lines, of which the first and the last
// would be whole rows of one kind if their quotation marks were mere text, as ditto marks are.
func joinsRows(text string, separator rune, width int) bool {
	lines := strings.Split(strings.Trim(text, "\n"), "\n")
	if len(lines) == 1 {
		return false
	}
	cellsOf := func(line string) []string { return tidy(strings.Split(line, string(separator))) }
	first, last := cellsOf(lines[0]), cellsOf(lines[len(lines)-1])
	return len(first) == width && resembles(first, last)
}

// filled counts the cells that are not empty.
func filled(cells []string) (n int) {
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// findHeader sets the header and the separator, and returns the header's line.
func (t *Table) findHeader(text, candidates string, wanted []string) (line int, err error) {
	var nearest row // for the message
	mostFound := -1
	for _, separator := range candidates {
		seen := 0
		for r, err := range rows(text, separator) {
			if seen++; seen > headerLines {
				break
			}
			found := countNames(r.cells, wanted)
			if err == nil && (found > mostFound || found == mostFound && filled(r.cells) > filled(nearest.cells) && !hasNumber(r.cells)) {
				nearest, mostFound, t.separator = r, found, separator
			}
		}
	}
	if t.Header = nearest.cells; t.Header == nil {
		return 0, errors.New("there is no header")
	}
	t.columns = indexOf(t.Header)
	for _, name := range wanted {
		column, _, _ := t.columns.cut(name)
		if _, err := t.Column(column); err != nil {
			return 0, fmt.Errorf("row %d: %w", nearest.line, err)
		}
	}
	return nearest.line, nil
}

// separatorFor returns the separator that cuts the first row into so many cells.
func separatorFor(text, candidates string, width int) (rune, error) {
	for _, separator := range candidates {
		for r, err := range rows(text, separator) {
			if err == nil && len(r.cells) >= width && filled(r.cells[width:]) == 0 {
				return separator, nil
			}
			break
		}
	}
	return 0, fmt.Errorf("the first row does not have the %d cells that Columns names", width)
}

func hasNumber(cells []string) bool { return slices.ContainsFunc(cells, isNumber) }

// firstData returns the index of the first row of a title that may be a sample, or -1.
func (t *Table) firstData(title []row, wanted []string) int {
	for i, r := range title {
		underOtherHeader := i > 0 && hasNumber(r.cells) && filled(r.cells) > 1 &&
			filled(title[i-1].cells) == filled(r.cells) && countNames(title[i-1].cells, wanted) == len(wanted)
		if underOtherHeader || t.isMostlyNumbers(r) || len(t.rows) > 0 && resembles(r.cells, t.rows[0].cells) {
			return i
		}
	}
	return -1
}

// resembles reports whether cells has numbers where a sample has numbers, and words where it has words.
func resembles(cells, sample []string) bool {
	return hasNumber(cells) && slices.EqualFunc(cells, sample, func(cell, like string) bool {
		return isMissing(like) || cell != "" && isNumber(cell) == isNumber(like)
	})
}

func (t *Table) isMostlyNumbers(r row) bool {
	numbers := 0
	for _, cell := range r.cells {
		if isNumber(cell) {
			numbers++
		}
	}
	return len(r.cells) == len(t.Header) && 2*numbers > filled(t.Header)
}

// add keeps a row, unless it is a comment or the header again, as in files that were joined.
func (t *Table) add(r row) error {
	width := len(t.Header)
	for width > 0 && t.Header[width-1] == "" {
		width--
	}
	isComment := width > 1 && filled(r.cells) == 1 && strings.HasPrefix(r.cells[0], "#")
	if isComment || slices.EqualFunc(r.cells, t.Header, strings.EqualFold) {
		return nil
	}
	// A separator at the end of every row is harmless. One more than the other rows have may have shifted the cells.
	usual := len(r.cells) <= len(t.Header) || len(t.rows) == 0 || len(r.cells) == len(t.rows[0].cells)
	if len(r.cells) < width || !usual || filled(r.cells[min(len(r.cells), len(t.Header)):]) > 0 {
		hint := ""
		if len(r.cells) > width {
			hint = fmt.Sprintf("; a cell that holds %q needs quotation marks", t.separator)
		}
		return fmt.Errorf("row %d has %d cells, but the header has %d%s", r.line, len(r.cells), width, hint)
	}
	if len(t.rows) == 1 && len(t.rows[0].cells) > max(len(t.Header), len(r.cells)) {
		return fmt.Errorf("row %d has %d cells, but the header has %d", t.rows[0].line, len(t.rows[0].cells), width)
	}
	t.rows = append(t.rows, r)
	return nil
}

var totals = strings.Fields("total totals subtotal grandtotal sum average mean summe gesamt gesamtergebnis totale totaal somme suma")

// refuseTotals fails if one of the last rows starts with a word like Total, which no earlier row does
// and which is no wanted category.
func (t *Table) refuseTotals(wanted []string) error {
	start := func(r row) string {
		return strings.TrimSuffix(fold(r.cells[slices.IndexFunc(r.cells, func(c string) bool { return c != "" })]), ":")
	}
	for i := max(1, len(t.rows)-3); i < len(t.rows); i++ {
		word := start(t.rows[i])
		isCategory := func(feature string) bool { return strings.HasSuffix(fold(feature), "="+word) }
		if slices.Contains(totals, word) && !slices.ContainsFunc(wanted, isCategory) && !slices.ContainsFunc(t.rows[:i], func(r row) bool { return start(r) == word }) {
			return fmt.Errorf("row %d starts with %q, so it looks like a summary and not a sample; remove it", t.rows[i].line, word)
		}
	}
	return nil
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.rows) }

// Column returns the number of the column with a name.
func (t *Table) Column(name string) (int, error) {
	switch found := t.columns.find(name); len(found) {
	case 0:
		return 0, fmt.Errorf("there is no column %q among %.40q; a file without a header needs the option Columns", name, t.Header[:min(len(t.Header), 30)])
	case 1:
		return found[0], nil
	default:
		return 0, fmt.Errorf("columns %d and %d are both named %q", found[0]+1, found[1]+1, name)
	}
}

// others returns the columns apart from the given ones. It leaves out empty ones, and a first one
// with no name, in which pandas and R number the rows.
func (t *Table) others(taken []int) (columns []int, err error) {
	for c, name := range t.Header {
		if name != "" && !slices.Contains(taken, c) {
			columns = append(columns, c)
		}
		if name != "" || c == 0 {
			continue
		}
		for _, r := range t.rows {
			if c >= len(r.cells) {
				break
			}
			if r.cells[c] != "" {
				return nil, fmt.Errorf("row %d has %.40q in column %d, which has no name; name it, or choose columns with the option Features", r.line, r.cells[c], c+1)
			}
		}
	}
	return columns, nil
}

// errorAt names a cell, and says what is wrong with it.
func (t *Table) errorAt(r row, column int, format string, args ...any) error {
	return fmt.Errorf("row %d, column %q: %.40q %s", r.line, t.Header[column], r.cells[column], fmt.Sprintf(format, args...))
}

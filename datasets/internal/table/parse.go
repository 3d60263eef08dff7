package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

const headerRows = 100 // the header must be among the first so many rows that are not empty

type row struct {
	line   int
	cells  []string // without the empty ones at the end
	width  int      // with them
	height int      // in lines
}

// Parse reads the rows under the header, which it finds by the name of a column or a feature.
// If the file has no header, the caller gives the names.
func Parse(text, wanted string, names []string) (*Table, error) {
	separators := "\t;|, "                                                                                  // the last two also turn up in numbers and names
	if first, rest, _ := strings.Cut(text, "\n"); len(first) == 5 && strings.EqualFold(first[:4], "sep=") { // Excel's hint
		separators, text = first[4:], "\n"+rest
	}
	header, separator, err := findHeader(text, separators, wanted, names)
	if err != nil {
		return nil, err
	}
	t, width, last := tableOf(header.cells), len(header.cells), header
	next, gap := 0, false
	t.separator = separator
	for r, err := range rows(text, separator) {
		if t.lines != nil && r.line > next && !gap { // answers for a file's rows would no longer line up with them
			t.LeftOut, gap = append(t.LeftOut, fmt.Sprintf("row %d and any other empty rows: they hold nothing", next)), true
		}
		switch next = r.line + r.height; {
		case r.line < header.line && filled(r.cells) >= filled(header.cells) && slices.ContainsFunc(r.cells, isNumber):
			return nil, fmt.Errorf("row %d looks like data, but is above the header in row %d; move it or remove it", r.line, header.line)
		case r.line < header.line:
			t.LeftOut = append(t.LeftOut, fmt.Sprintf("row %d: it is above the header", r.line))
		case err != nil:
			return nil, err
		case r.line == header.line:
		case width > 1 && len(r.cells) == 1 && r.cells[0][0] == '#', slices.EqualFunc(r.cells, header.cells, func(a, b string) bool { return fold(a) == fold(b) }):
			t.LeftOut = append(t.LeftOut, fmt.Sprintf("row %d: it is a comment, or the header again", r.line))
		case r.width < width || len(r.cells) > width:
			return nil, fmt.Errorf("row %d has %d cells, but the header names %d; mend or remove it, and quote a cell that holds %q", r.line, r.width, width, separator)
		case t.lines != nil && r.width != last.width && max(r.width, last.width) > header.width: // a separator too many has shifted the cells
			return nil, fmt.Errorf("row %d has %d cells, but row %d has %d; quote a cell that holds %q", r.line, r.width, last.line, last.width, separator)
		default:
			t.lines, last = append(t.lines, r.line), r
			for i, c := range t.Columns {
				c.Cells = append(c.Cells, r.cells[:width][i])
			}
		}
	}
	if t.lines == nil {
		return nil, errors.New("there are no rows of data")
	}
	return t, t.refuseSummary()
}

// findHeader takes the fullest row above the samples that has the wanted column, and tries spaces between cells only if none has.
// Given names, it takes the first separator that cuts the first row into as many cells.
func findHeader(text, separators, wanted string, names []string) (best row, separator rune, err error) {
	err = errors.New("there is no header")
	if names != nil {
		err = &Error{fmt.Sprintf("the first row does not have %d cells", len(names)), "name each of its columns", "Columns"}
	}
	for _, s := range separators {
		seen := 0
		for r, fault := range rows(text, s) {
			if names != nil && r.width >= len(names) && len(r.cells) <= len(names) {
				return row{cells: names, width: len(names)}, s, nil
			}
			sample := slices.ContainsFunc(r.cells, isNumber)
			settled := err == nil && (s == ' ' || s == separator && sample && len(r.cells) == len(best.cells) && len(r.cells) > 1)
			if seen++; seen > headerRows || names != nil || settled {
				break
			}
			if fault != nil {
				continue
			}
			if name, ok := strings.CutPrefix(r.cells[0], "# "); ok && !strings.HasPrefix(name, "of ") { // as NumPy writes a header
				r.cells[0] = name
			} else if s == ' ' && r.cells[0] == "#" {
				r.cells, r.width = r.cells[1:], r.width-1
			}
			t := tableOf(r.cells)
			name, _ := t.cutDatePart(wanted)
			name, _ = t.cut(name)
			fuller := filled(r.cells) > filled(best.cells) && (best.cells == nil || !sample)
			if t.find(name) != nil && (err != nil || fuller) {
				best, separator, err = r, s, nil
			} else if err != nil && fuller && s != ' ' {
				best = r
				_, err = t.Column(name)
			}
		}
	}
	return best, separator, err
}

// rows yields the rows that are not empty. One that cannot be parsed comes with an error.
func rows(text string, separator rune) iter.Seq2[row, error] {
	reader := func(text string, lazy bool) *csv.Reader {
		r := csv.NewReader(strings.NewReader(text))
		r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace, r.LazyQuotes = separator, -1, separator != '\t', lazy
		return r
	}
	return func(yield func(row, error) bool) {
		for r := reader(text, false); ; {
			start := r.InputOffset()
			cells, err := r.Read()
			source := text[start:r.InputOffset()]
			var line, width int
			if fault, ok := errors.AsType[*csv.ParseError](err); ok {
				if line = fault.StartLine; fault.Line == line && errors.Is(fault, csv.ErrBareQuote) { // as in 5" disk
					cells, err = reader(source, true).Read()
				}
			} else if err != nil {
				return
			} else {
				line, _ = r.FieldPos(0)
			}
			for i, cell := range cells {
				if cells[i] = Clean(cell); cells[i] != "" {
					width = i + 1
				}
			}
			if err != nil || joinsRows(source, string(separator), len(cells)) {
				err = fmt.Errorf(`row %d: a quotation mark is out of place or takes in the rows after it; write one that is text as "" in a quoted cell`, line)
			}
			if (err != nil || width > 0) && !yield(row{line, cells[:width], len(cells), 1 + strings.Count(strings.Trim(source, "\n"), "\n")}, err) {
				return
			}
		}
	}
}

// joinsRows reports whether the first and the last of a row's several lines would be whole rows,
// with numbers in the same places, if their quotation marks were mere text, as ditto marks are.
func joinsRows(source, separator string, width int) bool {
	head, rest, several := strings.Cut(strings.Trim(source, "\n"), "\n")
	if !several {
		return false
	}
	first, last := strings.Split(head, separator), strings.Split(rest[strings.LastIndexByte(rest, '\n')+1:], separator)
	numeric := func(cell string) bool { return isNumber(strings.TrimSpace(cell)) }
	return len(first) == width && slices.ContainsFunc(first, numeric) && slices.EqualFunc(first, last, func(a, b string) bool { return numeric(a) == numeric(b) })
}

func filled(cells []string) int { return count(cells, func(cell string) bool { return cell != "" }) }

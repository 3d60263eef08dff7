package table

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Style says how to read numbers.
type Style struct {
	Decimal rune     // '.' or ',', or 0 to tell from the cells
	Missing *float64 // stands for a missing value, which is otherwise an error
	Columns []int    // all that are read as numbers or labels; any other may hold dates or lists, which say nothing of the decimal mark
}

var gaps = []string{"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "–", "—"}

func isMissing(cell string) bool {
	return slices.ContainsFunc(gaps, func(gap string) bool { return strings.EqualFold(cell, gap) })
}

const missingValue = "is a missing value; fill it in, or give the option Missing"

// numbers puts those of a column in dst, a stride apart.
func (t *Table) numbers(dst []float32, stride, column int, marks func(int) (rune, error), style Style) error {
	mark, err := marks(column)
	if err != nil {
		return err
	}
	for i, r := range t.rows {
		x, ok := parseNumber(r.cells[column], mark)
		switch {
		case ok && math.IsInf(float64(float32(x)), 0):
			return t.errorAt(r, column, "is too large for a float32")
		case ok:
		case isMissing(r.cells[column]) && style.Missing != nil:
			x = *style.Missing
		case isMissing(r.cells[column]):
			return t.errorAt(r, column, missingValue)
		case isNumber(r.cells[column]):
			return t.errorAt(r, column, "is not a number with %q as its decimal mark", mark)
		default:
			return t.errorAt(r, column, "is not a number")
		}
		dst[i*stride] = float32(x)
	}
	return nil
}

// Evidence is a row, if there is one, whose cell in some column can have only a decimal point, one
// that can have only a decimal comma, and one whose value depends on which it is, such as 1,234.
type evidence struct{ point, comma, either *row }

func (t *Table) evidenceIn(column int) (e evidence) {
	for i := range t.rows {
		r := &t.rows[i]
		if !strings.ContainsAny(r.cells[column], ".,") {
			continue
		}
		_, point := parseNumber(r.cells[column], '.')
		_, comma := parseNumber(r.cells[column], ',')
		switch {
		case point && comma:
			e.either = cmp.Or(e.either, r)
		case point:
			e.point = cmp.Or(e.point, r)
		case comma:
			e.comma = cmp.Or(e.comma, r)
		}
	}
	return e
}

// decimalMarks returns a function that tells a column's decimal mark: by its own cells or, if they
// leave it open, by those of all the columns that are read.
func (t *Table) decimalMarks(style Style) func(column int) (rune, error) {
	whole := sync.OnceValue(func() (all evidence) {
		for _, c := range style.Columns {
			e := t.evidenceIn(c)
			all.point, all.comma = cmp.Or(all.point, e.point), cmp.Or(all.comma, e.comma)
		}
		return all
	})
	return func(c int) (rune, error) {
		if style.Decimal != 0 {
			return style.Decimal, nil
		}
		switch e := t.evidenceIn(c); {
		case e.point != nil && e.comma != nil:
			return 0, t.errorAt(*e.comma, c, "has a decimal comma, but %.40q in row %d has a decimal point", e.point.cells[c], e.point.line)
		case e.comma != nil:
			return ',', nil
		case e.point != nil || e.either == nil:
			return '.', nil
		case whole().point == nil && whole().comma != nil:
			return ',', nil
		case whole().comma == nil && (whole().point != nil || t.separator == ',' && !t.hasComma(c)):
			return '.', nil
		default:
			return 0, t.errorAt(*e.either, c, "can be read with a decimal point or a decimal comma; say which with the option Decimal")
		}
	}
}

func (t *Table) hasComma(column int) bool {
	return slices.ContainsFunc(t.rows, func(r row) bool { return strings.Contains(r.cells[column], ",") })
}

func isNumber(cell string) bool {
	_, ok := parseNumber(cell, '.')
	if !ok {
		_, ok = parseNumber(cell, ',')
	}
	return ok
}

// parseNumber reads a decimal number, whose thousands may be grouped, or true or false.
func parseNumber(cell string, mark rune) (x float64, ok bool) {
	switch {
	case strings.EqualFold(cell, "true"):
		return 1, true
	case strings.EqualFold(cell, "false"):
		return 0, true
	}
	cell = strings.ReplaceAll(cell, "−", "-")
	digits := strings.TrimLeft(cell, "+-")
	whole, fraction, marked := strings.Cut(digits, string(mark))
	if plain := ungroup(whole); plain != whole || marked && mark != '.' {
		if strings.ContainsAny(fraction, "eE") && plain != whole {
			return 0, false
		}
		cell = cell[:len(cell)-len(digits)] + plain + "." + fraction
	} else if mark != '.' && strings.Contains(cell, ".") {
		return 0, false
	}
	if strings.ContainsFunc(cell, func(r rune) bool { return !strings.ContainsRune("0123456789+-.eE", r) }) {
		return 0, false // Go would take inf, 0x1p3 and 1_000
	}
	x, err := strconv.ParseFloat(cell, 64)
	return x, err == nil || math.IsInf(x, 0)
}

// ungroup drops the separators from digits in groups of three. It leaves anything else as it is.
func ungroup(whole string) string {
	i := strings.IndexAny(whole, ".,'’ \u00a0\u202f\u2009")
	if i < 1 || i > 3 || whole[0] == '0' {
		return whole
	}
	_, size := utf8.DecodeRuneInString(whole[i:])
	groups := strings.Split(whole, whole[i:i+size])
	plain := strings.Join(groups, "")
	if strings.Trim(plain, "0123456789") != "" || slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 }) {
		return whole
	}
	return plain
}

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
	"unicode"
)

var (
	gaps    = []string{"", "na", "n/a", "#n/a", "nan", "null", "<na>", `\n`, "?", "-", "–", "—"}
	numbers = map[rune]*regexp.Regexp{'.': numberWith(`\.`, `,`), ',': numberWith(`,`, `\.`)}
)

// numberWith matches a number whose thousands may be grouped, and which may have a currency sign.
func numberWith(mark, group string) *regexp.Regexp {
	return regexp.MustCompile(`^[-+−]?(\p{Sc}\pZ?[-−]?)?([1-9]\d?\d?([` + group + `'’\pZ]\d{3})+(` + mark + `\d*)?|\d*(` + mark + `\d*)?([eE][-+]?\d+)?)(\pZ?\p{Sc})?$`)
}

// parseNumber reads a decimal number, or true or false.
func parseNumber(cell string, mark rune) (x float64, ok bool) {
	if strings.EqualFold(cell, "true") {
		return 1, true
	} else if strings.EqualFold(cell, "false") {
		return 0, true
	}
	ornament := func(r rune) bool { return (r < '0' || r > '9') && r != mark && !strings.ContainsRune("+-eE", r) }
	if strings.ContainsFunc(cell, ornament) {
		if !numbers[mark].MatchString(cell) {
			return 0, false
		}
		cell = strings.Join(strings.FieldsFunc(strings.ReplaceAll(cell, "−", "-"), ornament), "")
	}
	x, err := strconv.ParseFloat(strings.ReplaceAll(cell, ",", "."), 64)
	return x, err == nil || math.IsInf(x, 0)
}

func isNumberWith(cell string, mark rune) bool {
	_, ok := parseNumber(cell, mark)
	return ok
}

func isNumber(cell string) bool { return isNumberWith(cell, '.') || isNumberWith(cell, ',') }

// isMissing reports whether a cell stands for no number.
func isMissing(cell string) bool {
	return len(cell) < 5 && (cell == "" || !unicode.IsDigit(rune(cell[0]))) && slices.ContainsFunc(gaps, func(gap string) bool { return strings.EqualFold(cell, gap) })
}

func (c *Column) missingAt(i int) error {
	return &Error{c.at(i, "is a missing value"), "fill it in, or give a value for it", "Missing"}
}

// DecimalMark returns that of the first number in the columns that can have only one.
// If there is none, 1.234 has a point in a file with commas between its cells, and is otherwise an error, as 1,234 is.
func (t *Table) DecimalMark(columns ...*Column) (mark rune, err error) {
	for _, c := range columns {
		for i, cell := range c.Cells {
			if !strings.ContainsAny(cell, ".,") {
				continue
			}
			switch point, comma := isNumberWith(cell, '.'), isNumberWith(cell, ','); {
			case point && !comma:
				return '.', nil
			case comma && !point:
				return ',', nil
			case point && err == nil && (t.separator != ',' || strings.Contains(cell, ",")):
				err = &Error{c.at(i, "can be read with a decimal point or a decimal comma"), "say which", "Decimal"}
			}
		}
	}
	return '.', err
}

// numbers puts those of a column in dst, a stride apart.
func (c *Column) numbers(dst []float32, stride int) error {
	t, money := c.table, ""
	for i, cell := range c.Cells {
		x, ok := parseNumber(cell, t.Decimal)
		sign := strings.TrimFunc(cell, func(r rune) bool { return r < 128 && r != '$' || !unicode.Is(unicode.Sc, r) })
		switch money = cmp.Or(money, sign); {
		case !ok && isMissing(cell) && t.Missing != nil:
			x = *t.Missing
		case !ok && isMissing(cell):
			return c.missingAt(i)
		case !ok && isNumber(cell):
			return errors.New(c.at(i, "does not have the decimal mark %q; write all numbers with one", t.Decimal))
		case !ok:
			return &Error{c.at(i, "is not a number"), fmt.Sprintf("write one, with no unit or %% sign, or take the column as categories by naming %q", c.Name+"="), "Features"}
		case sign != "" && sign != money:
			return errors.New(c.at(i, "is not in %s, as the cells above it are; convert it", money))
		case math.IsInf(float64(float32(x)), 0):
			return errors.New(c.at(i, "is too large for a float32; scale the column down"))
		}
		dst[i*stride] = float32(x)
	}
	return nil
}

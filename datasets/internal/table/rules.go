package table

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A rule says what the columns that it fits hold: quantities, categories, or nothing to learn from, for a reason.
type rule struct {
	fits       func(survey) bool
	quantities bool
	leftOut    string
}

// rules are tried in order. A column that fits none holds categories.
var rules = []rule{
	{fits: func(s survey) bool { return len(s.cells) == 0 }, leftOut: "it is empty"},
	{fits: survey.dates, leftOut: "it holds dates or times"},
	{fits: survey.countsRows, leftOut: "it numbers the rows"},
	{fits: func(s survey) bool { return s.codes() && s.seldomRepeat() }, leftOut: "it holds identifiers, or codes that seldom repeat"},
	{fits: survey.codes},
	{fits: survey.quantities, quantities: true},
	{fits: func(s survey) bool { return s.seldomRepeat() && len(s.values()) > few }, leftOut: "it holds names or text that seldom repeat"},
	{fits: func(s survey) bool { return len(s.values()) == 1 && len(s.cells) == filled(s.Cells) }, leftOut: "it holds one word throughout"},
}

// A survey is what the rules know of a column.
type survey struct {
	*Column
	name    string          // in lower case, with a space between words
	cells   []string        // that are not missing
	values  func() []string // the different ones
	numeric bool            // whether all are numbers
}

func (c *Column) survey() survey {
	name := strings.Join(word.FindAllString(strings.ToLower(wordStart.ReplaceAllString(c.Name, "$1 $2")), -1), " ")
	cells := slices.DeleteFunc(slices.Clone(c.Cells), isMissing)
	values := sync.OnceValue(func() []string { return slices.Compact(slices.Sorted(slices.Values(cells))) })
	return survey{c, name, cells, values, all(cells, isNumber)}
}

// words reports whether a column that the user has named holds categories. Its numbers are quantities, whatever they look like.
func (s survey) words() bool { return !s.quantities() && s.rule().leftOut == "" }

func (s survey) rule() rule {
	for _, r := range rules {
		if r.fits(s) {
			return r
		}
	}
	return rule{}
}

const (
	few           = 10 // so many different words may be categories, in however few rows
	maxCategories = 256
	thing         = `(account|acct|customer|client|patient|user|member|employee|student|order|invoice|ticket|serial|card)`
)

var (
	wordStart = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	word      = regexp.MustCompile(`[\pL\pN]+|#`)

	dateName   = regexp.MustCompile(`^date\b|\b((birth)?da(te|y)|datetime|timestamp|datum|dob|born|joined|created|updated|modified|\w+ed (at|on))$`)
	codeName   = regexp.MustCompile(`^id\b|\b((row|item|product|` + thing + `)?id|[ug]uid|(zip|post|postal|pin|bar)?code|zip5?|postal|plz|(tele)?phone|tel|fax|ssn|iban|isbn|sku)$`)
	numberName = regexp.MustCompile(`(\b` + thing + `?(no|nr|num|number|key|ref)|\b` + thing + `|\bmobile|nummer|#|^(row|rownames|index|unnamed \d+))$`)
	countName  = regexp.MustCompile(`\b(of|per|to date)\b`)

	date = regexp.MustCompile(`(?i)^(\d{1,4}[-/.]\d\d?[-/.](\d{4}|\d\d?)([ T]|$)|\d{4}[-/](0[1-9]|1[0-2])$|\d\d?:\d\d|` +
		`(\pL+,? )?(\d\d?\.?[- ]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?[- ]?\d|` +
		`(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6}|\.0)?$)`)
	amount  = regexp.MustCompile(`^[-+−(\p{Sc}]*\d+([.,]\d{3})*([.,]\d+)?(\pZ\pL+|[^\d\p{Lu}]*)$`) // a number, perhaps with a unit
	rank    = regexp.MustCompile(`(?i)^(\d+(st|nd|rd|th)\b|true$|false$)`)
	serial  = regexp.MustCompile(`^\d{5}`)
	orMore  = regexp.MustCompile(`^\d+\+$`)
	summary = regexp.MustCompile(`(?i)^((grand |sub)?total[es]?|totaal|sum|summe|somme|suma|gesamt\w*|average|avg|mean)\b`)
)

// named reports whether the column's name fits a pattern, and is not one such as "lines of code".
func (s survey) named(name *regexp.Regexp) bool {
	return name.MatchString(s.name) && (name.FindStringIndex(s.name)[0] == 0 || !countName.MatchString(s.name))
}

// dates fits words of which most are dates, numbers that all are, as 20240131 is, and a spreadsheet's days under a name such as "date".
func (s survey) dates() bool {
	if s.numeric {
		return all(s.cells, date.MatchString) || s.named(dateName) && all(s.cells, serial.MatchString)
	}
	return 2*count(s.cells, date.MatchString) > len(s.cells)
}

// countsRows fits a count from 0, from 1, or from a thousand or more that is no year.
func (s survey) countsRows() bool {
	start, _ := strconv.Atoi(digits(s.Cells[0]))
	for i, cell := range s.Cells {
		if digits(cell) != strconv.Itoa(start+i) {
			return false
		}
	}
	return len(s.Cells) > few && (start <= 1 || start >= 1000 && (start < 1500 || start > 2100))
}

// codes fits numbers that stand for things, as the column's name or their own form shows.
func (s survey) codes() bool {
	switch length := len(digits(s.cells[0])); {
	case !slices.ContainsFunc(s.cells, func(cell string) bool { return digits(cell) != "" }):
		return false
	case s.named(codeName):
		return true
	case !all(s.cells, func(cell string) bool { return digits(cell) != "" || !isNumber(cell) }):
		return false
	case slices.ContainsFunc(s.cells, isCode) || length >= 10 && all(s.cells, func(cell string) bool { return len(digits(cell)) == length }):
		return true
	}
	// Under a name such as "number", small ones that repeat are counts or ranks.
	return s.named(numberName) && (slices.ContainsFunc(s.cells, func(cell string) bool { return len(digits(cell)) > 2 }) || len(s.values()) == len(s.cells))
}

// quantities fits a column in which at least half of the different values are numbers, with or without a unit.
// Its other cells are then errors, unless they are too many for slips, or the open top of a count as in 0, 1, 2+.
func (s survey) quantities() bool {
	if s.numeric {
		return true
	}
	values := s.values()
	words := count(values, func(v string) bool { return rank.MatchString(v) || !isNumber(v) && !amount.MatchString(v) })
	openTop := len(values) <= few && slices.ContainsFunc(values, orMore.MatchString)
	return 2*words <= len(values) && words <= max(few, len(values)/10) && !openTop
}

func (s survey) seldomRepeat() bool { return len(s.values()) > min(len(s.cells)/2, maxCategories) }

// refuseSummary fails if the only text in one of the last rows is new and starts with a word such as Total, and either most
// of its numbers are the sum or the mean of those above, or that word is all the text and the row has the first gap of a column.
func (t *Table) refuseSummary() error {
	for i := max(2, len(t.lines)-3); i < len(t.lines); i++ {
		words := slices.DeleteFunc(slices.Clone(t.Columns), func(c *Column) bool { return isNumber(c.Cells[i]) || isMissing(c.Cells[i]) })
		if len(words) != 1 || !summary.MatchString(words[0].Cells[i]) || slices.Index(words[0].Cells, words[0].Cells[i]) < i {
			continue
		}
		gap, votes := false, 0
		for _, c := range t.Columns {
			mark, _ := t.DecimalMark(c)
			sum, n, low, high := 0.0, 0.0, math.Inf(1), math.Inf(-1)
			for _, cell := range c.Cells[:i] {
				if x, ok := parseNumber(cell, mark); ok {
					sum, n, low, high = sum+x, n+1, min(low, x), max(high, x)
				}
			}
			if x, ok := parseNumber(c.Cells[i], mark); !ok {
				gap = gap || slices.IndexFunc(c.Cells, isMissing) == i
			} else if math.Abs(x-sum) <= math.Abs(sum)/1000 || math.Abs(x-sum/n) <= (high-low)/50 { // either may be rounded
				votes++
			} else {
				votes--
			}
		}
		if word := words[0].Cells[i]; votes > 0 || gap && summary.FindString(word) == strings.TrimSuffix(word, ":") {
			return fmt.Errorf("%s; remove the row or, if it is a sample, move it up", words[0].at(i, "looks like a summary of the rows above"))
		}
	}
	return nil
}

// digits returns those of a whole number with no minus sign, which pandas may have written as 12.0. It is empty for any other cell.
func digits(cell string) string {
	if cell = strings.TrimSuffix(strings.TrimPrefix(cell, "+"), ".0"); strings.Trim(cell, "0123456789") == "" {
		return cell
	}
	return ""
}

// isCode reports whether a cell is digits that no quantity is written in: 007, or a telephone number such as +4930123456.
func isCode(cell string) bool {
	n := len(digits(cell))
	return n > 1 && cell[0] == '0' || n > 9 && cell[0] == '+'
}

func all(cells []string, is func(string) bool) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return !is(cell) })
}

func count(cells []string, is func(string) bool) int {
	return len(cells) - len(slices.DeleteFunc(slices.Clone(cells), is))
}

package table

import (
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
	dates      bool
	leftOut    string
}

// rules are tried in order. A column that fits none holds categories.
var rules = []rule{
	{fits: func(s survey) bool { return len(s.cells) == 0 }, leftOut: "it is empty"},
	{fits: survey.dates, dates: true, leftOut: "it holds dates or times"},
	{fits: survey.countsRows, leftOut: "it numbers the rows"},
	{fits: func(s survey) bool { return s.codes() && s.seldomRepeat() }, leftOut: "it holds identifiers, or codes that seldom repeat"},
	{fits: survey.codes},
	{fits: survey.quantities, quantities: true},
	{fits: func(s survey) bool { return s.seldomRepeat() && len(s.values()) > few }, leftOut: "it holds names or text that seldom repeat"},
	{fits: func(s survey) bool { return len(s.values()) == 1 && len(s.cells) == filled(s.Cells) && !s.ticks() }, leftOut: "it holds only one word"},
}

// A survey is what the rules know of a column.
type survey struct {
	*Column
	name    string          // its words in lower case, with spaces between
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
	holder        = `account|acct|(cust|emp)(omer|loyee)?|client|patient|user|member|student|order|invoice|ticket|serial|card`
	thing         = `(` + holder + `|person|passenger|subject|national|loan|policy|claim|transaction|session|record|device|store|item|product)`
)

// What the name of a column says of its numbers.
var (
	dateName    = regexp.MustCompile(`\b((birth)?date|birthday|datetime|timestamp|datum|dob)$`)
	codeName    = regexp.MustCompile(`\b((row|` + thing + `)?id|[ug]uid|(zip|post|postal|pin|bar)?code|((zip|postal) (code|cd)\b.*)|zip|postal|plz|cep|fips|ssn|iban|isbn|sku)( ?\d+)?$`)
	numberName  = regexp.MustCompile(`(\b` + thing + ` ?(no|nr|num|number|key|ref|#)|nummer|^(` + holder + `))$`)
	rowName     = regexp.MustCompile(`^(no|nr|num|number|#|row|rownames|index|unnamed \d+)$`)
	maybeDate   = regexp.MustCompile(`^(date\b|day$)|\b(born|joined|created|updated|modified|\w+ed (at|on))$`)
	clockName   = regexp.MustCompile(`\b(time|ts|epoch)\b`)
	maybeCode   = regexp.MustCompile(`(\b(no|nr|num|number|key|ref|acc|mrn|(tele)?phone( ?\d)?|tel|mobile|fax|` + holder + `)|#)$`)
	idName      = regexp.MustCompile(`\bid\b`)
	countName   = regexp.MustCompile(`\b(of|per|since|to date)\b`)
	measureName = regexp.MustCompile(`\b(total|sum|avg|average|mean|median|count|amount|balance|price|cost|spend|sale|revenue|income|salary|value|cap|gdp|volume|` +
		`population|view|unit|byte|size|(wave)?length|distance|weight|dose|temp(erature)?|speed|dir(ection)?|score|age|year|month|week|day|hour|minute|second|mm|kg)s?\b`)
)

var (
	wordStart = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	word      = regexp.MustCompile(`[\pL\pN]+|#`)

	date = regexp.MustCompile(`(?i)^((\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d))([ T]|$)|\d{4}[-/](0[1-9]|1[0-2])$|\d\d?:\d\d|` +
		`(\pL+,? )?(\d\d?\.?[- ]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?[- ]?\d|` +
		`(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(T?\d{6}Z?)?)?(\.0)?$)`)
	amount  = regexp.MustCompile(`^[-+−(\p{Sc}]*\d+([.,]\d{3})*([.,]\d+)?(\pZ\pL+|[^\d\p{Lu}]*)$`) // a number, perhaps with a unit
	rank    = regexp.MustCompile(`(?i)^(\d+(st|nd|rd|th)\b|true$|false$)`)
	serial  = regexp.MustCompile(`^\d{5}`)
	seconds = regexp.MustCompile(`^1\d{9}`)              // since 1970, or thousandths of them
	rounded = regexp.MustCompile(`^\d([.,]\d+)?E\+1\d$`) // as a spreadsheet saves a long number
	orMore  = regexp.MustCompile(`^\d+\+$`)
)

// named reports whether the column's name fits a pattern, and is not one such as "lines of code".
func (s survey) named(name *regexp.Regexp) bool {
	return name.MatchString(s.name) && (name.FindStringIndex(s.name)[0] == 0 || !countName.MatchString(s.name))
}

// measures reports whether the column's name is that of a quantity, which outweighs the looks of its numbers.
func (s survey) measures() bool { return measureName.MatchString(s.name) }

// dates fits words of which most are dates, numbers that all are, as 20240131 is, and counts of days or seconds under a name such as "date".
func (s survey) dates() bool {
	most := func(form *regexp.Regexp) bool { return 2*count(s.cells, form.MatchString) > len(s.cells) }
	if !s.numeric {
		return most(date)
	}
	named := s.named(dateName) || s.named(maybeDate) && (!s.measures() || s.name == "day")
	return all(s.cells, date.MatchString) || named && most(serial) || s.named(clockName) && all(s.cells, seconds.MatchString)
}

// countsRows fits a count from 0, from 1, or from a thousand or more that is no year.
func (s survey) countsRows() bool {
	start, _ := strconv.Atoi(digits(s.Cells[0]))
	for i, cell := range s.Cells {
		if digits(cell) != strconv.Itoa(start+i) {
			return false
		}
	}
	return len(s.Cells) > few && !s.measures() && (start <= 1 || start >= 1000 && (start < 1500 || start > 2100))
}

// codes fits numbers that stand for things, as the column's name or their own form shows.
func (s survey) codes() bool {
	shortest, longest, fractions := math.MaxInt, 0, false
	for _, cell := range s.cells {
		if n := len(digits(cell)); n > 0 {
			shortest, longest = min(shortest, n), max(longest, n)
		} else if rounded.MatchString(cell) {
			longest = math.MaxInt
		} else if fractions = fractions || isNumber(cell); fractions && !s.named(codeName) {
			return false
		}
	}
	unique := func() bool { return len(s.values()) == len(s.cells) }
	switch {
	case longest == 0:
		return false
	case s.named(codeName), s.named(maybeCode) && shortest > 6:
		return true
	case s.named(numberName) && (longest > 2 || unique()): // small ones that repeat are counts or ranks
		return true
	case s.measures():
		return false
	case s.named(idName), s.named(rowName) && unique(), s.named(maybeCode) && (shortest > 4 || shortest == 4 && longest == 4):
		return true
	}
	return slices.ContainsFunc(s.cells, isCode) || s.numeric && shortest == longest && longest >= 10 && longest < math.MaxInt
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

// ticks reports whether the empty cells of a column have a value, so that they can be told from its words.
func (s survey) ticks() bool { return s.table.Missing != nil && slices.Contains(s.Cells, "") }

func (s survey) seldomRepeat() bool { return len(s.values()) > min(len(s.cells)/2, maxCategories) }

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

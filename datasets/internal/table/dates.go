package table

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A DatePart is a number that a date gives, and how dates such as 03/04/2025 are to be read for it.
type DatePart struct {
	Unit  string // a key of units, or empty for none
	Order string // dayFirst, monthFirst, or empty where the dates have not needed one
}

const dayFirst, monthFirst = "dmy", "mdy"

var (
	unitNames = []string{"days", "month", "day", "weekday", "hour"}
	units     = map[string]func(time.Time) float64{
		"days":    func(t time.Time) float64 { return float64(t.Unix()) / (24 * 60 * 60) },
		"month":   func(t time.Time) float64 { return float64(t.Month()) },
		"day":     func(t time.Time) float64 { return float64(t.Day()) },
		"weekday": func(t time.Time) float64 { return float64((t.Weekday() + 6) % 7) },
		"hour": func(t time.Time) float64 {
			return float64(t.Hour()) + float64(t.Minute())/60 + float64(t.Second())/3600
		},
	}
	partName = regexp.MustCompile(`^(.*):(` + strings.Join(unitNames, "|") + `)(?::(` + dayFirst + `|` + monthFirst + `))?$`)
)

// suffix returns what follows a column's name in that of a feature.
func (p DatePart) suffix() string { return strings.TrimSuffix(":"+p.Unit+":"+p.Order, ":") }

// cutDatePart splits the name of a feature such as sold:month. Any other name has no part.
func (t *Table) cutDatePart(feature string) (column string, part DatePart) {
	if m := partName.FindStringSubmatch(feature); m != nil && t.find(feature) == nil && t.find(m[1]) != nil {
		return m[1], DatePart{m[2], m[3]}
	}
	return feature, part
}

// dateFeatures returns the parts that differ among a column's dates. Days that are counted from some unknown start are a quantity.
func (c *Column) dateFeatures() (features []Feature, err error) {
	order, err := c.dateOrder()
	var times []*time.Time
	if err == nil {
		times, err = c.times(order)
	}
	if err != nil && c.survey().numeric {
		return []Feature{{Column: c}}, nil
	} else if err != nil {
		return nil, err
	}
	known := slices.DeleteFunc(slices.Clone(times), func(t *time.Time) bool { return t == nil })
	for _, unit := range unitNames {
		clock := unit == "days" && known[0].Year() == 0 // which says no more than the hour
		if !clock && slices.ContainsFunc(known, func(t *time.Time) bool { return units[unit](*t) != units[unit](*known[0]) }) {
			features = append(features, Feature{Column: c, Part: DatePart{unit, order}})
		}
	}
	if features == nil {
		return nil, errors.New("all its dates are the same")
	}
	return features, nil
}

var dayAndMonth = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b`)

// dateOrder finds whether a column's dates begin with the day or the month, if any begins with either.
func (c *Column) dateOrder() (order string, err error) {
	for i, cell := range c.Cells {
		m := dayAndMonth.FindStringSubmatch(cell)
		if m == nil {
			continue
		}
		first, _ := strconv.Atoi(m[1])
		second, _ := strconv.Atoi(m[3])
		switch {
		case second > 12:
			return monthFirst, nil
		case first > 12 || m[2] == ".":
			return dayFirst, nil
		case err == nil:
			err = errors.New(c.at(i, "may begin with the day or with the month; write dates as 2025-12-31"))
		}
	}
	return "", err
}

// times returns the date in each cell, or nil for a missing one.
func (c *Column) times(order string) ([]*time.Time, error) {
	if c.parsed != nil && c.parsedAs == order {
		return c.parsed, nil
	}
	times, layouts := make([]*time.Time, len(c.Cells)), dateLayouts(order)
	for i, cell := range c.Cells {
		if isMissing(cell) || cell == "NaT" {
			continue
		}
		if times[i] = parseDate(cell, layouts); times[i] == nil {
			return nil, errors.New(c.at(i, "is no date in a known form; write it as 2025-12-31 or 2025-12-31 23:59"))
		}
	}
	c.parsed, c.parsedAs = times, order
	return times, nil
}

var (
	sinceEpoch   = regexp.MustCompile(`^1\d{9}(\d{3})?$`) // seconds, or thousandths of them
	dayLayouts   = []string{"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2-Jan-2006", "2-Jan-06", "2Jan2006", "Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday 2 January 2006", "Monday January 2 2006"}
	clockLayouts = []string{"15:04:05", "15:04", "15:04:05Z07:00", "15:04Z07:00", "15:04:05Z0700", "15:04:05Z07", "15:04:05 -0700", "15:04:05 UTC", "15:04:05 GMT", "3:04 PM", "3:04:05 PM", "3:04PM"}
)

// dateLayouts returns the forms of dates and times, without their commas.
func dateLayouts(order string) []string {
	days := slices.Clone(dayLayouts)
	if start := map[string]string{dayFirst: "2/1/", monthFirst: "1/2/"}[order]; start != "" {
		for _, mark := range []string{"/", "-", "."} {
			days = append(days, strings.ReplaceAll(start, "/", mark)+"2006", strings.ReplaceAll(start, "/", mark)+"06")
		}
	}
	layouts := slices.Concat(days, clockLayouts, []string{"2006-01", "2006/01", "200601", "Jan 2006", "January 2006", "Jan-2006", "20060102150405", "20060102T150405", "20060102T150405Z"})
	for _, day := range days {
		for _, clock := range clockLayouts {
			layouts = append(layouts, day+" "+clock, day+"T"+clock)
		}
	}
	return layouts
}

// parseDate returns nil unless a layout fits. It moves that to the front, where the next cell finds it at once.
func parseDate(cell string, layouts []string) *time.Time {
	cell = strings.ToUpper(strings.ReplaceAll(cmp.Or(digits(cell), cell), ",", ""))
	if sinceEpoch.MatchString(cell) {
		milliseconds, _ := strconv.ParseInt((cell + "000")[:13], 10, 64)
		return new(time.UnixMilli(milliseconds).UTC())
	}
	for i, layout := range layouts {
		if t, err := time.ParseInLocation(layout, cell, time.UTC); err == nil {
			layouts[0], layouts[i] = layout, layouts[0]
			return &t
		}
	}
	return nil
}

// dateNumbers puts a part of each date in dst, a stride apart.
func (c *Column) dateNumbers(part DatePart, dst []float32, stride int) (err error) {
	order := part.Order
	if order == "" {
		if order, err = c.dateOrder(); err != nil {
			return err
		}
	}
	times, err := c.times(order)
	if err != nil && order != "" {
		return fmt.Errorf("%w, or in the order %s of the other dates", err, order)
	}
	for i, t := range times {
		switch {
		case t != nil:
			dst[i*stride] = float32(units[part.Unit](*t))
		case c.table.Missing != nil:
			dst[i*stride] = float32(*c.table.Missing)
		default:
			return c.missingAt(i)
		}
	}
	return err
}

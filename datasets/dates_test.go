package datasets_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
)

func dateRows(cells ...string) (rows []datasets.Record) {
	for i, cell := range cells {
		rows = append(rows, datasets.Record{"date": cell, "x": i, "y": i})
	}
	return rows
}

func TestDatesGiveThePartsThatVary(t *testing.T) {
	const days = "[date:days date:month date:day date:weekday x] [19753 1 31 2 0 19757 2 4 6 1]" // Wednesday 31 January and Sunday 4 February 2024
	ordered := func(order string) string {
		return strings.NewReplacer(" date", ":"+order+" date", " x", ":"+order+" x").Replace(days)
	}
	for cells, want := range map[string]string{
		"2024-01-31|2024/2/4":                            days,
		"20240131|20240204":                              days,
		"Jan 31, 2024|4 february 2024":                   days,
		"1706659200|1707004800000":                       days,
		"31/01/2024|04/02/2024":                          ordered("dmy"),
		"1/31/24|2/4/24":                                 ordered("mdy"),
		"2024-01-31T06:00:00.5Z|2024-01-31 6:00 pm":      "[date:days date:hour x] [19753.25 6 0 19753.75 18 1]",
		"2024-01-31T12:00:00+06:00|2024-01-31 12:00|NaT": "[date:days x] [19753.25 0 19753.5 1 NaN 2]",
		"06:30|18:00":                                    "[date:hour x] [6.5 0 18 1]",
		"45322|45326":                                    "[date x] [45322 0 45326 1]",
		"01/02/2024|03/04/2024":                          "may begin with the day or with the month",
		"31/01/2024|01/31/2024":                          `"01/31/2024" is no date`,
		"2024-01-31|2024-02-30":                          `"2024-02-30" is no date`,
		"2024-01-31|2024-01-31":                          "all its dates are the same",
	} {
		rows := dateRows(strings.Split(cells, "|")...)
		read, err := datasets.NewTable(rows, datasets.Target("y"), datasets.Dates(), datasets.Missing(math.NaN()))
		if err != nil {
			t.Fatalf("%s: %v", cells, err)
		}
		if got := fmt.Sprint(read.Features, read.X.Float32s(), read.LeftOut); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", cells, got, want)
		}
		again, err := datasets.NewTable(rows[1:], datasets.Features(read.Features...), datasets.Missing(math.NaN()))
		if err != nil || fmt.Sprint(again.X.Float32s()) != fmt.Sprint(read.X.Float32s()[len(read.Features):]) {
			t.Errorf("%s is read again as %v, %v", cells, again, err)
		}
	}
}

func FuzzDates(f *testing.F) {
	f.Add("2024-01-31T06:00:00+01:00", "31/01/24")
	f.Add("NaT", "12:30")
	f.Fuzz(func(t *testing.T, a, b string) {
		rows := dateRows(a, b, a)
		read, err := datasets.NewTable(rows, datasets.Target("y"), datasets.Dates(), datasets.Missing(0))
		if err != nil {
			return
		}
		if _, err := datasets.NewTable(rows, datasets.Features(read.Features...), datasets.Missing(0)); err != nil {
			t.Errorf("%q are not read again: %v", read.Features, err)
		}
	})
}

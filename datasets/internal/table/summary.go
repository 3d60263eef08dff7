package table

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

var summary = regexp.MustCompile(`(?i)^((grand |sub)?total[es]?|totaal|sum|summe|somme|suma|gesamt\w*|average|avg|mean)\b`)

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

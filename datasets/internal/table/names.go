package table

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// An index finds the columns of a header by name.
type index struct{ exact, folded map[string][]int }

func indexOf(header []string) index {
	x := index{map[string][]int{}, map[string][]int{}}
	for i, name := range header {
		if name != "" {
			exact, folded := strings.TrimSpace(name), fold(name)
			x.exact[exact], x.folded[folded] = append(x.exact[exact], i), append(x.folded[folded], i)
		}
	}
	return x
}

// find returns the columns with a name: as it is spelled or, failing that, as fold has it.
func (x index) find(name string) []int {
	if found := x.exact[strings.TrimSpace(name)]; found != nil {
		return found
	}
	return x.folded[fold(name)]
}

// cut splits the name of a feature at the last "=" that has a column's name before it, or else at the first.
// The whole name of a column is not split.
func (x index) cut(feature string) (column, category string, found bool) {
	if x.find(feature) != nil {
		return feature, "", false
	}
	for end := len(feature); ; {
		if end = strings.LastIndexByte(feature[:end], '='); end < 0 {
			return strings.Cut(feature, "=")
		}
		if x.find(feature[:end]) != nil {
			return feature[:end], feature[end+1:], true
		}
	}
}

// countNames returns for how many of the wanted features the cells name a column.
func countNames(cells, wanted []string) (found int) {
	x := indexOf(cells)
	for _, name := range wanted {
		column, _, _ := x.cut(name)
		found += min(1, len(x.find(column)))
	}
	return found
}

// fold drops what differs between spellings of a name: letter case, spaces, underscores and hyphens.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKC.String(name))
}

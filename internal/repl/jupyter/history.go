package jupyter

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A record is a cell that has run.
type record struct {
	code  string
	value any // its text, or nil
}

// A historyQuery is the content of a history_request.
type historyQuery struct {
	Access  string `json:"hist_access_type"`
	Output  bool   `json:"output"`
	Session int    `json:"session"` // of a range, which stops before Stop
	Start   int    `json:"start"`
	Stop    int    `json:"stop"`
	Last    *int   `json:"n"`       // of a tail or a search
	Pattern string `json:"pattern"` // of a search, with * and ?
	Unique  bool   `json:"unique"`
}

// thisSession is the number of the only session that a kernel remembers. A request may also call it 0.
const thisSession = 1

// recall returns the cells that a request asks for, the oldest first.
func (k *kernel) recall(r *request) [][]any {
	glob := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(cmp.Or(r.Pattern, "*")))
	pattern, err := regexp.Compile("(?s)^" + glob + "$")
	found, seen := [][]any{}, map[string]bool{}
	for i, c := range slices.Backward(k.cells) {
		number := i + 1
		switch {
		case r.Access == "range" && (r.Session != 0 && r.Session != thisSession || number < r.Start || r.Stop > 0 && number >= r.Stop):
		case r.Access != "range" && r.Last != nil && len(found) >= *r.Last:
		case r.Access == "search" && (err != nil || !pattern.MatchString(c.code) || r.Unique && seen[c.code]):
		case r.Output:
			found, seen[c.code] = append(found, []any{thisSession, number, []any{c.code, c.value}}), true
		default:
			found, seen[c.code] = append(found, []any{thisSession, number, c.code}), true
		}
	}
	slices.Reverse(found)
	return found
}

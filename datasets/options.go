package datasets

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes how a data set is found or read. Each loader says which ones it takes.
type Option struct {
	name  string
	apply func(*settings)
}

type settings struct {
	dir      string
	mirrors  []string
	checksum string
	header   http.Header
	unpack   bool

	classes []string
	size    int
	gray    bool

	features, targets, columns []string
	label                      string
	decimal                    rune
	dates                      bool
	missing                    *float64

	selected []string
	maxBytes int64
}

// settingsFor applies the options of a call that takes those of the given names.
func settingsFor(op string, opts []Option, takes ...string) settings {
	s := settings{header: http.Header{}, maxBytes: defaultMaxBytes}
	for _, o := range opts {
		if !slices.Contains(takes, o.name) {
			panic(tensor.Errorf(op, "%s does not apply; the options are %s", cmp.Or(o.name, "an empty option"), strings.Join(takes, ", ")))
		}
		o.apply(&s)
	}
	return s
}

package show

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/show/internal/figure"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes a figure. Each kind of figure says which ones it takes.
type Option struct {
	name  string
	apply func(*settings)
}

type settings struct {
	figure.Titles
	logY          bool
	limits        *[2]float64
	labels        []string
	groups        any
	bins, columns int
	file          string
	purge         *int
}

// settingsFor applies the options of a call that takes Title and those of the given names.
func settingsFor(op string, opts []Option, takes ...string) settings {
	return settingsOnly(op, opts, append(takes, "Title")...)
}

func settingsOnly(op string, opts []Option, takes ...string) (s settings) {
	for _, o := range opts {
		if !slices.Contains(takes, o.name) {
			panic(tensor.Errorf(op, "%s does not apply; the options are %s", cmp.Or(o.name, "an empty option"), strings.Join(takes, ", ")))
		}
		o.apply(&s)
	}
	if s.logY && s.limits != nil && s.limits[0] <= 0 {
		panic(tensor.Errorf(op, "with LogY, the Range cannot start at %v", s.limits[0]))
	}
	return s
}

// Title puts text above the figure.
func Title(text string) Option {
	return Option{"Title", func(s *settings) { s.Title = display.Printable(text) }}
}

// XLabel names the horizontal axis.
func XLabel(text string) Option {
	return Option{"XLabel", func(s *settings) { s.XLabel = display.Printable(text) }}
}

// YLabel names the vertical axis.
func YLabel(text string) Option {
	return Option{"YLabel", func(s *settings) { s.YLabel = display.Printable(text) }}
}

// LogY makes the vertical axis logarithmic.
func LogY() Option { return Option{"LogY", func(s *settings) { s.logY = true }} }

// Range fixes the values at the two ends of the vertical axis, of a heat map's colours, or of an image's brightness.
func Range(low, high float64) Option {
	if !(low < high) || math.IsInf(low, 0) || math.IsInf(high, 0) {
		panic(tensor.Errorf("Range", "%v to %v is not a finite range that ascends", low, high))
	}
	return Option{"Range", func(s *settings) { s.limits = &[2]float64{low, high} }}
}

// Labels names the lines, the groups or the images, or the rows of a heat map and the columns of a square one.
func Labels(names ...string) Option {
	var labels []string
	for _, name := range names {
		labels = append(labels, display.Printable(name))
	}
	return Option{"Labels", func(s *settings) { s.labels = labels }}
}

// Groups colours the dots of a scatter plot by a whole number for each, such as its class.
func Groups(groups any) Option { return Option{"Groups", func(s *settings) { s.groups = groups }} }

// Bins sets the number of a histogram's bins.
func Bins(n int) Option {
	checkCount("Bins", n)
	return Option{"Bins", func(s *settings) { s.bins = n }}
}

// Columns sets the number of images in a row.
func Columns(n int) Option {
	checkCount("Columns", n)
	return Option{"Columns", func(s *settings) { s.columns = n }}
}

func checkCount(op string, n int) {
	if n < 1 || n > 10_000 {
		panic(tensor.Errorf(op, "%d is not from 1 to 10,000", n))
	}
}

// File saves the figure instead of showing it, as PNG or SVG by the end of path.
// An empty path changes nothing, so it can come from a flag.
func File(path string) Option { return Option{"File", func(s *settings) { s.file = path }} }

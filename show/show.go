// Package show draws progress bars, plots and images: as text in a terminal or a log, as pictures
// in a Jupyter notebook, and as PNG or SVG files on request. A [SummaryWriter] logs for TensorBoard.
//
// Data of type any is a *tensor.Tensor, or a slice of numbers, nested or flat. What is live, a [Bar]
// or a [Plot], goes to standard error, and the rest to standard output. Only writing a file can
// cause an error; a misuse, such as a wrong shape, panics with a *tensor.Error.
//
// A chart says how many points it leaves out as NaN, infinite or out of range. A terminal gets 256 colours, or none under
// NO_COLOR. Titles and labels are always plain text.
package show

import (
	"image"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/show/internal/figure"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Line plots y against x, or against 0, 1, 2 and so on if x is nil. A matrix y gives a line for each column.
// It takes the options Title, XLabel, YLabel, LogY, Range, Labels and File.
func Line(x, y any, opts ...Option) error {
	s := settingsFor("Line", opts, "XLabel", "YLabel", "LogY", "Range", "Labels", "File")
	ys, shape := read("Line", y)
	if len(shape) != 1 && len(shape) != 2 {
		panic(tensor.Errorf("Line", "y of shape %s is not a vector or a matrix", tensor.Shape(shape)))
	}
	if x == nil {
		x = tensor.Arange(shape[0])
	}
	xs, lines := vector("Line", "x", x, shape[0]), tensor.Shape(shape[1:]).Size()
	s.checkLabels("Line", lines, "lines")
	chart := s.chart(figure.Lines)
	for line := range lines {
		series := figure.Series{X: xs}
		for i := range xs {
			series.Y = append(series.Y, ys[i*lines+line])
		}
		if s.labels != nil || lines > 1 {
			series.Name = s.label(line)
		}
		chart.Series = append(chart.Series, series)
	}
	return s.output(chart)
}

// Scatter draws a dot at each x and y.
// It takes the options Title, XLabel, YLabel, LogY, Range, Groups, Labels and File.
func Scatter(x, y any, opts ...Option) error {
	s := settingsFor("Scatter", opts, "XLabel", "YLabel", "LogY", "Range", "Groups", "Labels", "File")
	xs := vector("Scatter", "x", x, -1)
	ys, chart := vector("Scatter", "y", y, len(xs)), s.chart(figure.Dots)
	if s.groups == nil {
		s.checkLabels("Scatter", 1, "group")
		chart.Series = []figure.Series{{Name: strings.Join(s.labels, ""), X: xs, Y: ys}}
		return s.output(chart)
	}
	members := map[int][]int{}
	for i, group := range vector("Scatter", "Groups", s.groups, len(xs)) {
		if group != float64(int32(group)) || s.labels != nil && (group < 0 || int(group) >= len(s.labels)) {
			panic(tensor.Errorf("Scatter", "the group %v is not a whole number, or not one that Labels names", group))
		}
		members[int(group)] = append(members[int(group)], i)
	}
	for _, group := range slices.Sorted(maps.Keys(members)) {
		series := figure.Series{Name: s.label(group)}
		for _, i := range members[group] {
			series.X, series.Y = append(series.X, xs[i]), append(series.Y, ys[i])
		}
		chart.Series = append(chart.Series, series)
	}
	return s.output(chart)
}

// Histogram counts the values, of any shape, in equal bins.
// It takes the options Title, XLabel, YLabel, LogY, Bins and File.
func Histogram(values any, opts ...Option) error {
	s := settingsFor("Histogram", opts, "XLabel", "YLabel", "LogY", "Bins", "File")
	flat, _ := read("Histogram", values)
	chart := figure.Histogram(flat, s.bins)
	chart.Titles, chart.LogY = s.Titles, s.logY
	return s.output(chart)
}

// Heatmap draws a matrix in colours, NaN in red, and writes in the values of a small one.
// It takes the options Title, XLabel, YLabel, Range, Labels and File.
func Heatmap(matrix any, opts ...Option) error {
	s := settingsFor("Heatmap", opts, "XLabel", "YLabel", "Range", "Labels", "File")
	values, shape := read("Heatmap", matrix)
	if len(shape) != 2 || len(values) == 0 {
		panic(tensor.Errorf("Heatmap", "shape %s is not that of a matrix with elements", tensor.Shape(shape)))
	}
	s.checkLabels("Heatmap", shape[0], "rows")
	return s.output(&figure.Heatmap{Titles: s.Titles, Rows: shape[0], Columns: shape[1], Values: values, Labels: s.labels, Limits: s.limits})
}

// maxImages keeps a whole data set, passed by mistake, from flooding the screen.
const maxImages = 1024

// Images draws up to 1,024 images N×C×H×W in a grid, or one that is C×H×W or H×W. C is 1 or 3.
// Uint8 runs from black at 0 to white at 255; other types are stretched from their least value to
// their greatest. It takes the options Title, Range, Labels, Columns and File.
func Images(images any, opts ...Option) error {
	s := settingsFor("Images", opts, "Range", "Labels", "Columns", "File")
	pictures := s.pictures("Images", tensorOf("Images", images))
	s.checkLabels("Images", len(pictures), "images")
	return s.output(&figure.Gallery{Title: s.Title, Images: pictures, Labels: s.labels, Columns: min(s.columns, len(pictures))})
}

func (s settings) pictures(op string, t *tensor.Tensor) []*image.RGBA {
	shape := append([]int{1, 1}, t.Shape()...)
	if len(shape) < 4 || len(shape) > 6 || tensor.Shape(shape).Size() == 0 || shape[len(shape)-3] != 1 && shape[len(shape)-3] != 3 {
		panic(tensor.Errorf(op, "shape %s is not N×C×H×W, C×H×W or H×W, with C of 1 or 3 and no size of 0", tensor.Shape(t.Shape())))
	}
	if shape = shape[len(shape)-4:]; shape[0] > maxImages {
		panic(tensor.Errorf(op, "%d images are more than %d; choose some with Narrow", shape[0], maxImages))
	}
	if s.limits == nil && t.DType() == tensor.Uint8 {
		s.limits = &[2]float64{0, 255}
	}
	return figure.Images(t.Float64s(), shape[1], shape[2], shape[3], s.limits)
}

func (s settings) chart(kind figure.Kind) *figure.Chart {
	return &figure.Chart{Titles: s.Titles, Kind: kind, LogY: s.logY, Limits: s.limits}
}

func (s settings) checkLabels(op string, count int, what string) {
	if s.labels != nil && len(s.labels) != count {
		panic(tensor.Errorf(op, "there are %d labels for %d %s", len(s.labels), count, what))
	}
}

func (s settings) label(i int) string {
	if s.labels == nil {
		return strconv.Itoa(i)
	}
	return s.labels[i]
}

func (s settings) output(f figure.Figure) error {
	if s.file != "" {
		return figure.Save(f, s.file)
	}
	display.Show(figure.Content(f))
	return nil
}

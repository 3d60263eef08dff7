package figure

import (
	"fmt"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A Chart is series of points between two axes.
type Chart struct {
	Titles
	Kind    Kind
	Series  []Series
	LogY    bool
	Limits  *[2]float64 // of the y axis; nil fits them to the points
	omitted int         // values that are in no series
}

// A Kind is a way to draw a series.
type Kind uint8

// The kinds. Bars stand between neighbouring x values, so their last y is not used.
const (
	Lines Kind = iota
	Dots
	bars
)

// A Series is points of one colour.
type Series struct {
	Name string
	X, Y []float64
}

// Histogram returns a chart of how many values fall into each of some equal bins. With 0 bins it chooses.
func Histogram(values []float64, bins int) *Chart {
	span, whole := newAxis(false), true
	finite := slices.DeleteFunc(slices.Clone(values), func(x float64) bool { return !isFinite(x) })
	for _, x := range finite {
		span.include(x)
		whole = whole && x == math.Trunc(x) && math.Abs(x) < 1e9
	}
	if bins == 0 && whole && len(finite) > 0 { // equally many whole numbers in each bin, or the bars would be ragged
		count := span.high - span.low + 1
		width := math.Ceil(count / 64)
		bins, span.low = int(math.Ceil(count/width)), span.low-0.5
		span.high = span.low + float64(bins)*width
	} else if bins == 0 {
		bins = min(max(int(math.Sqrt(float64(len(finite)))), 5), 50)
	}
	span = span.widened(0)
	s := Series{X: make([]float64, bins+1), Y: make([]float64, bins+1)}
	for i := range s.X {
		s.X[i] = 2 * (span.low/2 + (span.high/2-span.low/2)/float64(bins)*float64(i)) // halves cannot overflow
	}
	for _, x := range finite {
		edge, exact := slices.BinarySearch(s.X, x)
		if !exact {
			edge--
		}
		s.Y[min(max(edge, 0), bins-1)]++
	}
	return &Chart{Kind: bars, Series: []Series{s}, omitted: len(values) - len(finite)}
}

// A point is a place between the axes, as fractions of them.
type point struct{ x, y float64 }

// A layout is a chart's points in their places.
type layout struct {
	x, y axis
	runs [][][]point // of each series: the stretches between the points that are left out
	note string      // says how many those are
}

func (c *Chart) axes() (x, y axis) {
	x, y = newAxis(false), newAxis(c.LogY)
	for _, s := range c.Series {
		for i := range s.X {
			x.include(s.X[i])
			y.include(s.Y[i])
		}
	}
	switch {
	case c.Limits != nil:
		return x.widened(0.02), axis{y.scaled(c.Limits[0]), y.scaled(c.Limits[1]), c.LogY}.widened(0)
	case c.Kind == bars && c.LogY:
		y.include(0.5)
	case c.Kind == bars:
		return x.widened(0.02), axis{high: max(1, 1.05*y.high)}
	}
	return x.widened(0.02), y.widened(0.04)
}

func (c *Chart) layout() (l layout) {
	l.x, l.y = c.axes()
	omitted := c.omitted
	for _, s := range c.Series {
		runs := [][]point{nil}
		for i := range s.X {
			p := point{l.x.place(s.X[i]), l.y.place(s.Y[i])}
			if c.Kind == bars {
				p.y = min(max(p.y, 0), 1)
			}
			if last := len(runs) - 1; isFinite(p.x) && p.y >= 0 && p.y <= 1 {
				runs[last] = append(runs[last], p)
			} else if omitted++; runs[last] != nil {
				runs = append(runs, nil)
			}
		}
		l.runs = append(l.runs, runs)
	}
	if omitted > 0 {
		l.note = fmt.Sprintf("%d not shown (NaN, infinite or off the scale)", omitted)
	}
	return l
}

// thin drops the points of a line that make no difference at a width of so many pixels: of those
// that follow each other in one column, it keeps the first, the lowest, the highest and the last.
func thin(line []point, width float64) (kept []point) {
	for len(line) > 0 {
		n, low, high := 1, 0, 0
		for ; n < len(line) && int(line[n].x*width) == int(line[0].x*width); n++ {
			if line[n].y < line[low].y {
				low = n
			}
			if line[n].y > line[high].y {
				high = n
			}
		}
		for _, i := range slices.Compact([]int{0, min(low, high), max(low, high), n - 1}) {
			kept = append(kept, line[i])
		}
		line = line[n:]
	}
	return kept
}

var palette = []color.RGBA{
	{0x2b, 0x7b, 0xd6, 0xff}, {0xf2, 0x8a, 0x1c, 0xff}, {0x2f, 0xa8, 0x4f, 0xff}, {0xdb, 0x3a, 0x34, 0xff}, {0x96, 0x5f, 0xd4, 0xff},
	{0x91, 0x5e, 0x3c, 0xff}, {0xea, 0x7f, 0xc4, 0xff}, {0x80, 0x80, 0x80, 0xff}, {0xb5, 0xb8, 0x1f, 0xff}, {0x1c, 0xbf, 0xcc, 0xff},
}

func colorOf(series int) color.RGBA { return palette[series%len(palette)] }

func (c *Chart) size() (width, height vg.Length) { return 480, 270 }

func (c *Chart) paint(canvas draw.Canvas) {
	l := c.layout()
	f := frame{Titles: c.Titles, x: l.x.ticks(7), y: l.y.ticks(6)}
	f.XLabel = joinWords(f.XLabel, l.note)
	area := f.paint(draw.Crop(canvas, 0, -c.paintLegend(canvas), 0, 0))
	grid := draw.LineStyle{Color: faint, Width: 0.5}
	for _, t := range f.x {
		area.StrokeLines(grid, []vg.Point{at(area, t.place, 0), at(area, t.place, 1)})
	}
	for _, t := range f.y {
		area.StrokeLines(grid, []vg.Point{at(area, 0, t.place), at(area, 1, t.place)})
	}
	for i, runs := range l.runs {
		for _, run := range runs {
			c.paintRun(area, run, colorOf(i))
		}
	}
}

func (c *Chart) paintRun(area draw.Canvas, run []point, shade color.RGBA) {
	switch {
	case c.Kind == bars:
		for i := range len(run) - 1 {
			left, right, top := run[i].x, run[i+1].x, run[i].y
			right -= (right - left) / 12
			area.FillPolygon(shade, []vg.Point{at(area, left, 0), at(area, left, top), at(area, right, top), at(area, right, 0)})
		}
	case c.Kind == Dots || len(run) == 1:
		dot := draw.GlyphStyle{Color: color.NRGBA{shade.R, shade.G, shade.B, 0xc0}, Radius: 2, Shape: draw.CircleGlyph{}}
		for _, p := range run {
			area.DrawGlyphNoClip(dot, at(area, p.x, p.y))
		}
	default:
		var line []vg.Point
		for _, p := range thin(run, 700) {
			line = append(line, at(area, p.x, p.y))
		}
		area.StrokeLines(draw.LineStyle{Color: shade, Width: 1.2}, line)
	}
}

// paintLegend lists the series at the right edge, where they hide no point, and returns the width that it took.
func (c *Chart) paintLegend(canvas draw.Canvas) (width vg.Length) {
	style := centred(9, ink)
	style.XAlign = draw.XLeft
	for _, s := range c.Series {
		if s.Name != "" {
			width = max(width, style.Width(clip(s.Name, 24))+22)
		}
	}
	for i, s := range c.Series {
		spot := vg.Point{X: canvas.Max.X - width + 14, Y: canvas.Max.Y - 26 - 13*vg.Length(i)}
		if s.Name != "" && spot.Y > canvas.Min.Y {
			canvas.DrawGlyphNoClip(draw.GlyphStyle{Color: colorOf(i), Radius: 3, Shape: draw.CircleGlyph{}}, spot)
			canvas.FillText(style, spot.Add(vg.Point{X: 8}), clip(s.Name, 24))
		}
	}
	return width
}

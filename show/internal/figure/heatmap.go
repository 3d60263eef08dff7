package figure

import (
	"image"
	"image/color"
	"math"
	"strconv"

	"github.com/rivo/uniseg"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tinyrepl/tinyrepl/internal/display"
)

// A Heatmap is a matrix in colours, with its first row at the top.
type Heatmap struct {
	Titles
	Rows, Columns int
	Values        []float64
	Labels        []string    // of the rows, and of the columns if they are as many
	Limits        *[2]float64 // of the colours; nil fits them to the values
}

// The colours run from dark blue through green to yellow, and get steadily brighter.
var (
	heatColors = []color.RGBA{{0x30, 0x10, 0x58, 0xff}, {0x38, 0x50, 0x90, 0xff}, {0x20, 0x90, 0x90, 0xff}, {0x60, 0xc8, 0x60, 0xff}, {0xfc, 0xe8, 0x28, 0xff}}
	nanColor   = color.RGBA{0xff, 0x30, 0x30, 0xff}
)

func heat(fraction float64) color.RGBA {
	if math.IsNaN(fraction) {
		return nanColor
	}
	along := min(max(fraction, 0), 1) * float64(len(heatColors)-1)
	i := min(int(along), len(heatColors)-2)
	mix := func(a, b uint8) uint8 { return uint8(float64(a) + (float64(b)-float64(a))*(along-float64(i))) }
	from, to := heatColors[i], heatColors[i+1]
	return color.RGBA{mix(from.R, to.R), mix(from.G, to.G), mix(from.B, to.B), 0xff}
}

// contrast returns black or white, whichever reads better on c.
func contrast(c color.RGBA) color.RGBA {
	if brightness(c) > 120 {
		return color.RGBA{A: 0xff}
	}
	return color.RGBA{0xff, 0xff, 0xff, 0xff}
}

// spanOf returns the axis between limits or, if they are nil, over the values.
func spanOf(values []float64, limits *[2]float64) axis {
	if limits != nil {
		values = limits[:]
	}
	span := newAxis(false)
	for _, x := range values {
		span.include(x)
	}
	return span.widened(0)
}

// average returns the mean over the cells under pixel x, y of a picture of the given size.
func (h *Heatmap) average(x, y, width, height int) (mean float64) {
	top, left := y*h.Rows/height, x*h.Columns/width
	rows, columns := max((y+1)*h.Rows/height-top, 1), max((x+1)*h.Columns/width-left, 1)
	for row := top; row < top+rows; row++ {
		for _, value := range h.Values[row*h.Columns+left:][:columns] {
			mean += value / float64(rows*columns)
		}
	}
	return mean
}

// names returns the labels of n rows or columns: the user's, or their numbers.
func (h *Heatmap) names(n int) []string {
	if len(h.Labels) == n {
		return h.Labels
	}
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

func widest(texts []string) (width int) {
	for _, text := range texts {
		width = max(width, uniseg.StringWidth(text))
	}
	return width
}

// numbers returns the values as text, or nil if they are too many to read.
func (h *Heatmap) numbers() (texts []string) {
	for i := 0; i < len(h.Values) && h.Rows <= 20 && h.Columns <= 20; i++ {
		texts = append(texts, formatValue(h.Values[i]))
	}
	return texts
}

// Text draws a small matrix as a table of numbers, and a larger one as pixels.
func (h *Heatmap) Text(s display.Screen) string {
	out, span := &page{color: s.Color}, spanOf(h.Values, h.Limits)
	numbers, gutter := h.numbers(), min(widest(h.names(h.Rows)), 14)
	out.line(h.Title)
	out.line(h.YLabel)
	if room := (s.Columns - gutter - 2) / h.Columns; numbers != nil && widest(numbers) < room {
		h.writeTable(out, span, gutter, min(max(widest(numbers), min(widest(h.names(h.Columns)), 10))+1, room))
	} else {
		h.writePixels(out, span, s)
	}
	out.line(spaces(gutter+1), h.XLabel)
	return out.String()
}

func (h *Heatmap) writeTable(out *page, span axis, gutter, width int) {
	numbers := h.numbers()
	for row, name := range h.names(h.Rows) {
		out.write(padLeft(clip(name, gutter), gutter), " ")
		for i := row * h.Columns; i < (row+1)*h.Columns; i++ {
			back := heat(span.place(h.Values[i]))
			out.filled(padLeft(numbers[i]+" ", width), contrast(back), back)
		}
		out.end()
	}
	out.write(spaces(gutter + 1))
	for _, name := range h.names(h.Columns) {
		out.write(padLeft(clip(name, width-1)+" ", width))
	}
	out.end()
}

func (h *Heatmap) writePixels(out *page, span axis, s display.Screen) {
	width := min(h.Columns*max(32/h.Columns, 1), max(s.Columns-1, 1))
	lines := min((h.Rows*max(32/h.Rows, 1)+1)/2, max(s.Rows-5, 4))
	write := func(top, bottom float64) {
		switch mean := (top + bottom) / 2; {
		case out.color:
			out.pixels(heat(top), heat(bottom))
		case math.IsNaN(mean):
			out.write("?")
		default:
			out.write(density(min(max(mean, 0), 1)))
		}
	}
	for y := range lines {
		for x := range width {
			write(span.place(h.average(x, 2*y, width, 2*lines)), span.place(h.average(x, 2*y+1, width, 2*lines)))
		}
		out.keep()
	}
	out.write(strconv.Itoa(h.Rows), "×", strconv.Itoa(h.Columns), "   ", formatValue(span.low), " ")
	for i := range 10 {
		write(float64(i)/9, float64(i)/9)
	}
	out.line(" ", formatValue(span.high))
}

func (h *Heatmap) size() (width, height vg.Length) {
	return 450, vg.Length(min(max(370*h.Rows/h.Columns, 180), 440))
}

// ticks labels the middles of n rows or columns, all of them or up to about most.
func (h *Heatmap) ticks(n, most int, downward bool) (ticks []tick) {
	names, step := h.names(n), 1
	if n > most {
		step = int(roundStep(2 * float64(n) / float64(most)))
	}
	for i := 0; i < n; i += step {
		place := (float64(i) + 0.5) / float64(n)
		if downward {
			place = 1 - place
		}
		ticks = append(ticks, tick{place, clip(names[i], 20)})
	}
	return ticks
}

func (h *Heatmap) paint(canvas draw.Canvas) {
	span := spanOf(h.Values, h.Limits)
	f := frame{h.Titles, h.ticks(h.Columns, 20, false), h.ticks(h.Rows, 20, true), len(h.Labels) == h.Columns && widest(h.Labels) > 3}
	area := f.paint(draw.Crop(canvas, 0, -60, 0, 0))
	paintPixels(area, func(x, y, width, height int) color.RGBA { return heat(span.place(h.average(x, y, width, height))) })
	numbers := h.numbers()
	if vg.Length(5*widest(numbers)*h.Columns) > area.Size().X || vg.Length(9*h.Rows) > area.Size().Y {
		numbers = nil
	}
	for i, number := range numbers {
		x, y := (float64(i%h.Columns)+0.5)/float64(h.Columns), 1-(float64(i/h.Columns)+0.5)/float64(h.Rows)
		area.FillText(centred(8, contrast(heat(span.place(h.Values[i])))), at(area, x, y), number)
	}
	paintScale(draw.Crop(area, area.Size().X+10, 20, 0, 0), span)
}

// paintScale fills a strip with the colours, and puts their values to its right.
func paintScale(strip draw.Canvas, span axis) {
	paintPixels(strip, func(_, y, _, height int) color.RGBA { return heat(1 - float64(y)/float64(height)) })
	style := centred(9, ink)
	style.XAlign = draw.XLeft
	for _, t := range span.ticks(5) {
		strip.FillText(style, at(strip, 1.3, t.place), t.label)
	}
}

// paintPixels fills an area with an image at the resolution of the output, so that no viewer blurs it.
func paintPixels(area draw.Canvas, pixel func(x, y, width, height int) color.RGBA) {
	width, height := max(int(area.Size().X.Dots(dpi)), 1), max(int(area.Size().Y.Dots(dpi)), 1)
	m := image.NewRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			m.SetRGBA(x, y, pixel(x, y, width, height))
		}
	}
	area.DrawImage(area.Rectangle, m)
}

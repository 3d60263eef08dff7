package figure

import (
	"math"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/tinyrepl/tinyrepl/internal/display"
)

// A grid is the characters between a chart's axes. Each is a pattern of 2×4 dots, as in Braille.
type grid struct {
	columns, rows int
	cells         []cell // from the bottom row up
}

type cell struct {
	dots   rune
	block  rune // takes the place of the dots
	series int
}

// dot returns the dot nearest to a point.
func (g *grid) dot(p point) (x, y float64) {
	return p.x * float64(2*g.columns-1), p.y * float64(4*g.rows-1)
}

func (g *grid) line(from, to point, series int) {
	x0, y0 := g.dot(from)
	x1, y1 := g.dot(to)
	steps := max(1, math.Ceil(max(math.Abs(x1-x0), math.Abs(y1-y0))))
	for i := range int(steps) + 1 {
		x, y := int(math.Round(x0+(x1-x0)*float64(i)/steps)), int(math.Round(y0+(y1-y0)*float64(i)/steps))
		c := &g.cells[y/4*g.columns+x/2]
		c.dots, c.series = c.dots|[2][4]rune{{0x40, 4, 2, 1}, {0x80, 0x20, 0x10, 8}}[x%2][y%4], series
	}
}

// bars fills each column to the highest of the bars that are nearest to it.
func (g *grid) bars(edges []point) {
	heights := make([]float64, g.columns)
	for i := range len(edges) - 1 {
		first := min(int(edges[i].x*float64(g.columns)+0.5), g.columns-1)
		for x := first; x < max(int(edges[i+1].x*float64(g.columns)+0.5), first+1); x++ {
			heights[x] = max(heights[x], edges[i].y)
		}
	}
	for x, height := range heights {
		for y, eighths := 0, int(math.Ceil(height*float64(8*g.rows))); eighths > 0; y, eighths = y+1, eighths-8 {
			g.cells[y*g.columns+x].block = '▁' + rune(min(eighths, 8)-1)
		}
	}
}

func (g *grid) draw(run []point, kind Kind, series int) {
	if kind == bars {
		g.bars(run)
		return
	}
	if kind == Lines {
		run = thin(run, float64(2*g.columns))
	}
	for i, p := range run {
		if kind == Lines && i > 0 {
			g.line(run[i-1], p, series)
		} else {
			g.line(p, p, series)
		}
	}
}

// Text draws the chart in characters.
func (c *Chart) Text(s display.Screen) string {
	l := c.layout()
	g := &grid{rows: min(max(s.Rows-10, 4), 14)}
	labels, gutter := make([]string, g.rows), 0
	for _, t := range l.y.ticks(g.rows/3 + 1) {
		labels[int(math.Round(t.place*float64(4*g.rows-1)))/4], gutter = t.label, max(gutter, len(t.label))
	}
	g.columns = max(min(s.Columns, 90)-gutter-3, 10)
	g.cells = make([]cell, g.columns*g.rows)
	for i, runs := range l.runs {
		for _, run := range runs {
			g.draw(run, c.Kind, i)
		}
	}

	indent := strings.Repeat(" ", gutter+1)
	out := page{color: s.Color}
	out.line(indent+" ", center(c.Title, g.columns))
	out.line(c.YLabel)
	for y := g.rows - 1; y >= 0; y-- {
		edge := " │"
		if labels[y] != "" {
			edge = " ┤"
		}
		out.write(padLeft(labels[y], gutter), edge)
		for _, cell := range g.cells[y*g.columns:][:g.columns] {
			c.writeCell(&out, cell)
		}
		out.end()
	}
	rule, numbers := xAxisText(l.x, g.columns)
	out.line(indent, "└", rule)
	out.line(indent, " ", numbers)
	out.line(indent, " ", center(joinWords(c.XLabel, l.note), g.columns))
	c.writeLegend(&out, indent+" ", g.columns)
	return out.String()
}

// marker returns the character that stands for a series.
func marker(series int, color bool) string {
	if color {
		return "●"
	}
	const markers = "*o+x#%@=~^"
	return markers[series%len(markers):][:1]
}

func (c *Chart) writeCell(out *page, cell cell) {
	switch {
	case cell.block != 0:
		out.tinted(string(cell.block), colorOf(0))
	case cell.dots == 0:
		out.write(" ")
	case out.color || len(c.Series) == 1:
		out.tinted(string(0x2800+cell.dots), colorOf(cell.series))
	default:
		out.write(marker(cell.series, false))
	}
}

// xAxisText returns the line of the x axis, and the numbers under it.
func xAxisText(a axis, columns int) (rule, numbers string) {
	marks := []rune(strings.Repeat("─", columns))
	for _, t := range a.ticks(max(columns/11, 2)) {
		x := int(math.Round(t.place*float64(2*columns-1))) / 2
		if start := max(0, min(x-len(t.label)/2, columns-len(t.label))); start > len(numbers) || numbers == "" {
			marks[x], numbers = '┬', numbers+strings.Repeat(" ", start-len(numbers))+t.label
		}
	}
	return string(marks), numbers
}

// writeLegend names the series. Of a line it also gives the last value.
func (c *Chart) writeLegend(out *page, indent string, columns int) {
	used := 0
	for i, s := range c.Series {
		if s.Name == "" {
			continue
		}
		entry := " " + clip(s.Name, columns/2)
		if c.Kind == Lines && len(s.Y) > 0 {
			entry += " " + formatValue(s.Y[len(s.Y)-1])
		}
		width := uniseg.StringWidth(entry) + 4
		if used > 0 && used+width > columns {
			out.end()
			used = 0
		}
		if used == 0 {
			out.write(indent)
		}
		out.tinted(marker(i, out.color), colorOf(i))
		out.write(entry, "   ")
		used += width
	}
	out.end()
}

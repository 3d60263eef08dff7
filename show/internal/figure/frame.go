package figure

import (
	"image/color"
	"math"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// A frame is the titles and the axes around a picture. Package plot would draw one too, but puts
// twelve fonts and a writer of PDF into every program that imports it.
type frame struct {
	Titles
	x, y    []tick
	slanted bool // whether the labels of x are
}

const (
	tickLength = vg.Length(4)
	tickGap    = tickLength + 2 // from an axis to its labels
	lineHeight = vg.Length(15)  // of a title or a row of labels
)

// paint draws the frame, and returns the area inside it.
func (f frame) paint(canvas draw.Canvas) (area draw.Canvas) {
	xStyle, yStyle := centred(9, ink), centred(9, ink)
	xStyle.YAlign, yStyle.XAlign = draw.YTop, draw.XRight
	if f.slanted {
		xStyle.Rotation, xStyle.XAlign, xStyle.YAlign = math.Pi/4, draw.XRight, draw.YCenter
	}
	room := func(title string) vg.Length { return lineHeight * vg.Length(min(len(title), 1)) }
	left, right, bottom, top := tickGap, vg.Length(0), tickGap, room(f.Title)+lineHeight/3
	for _, t := range f.y {
		left = max(left, tickGap+yStyle.Width(t.label))
	}
	left += room(f.YLabel)
	for _, t := range f.x {
		box, width := xStyle.Rectangle(t.label), canvas.Size().X-left
		bottom = max(bottom, tickGap+box.Size().Y)
		left, right = max(left, -box.Min.X-vg.Length(t.place)*width), max(right, box.Max.X-vg.Length(1-t.place)*width)
	}
	area = draw.Crop(canvas, left, -right, bottom+room(f.XLabel), -top)

	rule := draw.LineStyle{Color: ink, Width: 0.5}
	area.StrokeLines(rule, []vg.Point{at(area, 0, 1), at(area, 0, 0), at(area, 1, 0)})
	for _, t := range f.x {
		foot := at(area, t.place, 0)
		area.StrokeLines(rule, []vg.Point{foot, foot.Sub(vg.Point{Y: tickLength})})
		area.FillText(xStyle, foot.Sub(vg.Point{Y: tickGap}), t.label)
	}
	for _, t := range f.y {
		foot := at(area, 0, t.place)
		area.StrokeLines(rule, []vg.Point{foot, foot.Sub(vg.Point{X: tickLength})})
		area.FillText(yStyle, foot.Sub(vg.Point{X: tickGap}), t.label)
	}
	upright := centred(10, color.Black)
	upright.Rotation = math.Pi / 2
	canvas.FillText(centred(12, color.Black), vg.Point{X: area.X(0.5), Y: canvas.Max.Y - lineHeight/3}, f.Title)
	canvas.FillText(centred(10, color.Black), vg.Point{X: area.X(0.5), Y: canvas.Min.Y + lineHeight/3}, f.XLabel)
	canvas.FillText(upright, vg.Point{X: canvas.Min.X + lineHeight/3, Y: area.Y(0.5)}, f.YLabel)
	return area
}

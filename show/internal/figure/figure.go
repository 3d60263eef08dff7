// Package figure draws charts, heat maps and grids of images, as text and as pictures.
package figure

import (
	"bytes"
	"fmt"
	"image/color"
	"path/filepath"
	"strings"
	"sync"

	"codeberg.org/go-fonts/liberation/liberationsansregular"
	"golang.org/x/image/font/opentype"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/safefile"
)

// A Figure can be drawn in both ways.
type Figure interface {
	Text(display.Screen) string
	size() (width, height vg.Length)
	paint(draw.Canvas)
}

// Titles are the words around a figure. Like all of its text, they must be display.Printable.
type Titles struct{ Title, XLabel, YLabel string }

const (
	dpi    = 108
	margin = vg.Length(8)
)

// Content returns f as something to show.
func Content(f Figure) display.Content { return content{f} }

type content struct{ Figure }

func (c content) Rich() display.Bundle {
	return display.Bundle{"image/png": encode(c, ".png"), "text/plain": c.Text(display.Plain())}
}

// Save writes f as PNG or SVG, as the end of path says.
func Save(f Figure, path string) error {
	extension := strings.ToLower(filepath.Ext(path))
	if extension != ".png" && extension != ".svg" {
		return fmt.Errorf("cannot save a picture as %s: the name must end in .png or .svg", path)
	}
	return safefile.WriteFile(path, encode(f, extension))
}

func encode(f Figure, extension string) []byte {
	width, height := f.size()
	var target vg.CanvasWriterTo = vgsvg.New(width, height)
	if extension == ".png" {
		target = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(dpi))}
	}
	c := draw.New(target)
	c.SetColor(color.White)
	c.Fill(c.Path())
	f.paint(draw.Crop(c, margin, -margin, margin, -margin))
	var b bytes.Buffer
	_, _ = target.WriteTo(&b) // a buffer does not fail
	// The library calls the PNG data in an SVG file JPEG, which strict viewers refuse.
	if extension == ".svg" {
		return bytes.ReplaceAll(b.Bytes(), []byte(`href="data:image/jpg;`), []byte(`href="data:image/png;`))
	}
	return b.Bytes()
}

var (
	ink   = color.Gray{0x30}
	faint = color.Gray{0xe4}
)

var sans = font.Font{Typeface: "Liberation", Variant: "Sans"}

var fonts = sync.OnceValue(func() *font.Cache {
	face, _ := opentype.Parse(liberationsansregular.TTF) // which is built in
	return font.NewCache(font.Collection{{Font: sans, Face: face}})
})

// centred is the style of text around a point.
func centred(size vg.Length, c color.Color) text.Style {
	return text.Style{Color: c, Font: font.From(sans, size), XAlign: text.XCenter, YAlign: text.YCenter, Handler: text.Plain{Fonts: fonts()}}
}

// at returns the point of a canvas at fractions of its width and height.
func at(c draw.Canvas, x, y float64) vg.Point { return vg.Point{X: c.X(x), Y: c.Y(y)} }

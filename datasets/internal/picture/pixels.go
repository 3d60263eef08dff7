package picture

import (
	"image"
	"image/color"

	"golang.org/x/image/draw"
)

// flatten lays an image on white, with 8 bits a colour. It may reuse the image's memory.
func flatten(m image.Image) *image.RGBA {
	switch m := m.(type) {
	case *image.RGBA: // the decoders give this type only if it is opaque
		return m
	case *image.NRGBA:
		for i := 0; i < len(m.Pix); i += 4 {
			if p := m.Pix[i : i+4]; p[3] != 255 {
				c := onWhite(color.NRGBA{p[0], p[1], p[2], p[3]})
				p[0], p[1], p[2], p[3] = c.R, c.G, c.B, c.A
			}
		}
		return (*image.RGBA)(m)
	case *image.NRGBA64:
		high := image.NewNRGBA(m.Rect)
		for i := range high.Pix {
			high.Pix[i] = m.Pix[2*i]
		}
		return flatten(high)
	case *image.Paletted:
		for i, c := range m.Palette {
			m.Palette[i] = onWhite(color.NRGBAModel.Convert(c).(color.NRGBA))
		}
	}
	flat := image.NewRGBA(m.Bounds())
	draw.Draw(flat, flat.Rect, m, image.Point{}, draw.Src)
	return flat
}

// onWhite rounds to the nearest, as Pillow does and package draw does not.
func onWhite(c color.NRGBA) color.RGBA {
	blend := func(level uint8) uint8 { return 255 - uint8((int(255-level)*int(c.A)+127)/255) }
	return color.RGBA{blend(c.R), blend(c.G), blend(c.B), 255}
}

// Square scales the largest square in the middle of an image to size×size, with an antialiased bilinear filter.
func Square(m *image.RGBA, size int) *image.RGBA {
	side := min(m.Rect.Dx(), m.Rect.Dy())
	middle := image.Rect(0, 0, side, side).Add(image.Pt(m.Rect.Dx()-side, m.Rect.Dy()-side).Div(2))
	square := image.NewRGBA(image.Rect(0, 0, size, size))
	if side == size {
		draw.Draw(square, square.Rect, m, middle.Min, draw.Src)
	} else {
		draw.BiLinear.Scale(square, square.Rect, m, middle, draw.Src, nil)
	}
	return square
}

// Planes fills dst with the red, green and blue planes of an image, or with its brightness if dst
// has room for just one plane.
func Planes(dst []byte, m *image.RGBA) {
	plane := len(m.Pix) / 4
	for i := range plane {
		r, g, b := m.Pix[4*i], m.Pix[4*i+1], m.Pix[4*i+2]
		if len(dst) == plane {
			dst[i], _, _ = color.RGBToYCbCr(r, g, b)
		} else {
			dst[i], dst[plane+i], dst[2*plane+i] = r, g, b
		}
	}
}

package jpeg

import "image"

// colours puts the components together.
func (d *decoder) colours() *image.RGBA {
	m := image.NewRGBA(image.Rectangle{Max: d.size})
	var rows, buffers [4][]byte
	for i := range d.components {
		buffers[i] = make([]byte, d.size.X+d.maxSampling.X)
	}
	ycc := d.isYCbCr()
	for y := range d.size.Y {
		for i, c := range d.components {
			rows[i] = d.upsample(buffers[i], c, y)[:d.size.X]
		}
		pixels := m.Pix[y*m.Stride:][:m.Stride]
		switch {
		case len(d.components) == 1:
			interleave(pixels, rows[0], rows[0], rows[0])
		case ycc:
			fromYCbCr(pixels, rows[0], rows[1], rows[2])
		default:
			interleave(pixels, rows[0], rows[1], rows[2])
		}
		if len(d.components) == 4 {
			addBlackInk(pixels, rows[3], ycc)
		}
	}
	return m
}

// isYCbCr reports whether the first three components are luma and chroma. The standard leaves that open.
func (d *decoder) isYCbCr() bool {
	const transform = 11 // in Adobe's segment
	switch c := d.components; {
	case len(c) == 3 && d.jfif:
		return true
	case d.adobe != nil:
		return d.adobe[transform] != 0
	default:
		return len(c) == 3 && !d.lossless && string([]byte{c[0].id, c[1].id, c[2].id}) != "RGB"
	}
}

// upsample returns row y of a component at the resolution of the image, in dst if need be. Where the
// resolution is doubled, a pixel takes 3/4 of its own sample and 1/4 of the next nearest, and halves
// round up and down in turn. At any other ratio, samples are repeated.
func (d *decoder) upsample(dst []byte, c *component, y int) []byte {
	ratio := ceilDiv(d.maxSampling, c.sampling)
	row := func(y int) []byte { return c.samples[min(max(y, 0), c.size.Y-1)*c.stride:][:c.size.X] }
	near := row(y / ratio.Y)
	far := row(y/ratio.Y + (ratio.Y-1)*(y&1*2-1))[:len(near)]
	switch {
	case ratio == image.Pt(1, 1):
		return near
	case ratio == image.Pt(1, 2) && !d.lossless:
		for x := range near {
			dst[x] = byte((3*int(near[x]) + int(far[x]) + 1 + y&1) >> 2)
		}
	case ratio.X == 2 && ratio.Y <= 2 && c.size.X > 2 && !d.lossless:
		leftHalf, rightHalf := 8, 7 // in sixteenths
		if ratio.Y == 1 {
			leftHalf, rightHalf = 4, 8
		}
		own := 3*int(near[0]) + int(far[0])
		for x, left := 0, own; x < len(near); x++ {
			next := min(x+1, len(near)-1)
			right := 3*int(near[next]) + int(far[next])
			dst[2*x], dst[2*x+1] = byte((3*own+left+leftHalf)>>4), byte((3*own+right+rightHalf)>>4)
			left, own = own, right
		}
	default:
		for x := range d.size.X {
			dst[x] = near[x/ratio.X]
		}
	}
	return dst
}

func interleave(pixels, red, green, blue []byte) {
	for x := range red {
		*(*[4]byte)(pixels[4*x:]) = [4]byte{red[x], green[x], blue[x], 255}
	}
}

// fromYCbCr applies JFIF's matrix, with 16 bits after the point.
func fromYCbCr(pixels, luma, blue, red []byte) {
	blue, red = blue[:len(luma)], red[:len(luma)]
	for x := range luma {
		y, cb, cr := int32(luma[x])<<16+1<<15, int32(blue[x])-128, int32(red[x])-128
		p := (*[4]byte)(pixels[4*x:])
		p[0], p[1], p[2], p[3] = clamp((y+91881*cr)>>16), clamp((y-22554*cb-46802*cr)>>16), clamp((y+116130*cb)>>16), 255
	}
}

// addBlackInk darkens the colours of a CMYK file. As Photoshop writes one, 255 is no ink,
// but the opposite in colours that went through YCbCr.
func addBlackInk(pixels, black []byte, opposite bool) {
	for x, k := range black {
		for i, light := range pixels[4*x:][:3] {
			if opposite {
				light = 255 - light
			}
			pixels[4*x+i] = byte((int(light)*int(k) + 127) / 255)
		}
	}
}

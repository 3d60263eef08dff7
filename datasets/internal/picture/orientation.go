package picture

import (
	"bytes"
	"encoding/binary"
	"image"
)

// metadata is what a file says about its image.
type metadata struct{ exif, xmp []byte }

const exifPrefix = "Exif\x00\x00"

// orientation returns how to turn the image, from 1 to 8, or 0. XMP counts where EXIF is silent.
func (m metadata) orientation() int {
	if found := exifOrientation(bytes.TrimPrefix(m.exif, []byte(exifPrefix))); found != 0 {
		return found
	}
	for _, before := range []string{`tiff:Orientation="`, `tiff:Orientation>`} {
		if _, value, _ := bytes.Cut(m.xmp, []byte(before)); len(value) > 0 {
			return int(value[0] - '0')
		}
	}
	return 0
}

func exifOrientation(tiff []byte) int {
	if len(tiff) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := after(tiff, int64(order.Uint32(tiff[4:])))
	if len(directory) < 2 {
		return 0
	}
	const orientationTag, longType, entrySize = 0x112, 4, 12
	entries := directory[2:]
	for left := order.Uint16(directory); left > 0 && len(entries) >= entrySize; left, entries = left-1, entries[entrySize:] {
		if order.Uint16(entries) != orientationTag {
			continue
		}
		if order.Uint16(entries[2:]) == longType {
			return int(order.Uint32(entries[8:]))
		}
		return int(order.Uint16(entries[8:]))
	}
	return 0
}

func after(data []byte, offset int64) []byte { return data[min(offset, int64(len(data))):] }

// orient turns and mirrors a stored image into the one to show.
func orient(m *image.RGBA, orientation int) *image.RGBA {
	if orientation < 2 || orientation > 8 {
		return m
	}
	// Where a shown pixel is stored: after swapping x and y or not, count each from the far edge or not.
	swap := orientation >= 5
	backX := orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8
	backY := orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7
	width, height := m.Rect.Dx(), m.Rect.Dy()
	shown := image.NewRGBA(m.Rect)
	if swap {
		shown = image.NewRGBA(image.Rect(0, 0, height, width))
	}
	for y := range shown.Rect.Dy() {
		for x := range shown.Rect.Dx() {
			from := image.Pt(x, y)
			if swap {
				from = image.Pt(y, x)
			}
			if backX {
				from.X = width - 1 - from.X
			}
			if backY {
				from.Y = height - 1 - from.Y
			}
			shown.SetRGBA(x, y, m.RGBAAt(from.X, from.Y))
		}
	}
	return shown
}

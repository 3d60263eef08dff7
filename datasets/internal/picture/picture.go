// Package picture decodes image files into planes of bytes, the right way up.
//
// The bytes are Pillow's, on which pretrained models have learnt. Each format has a file here, which
// hands a library only what that needs, since Go's decoders refuse much that Pillow passes over.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"io"
)

const (
	// An image may have basePixels plus pixelsPerByte for each byte of its file, up to maxPixels.
	basePixels    = 1 << 24
	pixelsPerByte = 1 << 13 // what deflate makes of a blank page at one bit a pixel
	maxPixels     = 1 << 27
)

var errCutOff = errors.New("the file is cut off")

// A format reads one kind of file. Both functions return io.ErrUnexpectedEOF if they need more of it.
type format struct {
	size   func(start []byte) (image.Point, error)
	decode func(file []byte) (image.Image, metadata, error)
}

func formatOf(start []byte) (format, error) {
	has := func(at int64, magic string) bool { return bytes.HasPrefix(after(start, at), []byte(magic)) }
	switch {
	case has(0, "\xff\xd8\xff"):
		return jpegFormat, nil
	case has(0, pngMagic):
		return pngFormat, nil
	case has(0, "RIFF") && has(8, "WEBP"):
		return webpFormat, nil
	case has(0, "GIF87a"), has(0, "GIF89a"):
		return gifFormat, nil
	case has(0, "BM") && has(15, "\x00\x00\x00"): // the second header is short
		return bmpFormat, nil
	}
	return format{}, image.ErrFormat
}

// cause names the commonest damage in one way for all formats.
func cause(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errCutOff
	}
	return err
}

// Size returns the width and height that are stored in a file of the given length, reading little more than
// its header. It returns image.ErrFormat if that is no image, and an error if Decode would find it too large.
func Size(file io.Reader, length int64) (image.Point, error) {
	var start bytes.Buffer
	for more := int64(4 << 10); ; more *= 4 {
		_, readErr := io.CopyN(&start, file, more)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return image.Point{}, readErr
		}
		if _, size, err := open(start.Bytes(), length); readErr != nil || !errors.Is(err, errCutOff) {
			return size, err
		}
	}
}

func open(start []byte, length int64) (f format, size image.Point, err error) {
	if f, err = formatOf(start); err == nil {
		size, err = f.size(start)
	}
	if err != nil {
		return f, image.Point{}, cause(err)
	}
	if limit := min(basePixels+pixelsPerByte*length, maxPixels); size.X <= 0 || size.Y <= 0 || int64(size.X) > limit/int64(size.Y) {
		return f, image.Point{}, fmt.Errorf("it claims %d×%d pixels, but a file of its size may have from 1 to %d", size.X, size.Y, limit)
	}
	return f, size, nil
}

// Decode returns the first image of a file, turned as its metadata says, and laid on white where it is transparent.
func Decode(file []byte) (*image.RGBA, error) {
	f, _, err := open(file, int64(len(file)))
	if err != nil {
		return nil, err
	}
	m, meta, err := f.decode(file)
	if err != nil {
		return nil, cause(err)
	}
	return orient(flatten(m), meta.orientation()), nil
}

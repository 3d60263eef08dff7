package datasets

import (
	"bytes"
	"errors"
	"fmt"
	"image"

	"github.com/tinyrepl/tinyrepl/datasets/internal/picture"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Size scales each image so that its shorter side has this many pixels, and keeps the square in the middle.
func Size(pixels int) Option {
	if pixels <= 0 {
		panic(tensor.Errorf("Size", "the size %d is not positive", pixels))
	}
	return Option{"Size", func(s *settings) { s.size = pixels }}
}

// Gray gives images one channel, their brightness, instead of red, green and blue.
func Gray() Option { return Option{"Gray", func(s *settings) { s.gray = true }} }

// ImageFile reads a JPEG, PNG, WebP, GIF or BMP file as Uint8 C×H×W, to the bytes that Pillow gives.
// The image is turned as its EXIF or XMP data says, and laid on white where it is transparent.
// An animation gives its first frame. It takes the options Size and Gray.
//
// Colour profiles are ignored. A file that is cut off is an error, but damage inside a JPEG's data spoils the picture, as in
// Pillow. A few rare files differ from Pillow: a grey PNG of 16 bits is scaled and not clipped, a BMP of 16 bits is rounded to
// the nearest, a BMP whose alpha is all 0 is opaque, and a progressive JPEG that lacks its last scans is not smoothed.
//
// An image may have 2²⁴ pixels plus 8,192 for each byte of its file, and 2²⁷ at most. A JPEG may have 8 bits a sample and 100
// scans.
func ImageFile(path string, opts ...Option) (*tensor.Tensor, error) {
	s := settingsFor("ImageFile", opts, "Size", "Gray")
	return s.imageTensor(s.readImage(path))
}

// DecodeImage is [ImageFile] for the content of a file, such as an upload.
func DecodeImage(file []byte, opts ...Option) (*tensor.Tensor, error) {
	s := settingsFor("DecodeImage", opts, "Size", "Gray")
	return s.imageTensor(s.decodeImage("data", file))
}

// ImagePixels returns how many pixels [DecodeImage] would decode. It reads only the header,
// so that a server can refuse a large upload before it takes any memory.
func ImagePixels(file []byte) (int, error) {
	size, err := picture.Size(bytes.NewReader(file), int64(len(file)))
	return size.X * size.Y, imageError("data", err)
}

func (s settings) imageTensor(m *image.RGBA, err error) (*tensor.Tensor, error) {
	if err != nil {
		return nil, err
	}
	b := &block{dtype: tensor.Uint8, shape: s.imageShape(m)}
	b.data = make([]byte, tensor.Shape(b.shape).Size())
	picture.Planes(b.data, m)
	return b.tensor(), nil
}

// notImage is the error for the file at this path, whose content is of no format that we read.
type notImage string

func (path notImage) Error() string {
	return string(path) + " is not a JPEG, PNG, WebP, GIF or BMP image"
}

func imageError(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, image.ErrFormat):
		return notImage(path)
	}
	return fmt.Errorf("cannot read the image %s: %w", path, err)
}

func (s settings) readImage(path string) (*image.RGBA, error) {
	data, err := vfs.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return s.decodeImage(path, data)
}

func (s settings) decodeImage(name string, data []byte) (*image.RGBA, error) {
	m, err := picture.Decode(data)
	if err == nil && s.size > 0 {
		m = picture.Square(m, s.size)
	}
	return m, imageError(name, err)
}

func (s settings) imageShape(m *image.RGBA) []int {
	if s.gray {
		return []int{1, m.Rect.Dy(), m.Rect.Dx()}
	}
	return []int{3, m.Rect.Dy(), m.Rect.Dx()}
}

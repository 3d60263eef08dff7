package picture

import (
	"bytes"
	"image"

	"github.com/tinyrepl/tinyrepl/datasets/internal/picture/jpeg"
)

var jpegFormat = format{jpeg.Size, decodeJPEG}

func decodeJPEG(file []byte) (image.Image, metadata, error) {
	var meta metadata
	m, segments, err := jpeg.Decode(file)
	for _, segment := range segments {
		if exif, ok := bytes.CutPrefix(segment, []byte(exifPrefix)); ok {
			meta.exif = append(meta.exif, exif...)
		} else if xmp, ok := bytes.CutPrefix(segment, []byte("http://ns.adobe.com/xap/1.0/\x00")); ok {
			meta.xmp = xmp
		}
	}
	return m, meta, err
}

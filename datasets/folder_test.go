package datasets

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func pngOf(m image.Image) []byte {
	var b bytes.Buffer
	must(0, png.Encode(&b, m))
	return b.Bytes()
}

func jpegOf(m image.Image) []byte {
	var b bytes.Buffer
	must(0, jpeg.Encode(&b, m, &jpeg.Options{Quality: 100}))
	return b.Bytes()
}

func gray(width int, pixels ...byte) *image.Gray {
	return &image.Gray{Pix: pixels, Stride: width, Rect: image.Rect(0, 0, width, len(pixels)/width)}
}

func exifOf(order binary.AppendByteOrder, mark string, orientation int) []byte {
	data := order.AppendUint16(order.AppendUint32(order.AppendUint16([]byte(mark), 42), 8), 2)
	for _, tag := range []uint16{0x100, 0x112} {
		data = order.AppendUint32(order.AppendUint16(order.AppendUint16(data, tag), 3), 1)
		data = append(order.AppendUint16(data, uint16(orientation)), 0, 0)
	}
	return data
}

func chunk(name string, data []byte) []byte {
	body := append([]byte(name), data...)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), body...), crc32.ChecksumIEEE(body))
}

func turnedPNG(m image.Image, orientation int) []byte {
	return slices.Insert(pngOf(m), 33, chunk("eXIf", exifOf(binary.BigEndian, "MM", orientation))...)
}

func turnedJPEG(m image.Image, orientation int) []byte {
	exif := append([]byte("Exif\x00\x00"), exifOf(binary.LittleEndian, "II", orientation)...)
	return slices.Insert(jpegOf(m), 2, append([]byte{0xff, 0xe1, 0, 2, 0xff, 0xe1, 0, byte(2 + len(exif))}, exif...)...)
}

func TestImageKinds(t *testing.T) {
	two := image.Rect(0, 0, 2, 1)
	palette := color.Palette{color.NRGBA{10, 20, 30, 255}, color.NRGBA{}}
	for name, c := range map[string]struct {
		image image.Image
		want  string
	}{
		"grey":    {gray(2, 5, 200), "[5 200 5 200 5 200]"},
		"16 bits": {&image.Gray16{Pix: []byte{5, 5, 200, 200}, Stride: 4, Rect: two}, "[5 200 5 200 5 200]"},
		"palette": {&image.Paletted{Pix: []byte{0, 1}, Stride: 2, Rect: two, Palette: palette}, "[10 255 20 255 30 255]"},
		"alpha":   {&image.NRGBA{Pix: []byte{1, 2, 3, 255, 0, 255, 0, 51}, Stride: 8, Rect: two}, "[1 204 2 255 3 204]"},
	} {
		x := must(ImageFile(fileOf(t, string(pngOf(c.image)))))
		equal(t, name, []any{x.Shape(), x.Ints()}, []any{"[3 1 2]", c.want})
	}
	red := pngOf(&image.NRGBA{Pix: []byte{255, 0, 0, 255}, Stride: 4, Rect: image.Rect(0, 0, 1, 1)})
	equal(t, "Gray", must(ImageFile(fileOf(t, string(red)), Gray())).Ints(), "[76]")
	wide := fileOf(t, string(pngOf(gray(4, 9, 0, 100, 9, 9, 100, 200, 9))))
	equal(t, "cropped", must(ImageFile(wide, Gray(), Size(2))).Ints(), "[0 100 100 200]")
	equal(t, "scaled", must(ImageFile(wide, Gray(), Size(1))).Ints(), "[100]")
}

func TestOrientation(t *testing.T) {
	stored := gray(3, 40, 80, 120, 160, 200, 240)
	for i, want := range []string{
		"[[1 2 3] [1 2 3 4 5 6]]", "[[1 2 3] [3 2 1 6 5 4]]", "[[1 2 3] [6 5 4 3 2 1]]", "[[1 2 3] [4 5 6 1 2 3]]",
		"[[1 3 2] [1 4 2 5 3 6]]", "[[1 3 2] [4 1 5 2 6 3]]", "[[1 3 2] [6 3 5 2 4 1]]", "[[1 3 2] [3 6 2 5 1 4]]",
	} {
		for _, file := range [][]byte{turnedPNG(stored, i+1), turnedJPEG(stored, i+1)} {
			x := must(ImageFile(fileOf(t, string(file)), Gray()))
			levels := x.Ints()
			for j := range levels {
				levels[j] = (levels[j] + 20) / 40
			}
			equal(t, "shape and pixels", [][]int{x.Shape(), levels}, want)
		}
	}
}

// turnedWebP is the image of TestOrientation as Pillow saves it, with orientation 6.
var turnedWebP = must(base64.StdEncoding.DecodeString("UklGRlwAAABXRUJQVlA4WAoAAAAIAAAAAgAAAQAAVlA4TBsAAAAvAkAAAC9QlKIUZf4jgJq2DdhQ519Ojeh/TC8ARVhJRhoAAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="))

func TestWebP(t *testing.T) {
	equal(t, "pixels", must(ImageFile(fileOf(t, string(turnedWebP)), Gray())).Ints(), "[160 40 200 80 240 120]")
}

func TestImageFolder(t *testing.T) {
	dot := func(level byte) []byte { return pngOf(gray(1, level)) }
	folder := folderOf(t, map[string][]byte{
		"dog/1.PNG": dot(3), "dog/more/no extension": dot(4), "cat/b.jpg": dot(2), "cat/a.jpeg": jpegOf(gray(1, 1)),
		"cat/notes.txt": []byte("BM"), "cat/Thumbs.db": nil, "cat/._a.jpeg": nil, "cover.png": dot(9),
		".ipynb_checkpoints/a.png": dot(9), "__MACOSX/cat/a.png": nil,
	})
	_ = os.Symlink(filepath.Join(folder, "dog"), filepath.Join(folder, "dog", "loop")) // where there are links
	_ = os.Symlink(folder, filepath.Join(folder, "dog", "up"))
	f := must(ImageFolder(folder, Gray()))
	equal(t, "set", []any{f.Classes, f.Y.Ints(), f.X.Shape(), filepath.Base(f.Files[2])}, "[[cat dog] [0 0 1 1] [4 1 1 1] 1.PNG]")
	for x, y := range f.Slice(1, 4).Batches(3) {
		equal(t, "batch", []any{x.Ints(), y.Ints()}, "[[2 3 4] [0 1 1]]")
	}
	equal(t, "X", f.X.Ints(), "[1 2 3 4]")
	equal(t, "Classes", must(ImageFolder(folder, Classes("dog", "eel", "cat"))).Y.Ints(), "[2 2 0 0]")
	wantError(t, errorOf(ImageFolder(folder, Classes("dog"))), "cat", "not among")
	wantError(t, errorOf(ImageFolder(filepath.Join(folder, "cat"))), "no subfolder")
}

func TestBadImages(t *testing.T) {
	good := pngOf(gray(2, 1, 2, 3, 4))
	with := func(name string, data []byte) string {
		return folderOf(t, map[string][]byte{"a/1.png": good, name: data})
	}
	huge := append([]byte("\x89PNG\r\n\x1a\n"), chunk("IHDR", []byte{0, 0, 0x20, 0, 0, 0, 0x20, 0, 8, 0, 0, 0, 0})...)
	wantError(t, errorOf(ImageFolder(with("a/2.png", huge))), "2.png", "8192×8192")
	wantError(t, errorOf(ImageFolder(with("a/no extension", huge))), "no extension", "8192×8192")
	wantError(t, errorOf(ImageFolder(with("a/2.jpg", []byte("<html>")))), "2.jpg is not a JPEG")
	wantError(t, errorOf(ImageFolder(with("b/notes.txt", nil))), "holds no image")

	for word, data := range map[string][]byte{"2.png: the file is cut off": good[:len(good)-30], "option Size": pngOf(gray(1, 1))} {
		f := must(ImageFolder(with("a/2.png", data))) // which reads only the first image whole
		wantPanic(t, word, func() { labelsOf(f.Split, 1) })
		wantPanic(t, word, func() { f.X.Realize() })
	}
}

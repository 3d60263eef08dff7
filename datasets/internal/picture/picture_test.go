package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"image"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/recorded"
)

var archive = flag.String("images", "testdata/images.tar.gz", "what record_images.py wrote")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ppm(m *image.RGBA) []byte {
	file := fmt.Appendf(nil, "P6\n%d %d\n255\n", m.Rect.Dx(), m.Rect.Dy())
	for i := 0; i < len(m.Pix); i += 4 {
		file = append(file, m.Pix[i:i+3]...)
	}
	return file
}

func TestFilesReadAsInPillow(t *testing.T) {
	for _, s := range recorded.Files(t, *archive) {
		m, err := Decode(s.Content)
		if s.Refused {
			if err == nil || strings.HasPrefix(s.Name, "cut off") && !errors.Is(err, errCutOff) {
				t.Errorf("%s: Pillow refuses it, and the error is %v", s.Name, err)
			}
			continue
		}
		if err != nil {
			t.Errorf("%s: %v", s.Name, err)
			continue
		}
		got, worst, allowed := ppm(m), 0, 0
		for i := range min(len(got), len(s.Answer)) {
			worst = max(worst, int(got[i])-int(s.Answer[i]), int(s.Answer[i])-int(got[i]))
		}
		if strings.HasPrefix(s.Name, "16 bits") { // Pillow widens 5 bits by rounding down, and gobmp to the nearest
			allowed = 1
		}
		if len(got) != len(s.Answer) || worst > allowed {
			t.Errorf("%s: %v pixels, with bytes off by up to %d", s.Name, m.Rect.Size(), worst)
		}
		size, err := Size(bytes.NewReader(s.Content), int64(len(s.Content)))
		if err != nil || size != m.Rect.Size() && size != image.Pt(m.Rect.Dy(), m.Rect.Dx()) {
			t.Errorf("%s: Size gives %v, %v for %v pixels", s.Name, size, err, m.Rect.Size())
		}
	}
}

func fileNamed(t *testing.T, name string) []byte {
	all := recorded.Files(t, *archive)
	return all[slices.IndexFunc(all, func(s recorded.File) bool { return s.Name == name })].Content
}

func TestAFileThatIsCutOffIsWholeOrRefused(t *testing.T) {
	for _, s := range recorded.Files(t, *archive) {
		whole, err := Decode(s.Content)
		if err != nil || strings.Contains(s.Name, "EXIF") || strings.Contains(s.Name, "XMP") { // which may come last
			continue
		}
		for lost := 1; lost < len(s.Content)-18; lost += 1 + lost/4 {
			m, err := Decode(slices.Clip(s.Content[:len(s.Content)-lost]))
			if err == nil && !bytes.Equal(m.Pix, whole.Pix) || err != nil && !errors.Is(err, errCutOff) {
				t.Errorf("%s without its last %d bytes: other pixels, or the error %v", s.Name, lost, err)
				break
			}
		}
	}
}

func TestBMPWhoseAlphaIsAllZeroIsOpaque(t *testing.T) {
	file := fileNamed(t, "BGRA.bmp")
	for i := int(binary.LittleEndian.Uint32(file[10:])) + 3; i < len(file); i += 4 {
		file[i] = 0
	}
	if !bytes.Equal(must(Decode(file)).Pix, must(Decode(fileNamed(t, "BGRX.bmp"))).Pix) {
		t.Error("the colours are lost")
	}
}

func TestLimits(t *testing.T) {
	huge := func(name, before string, skip int, size string) []byte {
		file := fileNamed(t, name)
		copy(file[bytes.Index(file, []byte(before))+skip:], size)
		return file
	}
	bands := fileNamed(t, "bands.jpg")
	lastScan := bands[bytes.LastIndex(bands, []byte("\xff\xda")) : len(bands)-2]
	for want, file := range map[string][]byte{
		"65535×65535":         huge("2x2.jpg", "\xff\xc0", 5, "\xff\xff\xff\xff"),
		"16384×16384":         huge("alpha.webp", "VP8X", 12, "\xff\x3f\x00\xff\x3f\x00"),
		"65556×65554":         huge("offset.gif", ",\x02\x00\x01\x00", 1, "\xff\xff\xff\xff"),
		"20000×20000":         huge("RLE8.bmp", "BM", 18, "\x20\x4e\x00\x00\x20\x4e\x00\x00"),
		"more than 100 scans": slices.Concat(bands[:len(bands)-2], bytes.Repeat(lastScan, 100)),
	} {
		if _, err := Decode(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, s := range recorded.Files(f, *archive) {
		f.Add(s.Content)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		size, err := Size(bytes.NewReader(file), int64(len(file)))
		pixels := size.X * size.Y
		if pixels > 1<<18 {
			t.Skip("it would be slow")
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		m, decodeErr := Decode(file)
		runtime.ReadMemStats(&after)
		if used := int(after.TotalAlloc - before.TotalAlloc); used > 1<<25+64*pixels+256*len(file) {
			t.Errorf("%v pixels took %d bytes", size, used)
		}
		if decodeErr == nil && (err != nil || len(m.Pix) != 4*pixels || !m.Opaque()) {
			t.Errorf("Size gives %v, %v, and Decode %v", size, err, m.Rect)
		}
	})
}

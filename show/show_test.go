package show

import (
	"bytes"
	"encoding/xml"
	"errors"
	"image"
	"image/color"
	"image/png"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// written returns what fn writes to *stream, which is not a terminal meanwhile.
func written(t *testing.T, stream **os.File, fn func()) string {
	f, old := must(os.Create(filepath.Join(t.TempDir(), "out"))), *stream
	defer f.Close()
	*stream = f
	defer func() { *stream = old }()
	fn()
	return string(must(os.ReadFile(f.Name())))
}

// A notebook holds the latest form of each output.
type notebook struct {
	ids     []string
	outputs []display.Bundle
}

func (n *notebook) Display(id string, b display.Bundle) {
	n.ids, n.outputs = append(n.ids, id), append(n.outputs, b)
}
func (n *notebook) Update(id string, b display.Bundle) { n.outputs[slices.Index(n.ids, id)] = b }

func inNotebook(fn func()) []display.Bundle {
	n := &notebook{}
	display.Redirect(n)
	defer display.Redirect(nil)
	fn()
	display.Settle()
	return n.outputs
}

func pictureOf(fn func() error) image.Image {
	return must(png.Decode(bytes.NewReader(inNotebook(func() { must(0, fn()) })[0]["image/png"].([]byte))))
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestBarInALog(t *testing.T) {
	got := written(t, &os.Stderr, func() {
		bar, loss := NewBar("epoch\x1b1", 100), tensor.New(0.12345)
		var workers sync.WaitGroup
		for range 99 {
			workers.Go(func() { bar.Add(1, "loss", loss, "seen", 1234567) })
		}
		workers.Wait()
		loss.Assign(tensor.New(9.0))
		bar.Add(1)
		bar.Done()
		endless := NewBar("", 0)
		endless.Add(7)
		endless.Done()
	})
	if !regexp.MustCompile(`epoch 1 100/100 \[.*s\] loss 0.123\d, seen 1234567\n7 \[.*s\]\n$`).MatchString(got) || strings.Count(got, "100/100") != 1 {
		t.Errorf("got %q", got)
	}
}

func TestLiveOutputInANotebook(t *testing.T) {
	outputs := inNotebook(func() {
		bar, plot := NewBar("<script>", 10), NewPlot()
		for step := range 3 {
			bar.Add(1, "a&b", step)
			plot.Add("loss", step, tensor.New(10-step))
		}
	})
	if len(outputs) != 2 {
		t.Fatalf("got %d outputs", len(outputs))
	}
	wantIn(t, outputs[0]["text/html"].(string), "&lt;script&gt;", `<progress value="3" max="10">`, "a&amp;b 2")
	wantIn(t, outputs[1]["text/plain"].(string), "loss 8")
}

func TestMetricThatCannotBeComputed(t *testing.T) {
	outputs := inNotebook(func() { NewBar("", 2).Add(1, "loss", tensor.Zeros(2).Index(tensor.New([]int{5}))) })
	wantIn(t, outputs[0]["text/plain"].(string), "loss (", "range")
}

func TestPlotInALog(t *testing.T) {
	plot := NewPlot(Title("Training"), LogY())
	got := written(t, &os.Stderr, func() {
		for step := range 1000 {
			plot.Add("train", step, math.Pow(0.99, float64(step)))
		}
		plot.Add("valid", 5, math.NaN())
		plot.Done()
		plot.Done()
	})
	wantIn(t, got, "0.001 ┤", "* train 4.36e-05", "o valid NaN", "1 not shown")
	if strings.Count(got, "Training") != 1 || strings.Contains(got, "\x1b") {
		t.Errorf("want one plain drawing:\n%s", got)
	}
	path := filepath.Join(t.TempDir(), "a.PNG")
	must(0, plot.Save(path))
	must(png.Decode(bytes.NewReader(must(os.ReadFile(path)))))
	if plot.Save(path+".pdf") == nil || plot.Save(filepath.Join(path, "b.svg")) == nil {
		t.Error("saving as PDF, or under a file, did not fail")
	}
}

func TestText(t *testing.T) {
	text := func(fn func() error) string { return written(t, &os.Stdout, func() { must(0, fn()) }) }
	wantIn(t, text(func() error { return Heatmap([][]float64{{1, 0.5}, {math.NaN(), 20}}, Labels("cat", "dog")) }),
		"cat   1 0.5\ndog NaN  20\n    cat dog\n")
	wantIn(t, text(func() error { return Images([][]uint8{{0, 255}, {128, 0}}, Labels("x")) }),
		"      @@@@@@\n      @@@@@@\n++++++\n++++++\n++++++\n     x\n")

	lines := strings.Split(text(func() error { return Scatter([]int{0, 10}, []int{0, 10}, Groups([]int{1, 0}), Labels("up", "down")) }), "\n")
	if !strings.HasPrefix(lines[0], "10 ┤") || !strings.HasSuffix(lines[0], strings.Repeat(" ", 70)+"*") || lines[13] != " 0 ┤ o" {
		t.Errorf("the dots are not in the corners:\n%s", strings.Join(lines, "\n"))
	}
	wantIn(t, lines[16], "* up   o down")
}

func TestPictures(t *testing.T) {
	at := func(m image.Image, x, y float64) color.RGBA {
		return color.RGBAModel.Convert(m.At(int(x*float64(m.Bounds().Dx())), int(y*float64(m.Bounds().Dy())))).(color.RGBA)
	}
	m := pictureOf(func() error { return Images([]([][]float64){{{1, 0}, {0, 0}}, {{0, 1}, {0, 0}}, {{0, 0}, {1, 0}}}) })
	got := []color.RGBA{at(m, 0.3, 0.3), at(m, 0.7, 0.3), at(m, 0.3, 0.7), at(m, 0.7, 0.7)}
	if !slices.Equal(got, []color.RGBA{{255, 0, 0, 255}, {0, 255, 0, 255}, {0, 0, 255, 255}, {0, 0, 0, 255}}) {
		t.Errorf("the quarters of the image are %v", got)
	}
	m = pictureOf(func() error { return Heatmap([][]float64{{0, 1}, {math.NaN(), 0}}) })
	if low, high, nan := at(m, 0.2, 0.1), at(m, 0.7, 0.1), at(m, 0.2, 0.6); low.G > 30 || high.G < 200 || nan.R != 255 {
		t.Errorf("0, 1 and NaN are %v, %v and %v", low, high, nan)
	}
}

// figures draws each kind of figure from a vector, with text wherever there can be some.
func figures(values []float64, text string) map[string]func(...Option) error {
	words := func(more []Option) []Option { return append(more, Title(text), XLabel(text), YLabel(text)) }
	matrix := [][]float64{values}
	return map[string]func(...Option) error{
		"Line":      func(o ...Option) error { return Line(nil, values, append(words(o), Labels(text))...) },
		"log Line":  func(o ...Option) error { return Line(values, values, append(words(o), LogY())...) },
		"Scatter":   func(o ...Option) error { return Scatter(values, values, append(words(o), Range(0, 1))...) },
		"Histogram": func(o ...Option) error { return Histogram(values, words(o)...) },
		"log bins":  func(o ...Option) error { return Histogram(values, append(words(o), LogY(), Bins(300))...) },
		"Heatmap":   func(o ...Option) error { return Heatmap(matrix, append(words(o), Labels(text))...) },
		"Images":    func(o ...Option) error { return Images(matrix, append(o, Title(text), Labels(text))...) },
	}
}

// svgText returns the text of an SVG file, which must be well-formed and free of scripts.
func svgText(t *testing.T, draw func(...Option) error) (text string) {
	path := filepath.Join(t.TempDir(), "figure.svg")
	must(0, draw(File(path)))
	file := must(os.ReadFile(path))
	if bytes.Contains(file, []byte("NaN,")) && !bytes.Contains(file, []byte("(NaN,")) || bytes.Contains(file, []byte("Inf,")) {
		t.Error("a coordinate is not finite")
	}
	for decoder := xml.NewDecoder(bytes.NewReader(file)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return text
		}
		switch token := must(token, err).(type) {
		case xml.CharData:
			text += string(token)
		case xml.StartElement:
			if token.Name.Local == "script" {
				t.Error("there is a script")
			}
		}
	}
}

func TestUserTextStaysText(t *testing.T) {
	const markup = `</text><script>"&$\x{`
	for name, draw := range figures([]float64{1, 2}, markup+"\x1b[2J\x00\xff猫") {
		t.Run(name, func(t *testing.T) {
			wantIn(t, svgText(t, draw), markup)
			if text := written(t, &os.Stdout, func() { must(0, draw()) }); strings.ContainsAny(text, "\x1b\x00") {
				t.Errorf("a control character got through: %q", text)
			}
		})
	}
}

func TestAwkwardValues(t *testing.T) {
	for _, values := range [][]float64{
		{0}, {3, 3}, {math.NaN()}, {math.Inf(1), -1, 2}, {-math.MaxFloat64, math.MaxFloat64}, {5e-324, 1e-323},
		{1e15, 1e15 + 1}, {1e-300, 1e300}, {math.MaxFloat64}, {},
	} {
		for name, draw := range figures(values, "") {
			if len(values) == 0 && (name == "Heatmap" || name == "Images") {
				continue
			}
			svgText(t, draw)
			for line := range strings.Lines(written(t, &os.Stdout, func() { must(0, draw()) })) {
				if len([]rune(line)) > 80 {
					t.Errorf("%s of %v: a line is too wide: %s", name, values, line)
				}
			}
		}
	}
}

func TestMisuse(t *testing.T) {
	two := []int{1, 2}
	for want, fn := range map[string]func(){
		"Line: x has 2 values, but there are 3": func() { _ = Line(two, tensor.Zeros(3)) },
		"Line: there are 1 labels for 2 lines":  func() { _ = Line(nil, tensor.Zeros(3, 2), Labels("a")) },
		"Scatter: y of shape (2, 2) is not":     func() { _ = Scatter(two, tensor.Zeros(2, 2)) },
		"Scatter: the group 2":                  func() { _ = Scatter(two, two, Groups(two), Labels("a", "b")) },
		"Histogram: the data is not a tensor":   func() { _ = Histogram("text") },
		"Heatmap: Bins does not apply; the":     func() { _ = Heatmap(two, Bins(3)) },
		"Images: shape (8, 8, 3) is not":        func() { _ = Images(tensor.Zeros(8, 8, 3)) },
		"Plot.Add: a tensor of shape (2,)":      func() { NewPlot().Add("a", 1, tensor.Zeros(2)) },
		"Bar.Add: the name of a metric":         func() { new(Bar).Add(1, 0.5, "loss") },
		"inside a jitted function":              jit.New(func() { NewPlot().Add("a", 1, 2) }),
	} {
		if err := tensor.Try(fn); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

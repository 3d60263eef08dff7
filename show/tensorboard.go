package show

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/show/internal/events"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A SummaryWriter logs numbers, histograms, images and text for TensorBoard. Goroutines may share one.
//
// Each call reads its tensor and writes at once, so a process that is killed loses nothing. A failure to write does not stop
// the training: it is a warning, after which nothing more is written, and Close returns it.
type SummaryWriter struct {
	mu     sync.Mutex
	file   *os.File // nil once it is closed
	err    error
	warned sync.Map // the tags of histograms
}

// PurgeStep makes TensorBoard hide what earlier runs logged to the folder from this step on.
// Give a resumed run the first step that it logs, so that none shows twice.
func PurgeStep(step int) Option {
	return Option{"PurgeStep", func(s *settings) { s.purge = &step }}
}

// NewSummaryWriter starts a log in a folder, which it makes if need be, beside any earlier ones. It takes the option PurgeStep.
func NewSummaryWriter(folder string, opts ...Option) (*SummaryWriter, error) {
	s, start := settingsOnly("NewSummaryWriter", opts, "PurgeStep"), events.Version()
	if s.purge != nil {
		start = append(start, events.Purge(*s.purge)...)
	}
	file, err := events.Create(folder)
	if err == nil {
		if _, err = file.Write(start); err != nil {
			file.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot log to %q: %w", folder, err)
	}
	return &SummaryWriter{file: file}, nil
}

// AddScalar logs a Go number or a tensor of one element, as a float32. Tags such as loss/train and loss/test are grouped.
func (w *SummaryWriter) AddScalar(tag string, value any, step int) {
	w.write("AddScalar", events.Scalar(tag, step, numberOf("AddScalar", value).read()))
}

// AddHistogram logs the distribution of values of any shape, in PyTorch's default bins. It leaves out NaN and infinities,
// with one warning for each tag, and panics if it is given no values.
func (w *SummaryWriter) AddHistogram(tag string, values any, step int) {
	all, _ := read("AddHistogram", values)
	if len(all) == 0 {
		panic(tensor.Errorf("AddHistogram", "there are no values for %q", tag))
	}
	finite := slices.DeleteFunc(all, func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) })
	if len(finite) < len(all) {
		if _, warned := w.warned.LoadOrStore(tag, true); !warned {
			fault.Warn("the histogram %q leaves out %d of %d values at step %d, which are NaN or infinite", tag, len(all)-len(finite), len(all), step)
		}
	}
	if len(finite) > 0 {
		w.write("AddHistogram", events.Histogram(tag, step, finite))
	}
}

// AddImage logs an image that is C×H×W or H×W, or up to 1,024 that are N×C×H×W, in rows of eight. C is 1 or 3. As in PyTorch,
// white is 255 in Uint8 and 1 in other types, and values beyond are clipped. It takes the options Range and Columns.
func (w *SummaryWriter) AddImage(tag string, images any, step int, opts ...Option) {
	s, t := settingsOnly("AddImage", opts, "Range", "Columns"), tensorOf("AddImage", images)
	if s.limits == nil && t.DType() != tensor.Uint8 {
		s.limits = &[2]float64{0, 1}
	}
	tiles := s.pictures("AddImage", t)
	across, size := min(cmp.Or(s.columns, 8), len(tiles)), tiles[0].Rect.Size()
	grid := image.NewRGBA(image.Rect(0, 0, across*size.X, (len(tiles)+across-1)/across*size.Y))
	draw.Draw(grid, grid.Rect, image.Black, image.Point{}, draw.Src)
	for i, tile := range tiles {
		draw.Draw(grid, tile.Rect.Add(image.Pt(i%across*size.X, i/across*size.Y)), tile, image.Point{}, draw.Src)
	}
	var file bytes.Buffer
	_ = png.Encode(&file, grid) // it is not empty, and goes to memory
	w.write("AddImage", events.Image(tag, step, grid.Rect.Dy(), grid.Rect.Dx(), file.Bytes()))
}

// AddText logs Markdown. As in PyTorch, it is stored under TAG/text_summary.
func (w *SummaryWriter) AddText(tag, text string, step int) {
	checkNotTracing("AddText")
	w.write("AddText", events.Text(tag+"/text_summary", step, text))
}

func (w *SummaryWriter) write(op string, record []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil {
		panic(tensor.Errorf(op, "the SummaryWriter is closed"))
	} else if w.err != nil {
		return
	}
	if _, w.err = w.file.Write(record); w.err != nil {
		fault.Warn("nothing more is logged for TensorBoard: %v", w.err)
	}
}

// Close ends the log, and returns the first failure to write it. Logging after it panics.
func (w *SummaryWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil {
		w.err, w.file = cmp.Or(w.err, w.file.Close()), nil
	}
	return w.err
}

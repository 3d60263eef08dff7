package jupyter

import (
	"bytes"
	"crypto/rand"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/display"
)

// An output sends what the process prints and shows to the latest cell, also after that has ended.
type output struct {
	send           func(parent *request, kind string, content object)
	cell           atomic.Pointer[request]
	stdout, stderr *stream
}

func captureOutput(send func(*request, string, object)) (o *output, err error) {
	o = &output{send: send}
	printer := func(name string) func(string) {
		return func(text string) { o.publish("stream", object{"name": name, "text": text}) }
	}
	if o.stdout, err = newStream(printer("stdout")); err != nil {
		return nil, err
	}
	if o.stderr, err = newStream(printer("stderr")); err != nil {
		return nil, err
	}
	os.Stdout, os.Stderr = o.stdout.file, o.stderr.file
	log.SetOutput(os.Stderr)
	display.Redirect(o)
	return o, nil
}

// begin gives later output to a cell, and returns the one that had it.
func (o *output) begin(cell *request) (earlier *request) {
	o.flush()
	return o.cell.Swap(cell)
}

func (o *output) publish(kind string, content object) {
	if cell := o.cell.Load(); cell != nil && !cell.Silent {
		o.send(cell, kind, content)
	}
}

// flush waits until all that has been printed is published.
func (o *output) flush() {
	o.stdout.flush()
	o.stderr.flush()
}

// Display implements display.Notebook.
func (o *output) Display(id string, data display.Bundle) {
	o.flush()
	o.publish("display_data", displayContent(id, data))
}

// Update implements display.Notebook.
func (o *output) Update(id string, data display.Bundle) {
	o.publish("update_display_data", displayContent(id, data))
}

func displayContent(id string, data display.Bundle) object {
	transient := object{}
	if id != "" {
		transient["display_id"] = id
	}
	return object{"data": data, "metadata": object{}, "transient": transient}
}

// A stream is a file whose text is passed on in pieces. To flush it, a mark is sent through it.
type stream struct {
	file *os.File
	mark []byte

	flushing sync.Mutex
	flushed  chan struct{}
}

// gatherTime is the pause after a piece, so that a loop that prints does not flood Jupyter with messages.
const gatherTime = 10 * time.Millisecond

func newStream(emit func(text string)) (*stream, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s := &stream{file: w, mark: []byte("\x00" + rand.Text()), flushed: make(chan struct{})}
	go s.forward(r, emit)
	return s, nil
}

func (s *stream) flush() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	if _, err := s.file.Write(s.mark); err == nil { // a cell may have closed the file
		<-s.flushed
	}
}

func (s *stream) forward(r io.Reader, emit func(string)) {
	defer close(s.flushed)
	var pending []byte
	for chunk := make([]byte, 1<<16); ; {
		n, err := r.Read(chunk)
		if err != nil {
			return
		}
		pending = append(pending, chunk[:n]...)
		if before, after, marked := bytes.Cut(pending, s.mark); marked {
			if pending = after; len(before) > 0 {
				emit(string(before))
			}
			s.flushed <- struct{}{}
		}
		if end := s.whole(pending); end > 0 {
			emit(string(pending[:end]))
			pending = pending[end:]
			time.Sleep(gatherTime)
		}
	}
}

// whole returns the length of text without an unfinished mark or character at its end.
func (s *stream) whole(text []byte) int {
	for i := max(0, len(text)-len(s.mark)); i < len(text); i++ {
		if bytes.HasPrefix(s.mark, text[i:]) || !utf8.FullRune(text[i:]) {
			return i
		}
	}
	return len(text)
}

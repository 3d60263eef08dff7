package remote

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"
	"sync/atomic"
)

// Each direction of a link is a stream of bytes cut into frames: a length, a checksum, and that many bytes. The checksum tells what some
// other program has printed from a tensor's elements. An empty frame shows that its sender is alive, and may come at any time.
const (
	headerBytes   = 8
	maxFrameBytes = 32 << 10 // with its header
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errStray   = errors.New("something other than tinyrepl has written to it, such as a program that a login script left running")
)

func checksum(frame []byte) uint32 {
	return crc32.Update(crc32.Checksum(frame[:4], castagnoli), castagnoli, frame[headerBytes:])
}

// A frameWriter buffers a stream. One goroutine may call Write and flush, and another beat.
type frameWriter struct {
	frame []byte

	mu sync.Mutex
	to io.Writer
}

func newFrameWriter(to io.Writer) *frameWriter {
	return &frameWriter{frame: make([]byte, headerBytes, maxFrameBytes), to: to}
}

func (w *frameWriter) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		n := min(len(data)-written, maxFrameBytes-len(w.frame))
		w.frame, written = append(w.frame, data[written:][:n]...), written+n
		if len(w.frame) == maxFrameBytes {
			if err := w.flush(); err != nil {
				return written, err
			}
		}
	}
	return written, nil
}

func (w *frameWriter) flush() error {
	frame := w.frame
	if w.frame = frame[:headerBytes]; len(frame) == headerBytes {
		return nil
	}
	return w.send(frame)
}

// beat sends an empty frame.
func (w *frameWriter) beat() error { return w.send(make([]byte, headerBytes)) }

func (w *frameWriter) send(frame []byte) error {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-headerBytes))
	binary.LittleEndian.PutUint32(frame[4:], checksum(frame))
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.to.Write(frame)
	return err
}

// A frameReader gives the stream back. As an io.ByteReader, it keeps package gob from reading past a message.
type frameReader struct {
	from   io.Reader
	frame  [maxFrameBytes]byte
	unread []byte
	frames atomic.Int64 // so far
}

func (r *frameReader) Read(into []byte) (int, error) {
	for len(r.unread) == 0 {
		if err := r.next(); err != nil {
			return 0, err
		}
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *frameReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := r.Read(b[:])
	return b[0], err
}

func (r *frameReader) next() error {
	if _, err := io.ReadFull(r.from, r.frame[:headerBytes]); err != nil {
		return err
	}
	length := binary.LittleEndian.Uint32(r.frame[:])
	if length > maxFrameBytes-headerBytes {
		return errStray
	}
	frame := r.frame[:headerBytes+length]
	if _, err := io.ReadFull(r.from, frame[headerBytes:]); err != nil {
		return err
	}
	if binary.LittleEndian.Uint32(frame[4:]) != checksum(frame) {
		return errStray
	}
	r.unread = frame[headerBytes:]
	r.frames.Add(1)
	return nil
}

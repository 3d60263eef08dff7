// Package jsonl reads JSON objects from a file that has one a line, or an array of them, or one after another in any layout.
package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxRecord = 256 << 20

// A Scanner finds where records start and end, which is much quicker than to decode them.
type Scanner struct {
	r       *bufio.Reader
	line    int
	last    byte
	inArray bool
}

// NewScanner reads UTF-8, or UTF-16 with a byte order mark.
func NewScanner(r io.Reader) *Scanner {
	return &Scanner{r: bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10), line: 1}
}

// Next returns the text of a record and the line that it starts on, or io.EOF after the last.
func (s *Scanner) Next() (text []byte, line int, err error) {
	if err = s.findStart(); err != nil {
		return nil, s.line, err
	}
	line = s.line
	text, err = s.object()
	return text, line, err
}

func (s *Scanner) count(c byte) {
	if c == '\r' && s.last != '\r' || c == '\n' && s.last != '\r' {
		s.line++
	}
	s.last = c
}

func (s *Scanner) findStart() error {
	for {
		c, _, err := s.r.ReadRune()
		switch {
		case errors.Is(err, io.EOF) && s.inArray:
			return errors.New("the file is cut off: its array has no closing ]")
		case err != nil:
			return err
		case c == '{':
			return s.r.UnreadRune()
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		case !strings.ContainsRune(" \t\r\n,\ufeff", c): // files that are joined have a mark each
			rest, _ := s.r.Peek(30)
			if end := bytes.IndexAny(rest, "\r\n"); end >= 0 {
				rest = rest[:end]
			}
			return fmt.Errorf(`%q is not a record, which is a JSON object such as {"text": "..."}`, string(c)+string(rest))
		}
		s.count(byte(c))
	}
}

var errUnclosed = errors.New("the record is cut off: a quotation mark or a bracket is not closed")

// object reads up to the bracket that closes the first one. It notices within a few lines if there is none.
func (s *Scanner) object() (text []byte, err error) {
	depth, inString, escaped, previous := 0, false, false, byte(',')
	for len(text) <= maxRecord {
		if _, err := s.r.Peek(1); errors.Is(err, io.EOF) {
			return nil, errUnclosed
		} else if err != nil {
			return nil, err
		}
		chunk, _ := s.r.Peek(s.r.Buffered())
		for i, c := range chunk {
			if inString {
				if c == '\n' || c == '\r' {
					return nil, errUnclosed
				}
				inString, escaped = escaped || c != '"', !escaped && c == '\\'
				continue
			}
			switch s.count(c); c {
			case ' ', '\t', '\r', '\n':
				continue
			case '"':
				inString = true
			case '{', '[':
				if depth++; c == '{' && previous != ':' && previous != ',' && previous != '[' {
					return nil, errUnclosed
				}
			case '}', ']':
				if depth--; depth == 0 {
					text = append(text, chunk[:i+1]...)
					_, err := s.r.Discard(i + 1)
					return text, err
				}
			}
			previous = c
		}
		text = append(text, chunk...)
		_, _ = s.r.Discard(len(chunk)) // which is buffered
	}
	return nil, errors.New("the record is over the limit of 256 MiB")
}

package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine  = 64 << 20
	patience = 50 * time.Millisecond // for the next line of a batch
)

// batches yields the lines of r in groups of up to most. An error comes after all the lines before it.
func batches(r io.Reader, most int) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		lines, done := make(chan string, most), make(chan struct{})
		defer close(done)
		var err error
		go func() {
			defer close(lines)
			err = readLines(r, func(line string) bool {
				select {
				case lines <- line:
					return true
				case <-done:
					return false
				}
			})
		}()
		for first := range lines {
			if !yield(fill([]string{first}, most, lines), nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// fill adds to a batch until it is full, or the lines pause.
func fill(batch []string, most int, lines <-chan string) []string {
	for len(batch) < most {
		select {
		case line, ok := <-lines:
			if !ok {
				return batch
			}
			batch = append(batch, line)
		case <-time.After(patience):
			return batch
		}
	}
	return batch
}

// readLines gives each line of r to use, until that returns false. It leaves out the blank lines at the end.
func readLines(r io.Reader, use func(string) bool) error {
	reader := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	var held []string
	var text []byte
	for number := 1; ; {
		part, err := reader.ReadSlice('\n')
		switch text = append(text, part...); {
		case len(text) > maxLine:
			return fmt.Errorf("line %d of standard input is longer than the limit of %d MiB", number, maxLine>>20)
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			return err
		}
		for line := range strings.SplitSeq(strings.TrimRight(string(text), "\r\n"), "\r") {
			if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
				return fmt.Errorf("line %d of standard input is not UTF-8 text; save it as UTF-8", number)
			}
			for held = append(held, line); !isBlank(line) && len(held) > 0; held = held[1:] {
				if !use(held[0]) {
					return nil
				}
			}
			number++
		}
		if text = text[:0]; err != nil {
			return nil
		}
	}
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

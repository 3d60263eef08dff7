// Package textfile reads text as editors and spreadsheets save it.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tinyrepl/tinyrepl/internal/archive"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// Read returns the text of a file, which may be compressed, with no byte order mark and with \n at
// the ends of lines. The file is UTF-8, unless it begins with the mark of UTF-16.
func Read(path string) (string, error) {
	data, err := vfs.ReadFile(path)
	if err != nil {
		return "", err
	}
	r, err := archive.Decompress(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		data, err = io.ReadAll(r)
	}
	var text string
	if err == nil {
		text, err = decode(data)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

func decode(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", err
	}
	text := lineEnds.Replace(string(decoded))
	for i, r := range text {
		if r == 0 {
			return "", notText(text[:i], "it has a zero byte; remove that, or ")
		} else if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			return "", notText(text[:i], "")
		}
	}
	if before, _, found := strings.Cut(text, "\ufffd"); found && !bytes.HasSuffix(data, decoded) { // the decoder put it there
		return "", notText(before, "")
	}
	return text, nil
}

func notText(before, cause string) error {
	return fmt.Errorf(`line %d is not UTF-8 text: %ssave the file as UTF-8, which a spreadsheet calls "CSV UTF-8"`, 1+strings.Count(before, "\n"), cause)
}

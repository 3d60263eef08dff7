package cli

import (
	"cmp"
	"io"
	"os"
	"strings"
)

// WithFile calls use with the name of a file. For "-" or no name, that is a passing copy of standard input,
// which can be read more than once, and which errors call by that name.
func WithFile(name string, use func(path string) error) error {
	if name != "" && name != "-" {
		return use(name)
	}
	file, err := os.CreateTemp("", "tinyrepl-input-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, os.Stdin)
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	if err := use(file.Name()); err != nil {
		return inputError{err, file.Name()}
	}
	return nil
}

type inputError struct {
	error
	path string
}

func (e inputError) Error() string {
	return strings.ReplaceAll(e.error.Error(), e.path, "standard input")
}
func (e inputError) Unwrap() error { return e.error }

// Piped reports whether standard input is a pipe or a file, and not a terminal.
func Piped() bool {
	info, err := os.Stdin.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice == 0
}

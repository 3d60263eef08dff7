package main

import (
	"errors"
	"os"

	"golang.org/x/term"

	"github.com/tinyrepl/tinyrepl/internal/checkup"
)

func lend(args []string) error {
	if len(args) > 0 || term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("tinyrepl lend is not for typing: on your own machine, name the device remote:HOST, which runs it through ssh")
	}
	return checkup.Lend()
}

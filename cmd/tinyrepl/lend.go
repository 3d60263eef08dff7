package main

import (
	"errors"
	"os"

	"golang.org/x/term"

	"github.com/tinyrepl/tinyrepl/accel/remote"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

func lend(args []string) error {
	if len(args) > 0 || term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("tinyrepl lend is not for typing: on your own machine, name the device remote:HOST, which runs it through ssh")
	}
	output, err := remote.TakeOutput()
	if err != nil {
		return err
	}
	return device.Lend(os.Stdin, output)
}

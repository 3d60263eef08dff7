// Package far gives tests another machine for the device remote:HOST. That is this machine, where the test binary stands in for tinyrepl.
package far

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel/remote"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// LendIfAsked is `tinyrepl lend` in a test binary that was started as such, and otherwise returns. A test package calls it before all else,
// but for that of the command, which has the real one.
func LendIfAsked() {
	path := os.Getenv("TINY_TEST_TRAFFIC")
	if path == "" {
		return
	}
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	output, other := remote.TakeOutput()
	if err != nil || other != nil {
		panic(fmt.Sprint(err, other))
	}
	if err := device.Lend(io.TeeReader(os.Stdin, tally{log, "in"}), io.MultiWriter(tally{log, "out"}, output)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A tally logs the size of each write.
type tally struct {
	log       io.Writer
	direction string
}

func (t tally) Write(data []byte) (int, error) {
	_, err := fmt.Fprintln(t.log, t.direction, len(data))
	return len(data), err
}

// A Machine is what the ssh on the PATH reaches, under any name, until the test ends.
type Machine struct {
	Device string // a name for its default device that the process has not used before
	Folder string // holds its tinyrepl, and the ssh
	t      testing.TB
}

var machines atomic.Int32

func newMachine(t testing.TB) *Machine {
	if runtime.GOOS == "windows" {
		testenv.Missing(t, "the stand-ins for ssh and tinyrepl are shell scripts")
	}
	self, err := os.Executable()
	must(t, err)
	m := &Machine{Device: fmt.Sprintf("remote:Far-%d.invalid", machines.Add(1)), Folder: t.TempDir(), t: t}
	m.Script("tinyrepl", fmt.Sprintf("echo $$ >%q\nTINY_TEST_COMMAND=1 TINY_TEST_TRAFFIC=%q exec %q \"$@\"", m.path("pid"), m.path("traffic"), self))
	t.Setenv("PATH", m.Folder+":"+os.Getenv("PATH"))
	return m
}

// Fake returns a machine behind a script that takes the place of ssh. That runs some shell code, as a login does, and then the command.
func Fake(t testing.TB, login string) *Machine {
	m := newMachine(t)
	m.Script("ssh", fmt.Sprintf("printf '%%s\\n' \"$@\" >%q\nwhile [ \"$1\" != -- ]; do shift; done\nshift 2\n%s\nexec $*", m.path("arguments"), login))
	return m
}

func (m *Machine) path(name string) string { return filepath.Join(m.Folder, name) }

// Script writes a shell script in the machine's folder.
func (m *Machine) Script(name, code string) {
	must(m.t, os.WriteFile(m.path(name), []byte("#!/bin/sh\n"+code+"\n"), 0o700))
}

func (m *Machine) lines(name string) []string {
	text, _ := os.ReadFile(m.path(name)) // which is not there until something has run
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Arguments returns those of the latest call of a fake ssh.
func (m *Machine) Arguments() []string { return m.lines("arguments") }

// PID returns the process of the latest tinyrepl.
func (m *Machine) PID() int {
	pid, err := strconv.Atoi(strings.Join(m.lines("pid"), ""))
	must(m.t, err)
	return pid
}

// Traffic returns how many bytes the machine has received, and how often it has sent more than a sign of life.
func (m *Machine) Traffic() (received, replies int) {
	const signOfLife = 8 // bytes
	for _, line := range m.lines("traffic") {
		direction, text, _ := strings.Cut(line, " ")
		if bytes, _ := strconv.Atoi(text); direction == "in" {
			received += bytes
		} else if bytes > signOfLife {
			replies++
		}
	}
	return received, replies
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

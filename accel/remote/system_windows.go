package remote

import (
	"os"
	"syscall"
)

// setApart has ssh start in a process group of its own, which shares the console but gets no Ctrl-C.
func (s *ssh) setApart() (takeTerminalBack func()) {
	s.cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return func() {}
}

// resume has nothing to do, since no key suspends a process.
func (s *ssh) resume() {}

func (s *ssh) kill(bool) {
	_ = s.cmd.Process.Kill() // it may have ended
}

// TakeOutput returns the process's standard output, for [Serve]. Whatever else Go prints there from now on goes to standard error.
func TakeOutput() (*os.File, error) {
	output := os.Stdout
	os.Stdout = os.Stderr
	return output, nil
}

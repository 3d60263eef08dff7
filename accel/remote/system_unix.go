//go:build unix

package remote

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// setApart has ssh start in a process group of its own. If this program has a terminal, that group gets it, as a shell's job does,
// until the result is called. To have ssh ignore Ctrl-C would not do: it heeds that all the same when it shares a ControlMaster.
func (s *ssh) setApart() (takeTerminalBack func()) {
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return func() {}
	}
	fd, own := int(terminal.Fd()), syscall.Getpgrp()
	if foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || int(int32(foreground)) != own {
		terminal.Close()
		return func() {}
	}
	s.cmd.SysProcAttr.Foreground, s.cmd.SysProcAttr.Ctty = true, fd
	return func() {
		defer terminal.Close()
		// A group that asks for the terminal is stopped unless it blocks SIGTTOU, which Go does only in a process that is starting.
		helper := exec.Command("/bin/sh", "-c", ":")
		helper.SysProcAttr = &syscall.SysProcAttr{Foreground: true, Ctty: fd, Pgid: own}
		_ = helper.Run() // the terminal is back before the command starts, or else it is gone
		select {
		case <-s.ended:
			if status, ok := s.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signal() == syscall.SIGINT {
				_ = syscall.Kill(-own, syscall.SIGINT) // that Ctrl-C was meant for this program too
			}
		default:
		}
	}
}

// resume undoes a Ctrl-Z, which would leave the terminal to a process that no shell knows of.
func (s *ssh) resume() {
	if s.cmd.SysProcAttr.Foreground {
		s.signal(syscall.SIGCONT)
	}
}

func (s *ssh) kill(force bool) {
	if force {
		s.signal(syscall.SIGKILL)
		return
	}
	s.signal(syscall.SIGTERM)
	s.signal(syscall.SIGCONT)
}

// signal reaches a ProxyCommand too.
func (s *ssh) signal(which syscall.Signal) {
	_ = syscall.Kill(-s.cmd.Process.Pid, which) // it may have ended
}

// TakeOutput returns the process's standard output, for [Serve]. Whatever else is printed there from now on, by a driver too, goes to standard error.
func TakeOutput() (*os.File, error) {
	fd, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "standard output"), unix.Dup2(unix.Stderr, unix.Stdout)
}

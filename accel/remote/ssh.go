package remote

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// Waits are counted in ticks and not by the clock, so a program that was suspended does not blame the link for it.
const (
	tick        = 250 * time.Millisecond
	loginTicks  = 480 // two minutes, which is how long sshd waits for a password
	silentTicks = 80
	beatTicks   = 4
)

// An ssh is the process that carries a link.
type ssh struct {
	host   string
	cmd    *exec.Cmd
	input  io.WriteCloser
	pipe   *io.PipeReader // of its output, which ends when the process does
	output *bufio.Reader
	stderr transcript
	ended  chan struct{}
}

// logIn runs `tinyrepl lend` on a host, and returns when that has greeted. Meanwhile ssh has the terminal, for its questions.
// It is no part of this program's process group, so a later Ctrl-C does not reach it.
func logIn(host string) (*ssh, error) {
	// The options undo what a user's configuration may ask of an interactive login: a terminal, forwarded ports and a command.
	cmd := exec.Command("ssh", "-T", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none", "--", host, "tinyrepl", "lend")
	pipe, output := io.Pipe()
	s := &ssh{host: host, cmd: cmd, pipe: pipe, output: bufio.NewReaderSize(pipe, maxPreamble), ended: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, &s.stderr, time.Second // a ControlMaster may keep the pipes open
	takeTerminalBack := s.setApart()
	defer takeTerminalBack()
	var err error
	if s.input, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run ssh: %w", err)
	}
	go func() {
		_ = cmd.Wait() // its ProcessState tells
		close(s.ended)
		output.Close()
	}()
	if err := s.awaitGreeting(); err != nil {
		s.stop()
		return nil, err
	}
	s.stderr.show()
	s.stderr.forget()
	return s, nil
}

func (s *ssh) awaitGreeting() error {
	var preamble transcript
	greeted := make(chan error, 1)
	go func() {
		far, err := readGreeting(s.output, &preamble)
		if err == nil {
			err = thisBuild().agrees(far)
		}
		greeted <- err
	}()
	ticker, interrupted := time.NewTicker(tick), goroutine.Interrupted()
	defer ticker.Stop()
	for range loginTicks {
		select {
		case err := <-greeted:
			if errors.Is(err, io.EOF) {
				return s.whyNoGreeting(preamble.lines())
			}
			return err
		case <-interrupted:
			return goroutine.ErrInterrupted
		case <-ticker.C:
			s.stderr.show() // which may ask the user to approve the login somewhere
			s.resume()
		}
	}
	return fmt.Errorf("tinyrepl has not started there in %v: the machine does not answer, or ssh or a login script waits for input%s",
		loginTicks*tick, quote(last(append(s.stderr.lines(), preamble.lines()...))))
}

// whyNoGreeting explains the end of ssh.
func (s *ssh) whyNoGreeting(printed []string) error {
	said := s.stderr.lines()
	switch status := s.cmd.ProcessState.ExitCode(); {
	case status == 255:
		return fmt.Errorf("ssh cannot log in%s", quote(last(said)))
	case status == 127:
		return fmt.Errorf("there is no tinyrepl on the PATH there; `ssh %s tinyrepl version` must work%s", s.host, quote(last(said)))
	case strings.Contains(strings.Join(said, "\n"), `unexpected argument "lend"`):
		return errors.New("the tinyrepl there is an older version, which cannot lend its devices; install the same on both machines")
	case status >= 0 && len(printed) > 0:
		return fmt.Errorf("a login script or a forced command there has printed text, and tinyrepl has not started%s", quote(last(append(said, printed...))))
	}
	return fmt.Errorf("ssh has ended (%v) before tinyrepl started there%s", s.cmd.ProcessState, quote(last(said)))
}

// whyEnded explains the end of ssh after the greeting. A crash tells its cause first.
func (s *ssh) whyEnded() error {
	said := s.stderr.lines()
	return fmt.Errorf("ssh has ended (%v)%s", s.cmd.ProcessState, quote(said[:min(len(said), maxQuoted)]))
}

// stop ends ssh, and with it the far process.
func (s *ssh) stop() {
	s.input.Close()
	s.pipe.Close()
	for _, force := range []bool{false, true} { // at first it may put the terminal's echo back on
		select {
		case <-s.ended:
			return
		default:
			s.kill(force)
		}
		select {
		case <-s.ended:
		case <-time.After(2 * time.Second):
		}
	}
}

const maxQuoted = 4 // lines

func last(lines []string) []string { return lines[max(len(lines)-maxQuoted, 0):] }

// quote returns lines as the end of a message.
func quote(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return fmt.Sprintf(": %.600s", strings.Join(lines, "; "))
}

// A transcript keeps what a process has printed, or the end of that if it is long.
type transcript struct {
	mu    sync.Mutex
	text  []byte
	shown int
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	excess := max(len(t.text)-maxPreamble, 0)
	t.text, t.shown = t.text[excess:], max(t.shown-excess, 0)
	return len(data), nil
}

func (t *transcript) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return linesOf(string(t.text))
}

// show tells the user the whole lines that are new. It is for whoever waits for the link, so it never writes over a prompt.
func (t *transcript) show() {
	t.mu.Lock()
	text := string(t.text[t.shown:])
	text = text[:strings.LastIndexByte(text, '\n')+1]
	t.shown += len(text)
	t.mu.Unlock()
	for _, line := range linesOf(text) {
		fault.Note("%s", line)
	}
}

// forget drops what has been shown.
func (t *transcript) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text, t.shown = t.text[t.shown:], 0
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
)

// patience bounds a wait for output, so that a failure does not hang.
const patience = 20 * time.Second

// console is the command on a pseudo-terminal.
type console struct {
	testing.TB
	cmd     *exec.Cmd
	pty     *os.File
	output  chan string
	unread  string
	answers atomic.Bool // it tells where the cursor is
}

func openConsole(t testing.TB, env ...string) *console {
	c := &console{TB: t, cmd: tinyrepl(t), output: make(chan string)}
	c.cmd.Env = append(append(c.cmd.Env, "TERM=xterm", "NO_COLOR=", "INPUTRC=/dev/null"), env...)
	var err error
	if c.pty, err = pty.StartWithSize(c.cmd, &pty.Winsize{Rows: 40, Cols: 100}); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(c.output)
		buffer := make([]byte, 4096)
		for n, err := c.pty.Read(buffer); err == nil; n, err = c.pty.Read(buffer) {
			if c.answers.Load() && strings.Contains(string(buffer[:n]), "\x1b[6n") {
				fmt.Fprint(c.pty, "\x1b[2;6R")
			}
			c.output <- string(buffer[:n])
		}
	}()
	c.await(`\[1\]> `)
	return c
}

// await reads the output up to the next match of a pattern.
func (c *console) await(pattern string) {
	c.Helper()
	deadline := time.After(patience)
	for {
		if match := regexp.MustCompile(pattern).FindStringIndex(c.unread); match != nil {
			c.unread = c.unread[match[1]:]
			return
		}
		select {
		case text, open := <-c.output:
			if c.unread += text; open {
				continue
			}
		case <-deadline:
		}
		c.Fatalf("no %q in %q", pattern, c.unread)
	}
}

// press types keys, and waits for each pattern in turn.
func (c *console) press(keys string, patterns ...string) {
	c.Helper()
	if _, err := c.pty.WriteString(keys); err != nil {
		c.Fatal(err)
	}
	for _, pattern := range patterns {
		c.await(pattern)
	}
}

func (c *console) leave() {
	c.Helper()
	c.press("\x04")
	timer := time.AfterFunc(patience, func() { _ = c.cmd.Process.Kill() })
	defer timer.Stop()
	for range c.output {
	}
	if err := c.cmd.Wait(); err != nil {
		c.Error(err)
	}
	c.pty.Close()
}

func TestTerminal(t *testing.T) {
	const up, left, ctrlC, ctrlR = "\x1b[A", "\x1b[D", "\x03", "\x12"
	cache := "TINY_CACHE=" + t.TempDir()
	c := openConsole(t, cache)
	c.press("total := 6000\r", `\[2\]> `)
	c.press("for range 3 {\r", "\x1b\\[35mfor")
	c.press("total += 7\r}\r", `\[3\]> `)
	c.press("tot\t\r", "6021\r\n", `\[4\]> `)
	c.press("strings.Repea\t(\"é\", 3)\r", "ééé\r\n", `\[5\]> `)
	c.press("new(sync.Mutex).\t", "TryLock")
	c.press("Tr\t()\r", "true\r\n", `\[6\]> `)
	c.press("abandoned"+ctrlC, `\^C`, `\[6\]> `)
	c.press("\x1b[200~a := 400\n\tb := a + 4\nb * 2\x1b[201~\r", "808\r\n", `\[7\]> `)
	c.press(up+left+"1"+up+"-\r", "-4752\r\n", `\[8\]> `)
	c.press("?strings.Cut\r", "Cut slices s", `\[9\]> `)
	c.press("for { total++; if total == 6030 { fmt.Println(total) } }\r", "6030\r\n")
	c.press(ctrlC, "interrupted", `\[10\]> `)
	c.press("total > 6000\r", "true\r\n", `\[11\]> `)
	c.press("12345 * 2\r", "24690\r\n", `\[12\]> `)
	c.press("undefined\r", "undefined: undefined", `\[13\]> `)
	c.leave()

	c = openConsole(t, cache)
	c.press(ctrlR+"2345", "12345")
	c.press("\r\r", "24690\r\n", `\[2\]> `)
	c.leave()
}

func TestHistoryOutlivesTheProcess(t *testing.T) {
	dir := t.TempDir()
	inputrc := filepath.Join(dir, "inputrc")
	if err := os.WriteFile(inputrc, []byte("set history-size 1\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	env := []string{"TINY_CACHE=" + dir, "INPUTRC=" + inputrc}
	const fatal = "self, _ := os.FindProcess(os.Getpid()); self.Kill()\r"
	for term, cells := range map[string][]string{
		"dumb":  {"len(`" + strings.Repeat(strings.Repeat("x", 99)+"\r", 700) + "`)\r", "111 * 2\r"},
		"xterm": {"1\r", "333 * 2\r"},
	} {
		c := openConsole(t, append(env, "TERM="+term)...)
		for i, code := range cells {
			go fmt.Fprint(c.pty, code) // its echo must be read meanwhile
			c.await(fmt.Sprintf(`\[%d\]> `, i+2))
		}
		c.press(fatal)
		for range c.output {
		}
		_ = c.cmd.Wait() // it was killed
		c.pty.Close()
	}
	c := openConsole(t, env...)
	c.press("\x1b[A", "FindProcess")
	c.press("\x03", `\^C`, `\[1\]> `)
	c.press("\x12111 ", "111")
	c.press("\r\r", "222\r\n", `\[2\]> `)
	c.press("\x12333 ", "333")
	c.press("\r\r", "666\r\n", `\[3\]> `)
	c.leave()
}

func TestTerminalThatAnswers(t *testing.T) {
	c := openConsole(t, "TINY_CACHE="+t.TempDir())
	c.await("\x1b\\[5n")
	c.answers.Store(true)
	c.press("\x1b[0nstrings.Ha\t", "\x1b\\[6n", "HasSuffix")
	c.press("S\t(`ab`, `b`)\r", "true\r\n", `\[2\]> `)
	c.leave()
}

func TestPlainTerminal(t *testing.T) {
	c := openConsole(t, "TERM=dumb", "TINY_CACHE="+t.TempDir())
	c.press("func twice(n int) int {\n", `\.\.\. `)
	c.press("return 2 * n }\n", `\[2\]> `)
	c.press("fmt.Println(twice(21)); select {}\n", "42\r\n")
	c.press("\x03", "interrupted", `\[3\]> `)
	if strings.Contains(c.unread, "\x1b") {
		t.Errorf("an escape sequence in %q", c.unread)
	}
	c.leave()
}

func BenchmarkFirstPrompt(b *testing.B) {
	cache := "TINY_CACHE=" + b.TempDir()
	for b.Loop() {
		openConsole(b, cache).leave()
	}
}

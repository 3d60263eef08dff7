//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/testenv/far"
)

func TestDevicesOfAnotherMachine(t *testing.T) {
	m := far.Fake(t, "")
	list := tinyrepl(t, "devices")
	list.Env = append(list.Env, "TINY_DEVICE="+m.Device+"/cpu")
	if said, err := list.CombinedOutput(); err != nil || !strings.Contains(string(said), "on another machine") {
		t.Errorf("%v: %s", err, said)
	}
	if said, err := tinyrepl(t, "devices", "--check", m.Device+"/cpu").CombinedOutput(); err != nil || !strings.Contains(string(said), "on the CPU") {
		t.Errorf("%v: %s", err, said)
	}
}

func TestCtrlCEndsAWaitButNotTheLink(t *testing.T) {
	m := far.Fake(t, "")
	signal := func(s syscall.Signal) {
		if err := syscall.Kill(m.PID(), s); err != nil {
			t.Fatal(err)
		}
	}
	c := openConsole(t, "TINY_CACHE="+t.TempDir())
	c.press("%device "+m.Device+"/cpu\r", `\[2\]> `)
	c.press("x := tensor.Ones(1).Mul(4321).Realize()\r", `\[3\]> `)
	signal(syscall.SIGSTOP)
	c.press("func() { defer fmt.Println(100 + 2); fmt.Println(100 + 1); x.Item() }()\r", "101\r\n")
	c.press("\x03", "102\r\n", "interrupted", `\[4\]> `)
	signal(syscall.SIGCONT)
	c.press("x.Item() + 1\r", "4322\r\n", `\[5\]> `)

	signal(syscall.SIGKILL)
	c.press("x.Item()\r", "is lost", `\[6\]> `)
	c.press("%device "+m.Device+"/cpu\r", `\[7\]> `)
	c.press("tensor.Ones(1).Item() + 776\r", "777\r\n", `\[8\]> `)
	c.leave()
}

func TestQuestionsOfSSHReachTheTerminal(t *testing.T) {
	m := far.BehindSSHD(t, 0, "BatchMode no", "StrictHostKeyChecking ask")
	if err := os.Remove(filepath.Join(m.Folder, "known_hosts")); err != nil {
		t.Fatal(err)
	}
	if said, err := exec.Command("ssh-keygen", "-p", "-a", "1", "-P", "", "-N", "open sesame", "-f", filepath.Join(m.Folder, "key")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	c := openConsole(t, "TINY_CACHE="+t.TempDir())
	connect := fmt.Sprintf("x := tensor.Ones(1).To(%q).Realize()\r", m.Device+"/cpu")
	c.press(connect, `continue connecting`)
	c.press("\x03\r", `\[2\]> `) // a signal that ssh gets between its question and its read takes effect only after a line
	c.press(connect, `continue connecting`)
	c.press("yes\r", "Enter passphrase")
	c.press("open sesame\r", `\[3\]> `)
	c.press("fmt.Println(100 + 1); for { x.Add(1).Item() }\r", "101\r\n")
	c.press("\x03", "interrupted", `\[4\]> `)
	c.press("x.Item() + 776\r", "777\r\n", `\[5\]> `)
	c.leave()
	for start := time.Now(); syscall.Kill(m.PID(), 0) == nil; time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatal("the far process has outlived the REPL")
		}
	}
}

//go:build unix

package display

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

// onTerminal returns what fn writes to a pseudo-terminal of a width.
func onTerminal(t *testing.T, columns uint16, fn func()) string {
	t.Setenv("TERM", "xterm")
	outside, inside, err := pty.Open()
	if err == nil {
		err = pty.Setsize(inside, &pty.Winsize{Rows: 24, Cols: columns})
	}
	if err != nil {
		t.Fatal(err)
	}
	defer outside.Close()
	output := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(outside) // ends in an error on Linux
		output <- data
	}()
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = inside, inside
	fn()
	os.Stdout, os.Stderr = stdout, stderr
	inside.Close()
	return string(<-output)
}

var token = regexp.MustCompile(`(?s)\x1b\[[?0-9]*[A-Za-z]|\x1b.|.`)

// emulate returns what an endless terminal shows after some output.
func emulate(output string) string {
	var (
		lines                = make([][]string, 100)
		x, y, savedX, savedY int
	)
	for _, s := range token.FindAllString(output, -1) {
		switch {
		case s == "\r":
			x = 0
		case s == "\n" || s == down:
			y++
		case s == saveCursor:
			savedX, savedY = x, y
		case s == restoreCursor:
			x, y = savedX, savedY
		case s == eraseBelow:
			lines[y] = lines[y][:min(x, len(lines[y]))]
			clear(lines[y+1:])
		case s[0] == '\x1b' && s[len(s)-1] == 'A':
			n, _ := strconv.Atoi(s[2 : len(s)-1])
			y -= n
		case s[0] != '\x1b':
			lines[y] = append(lines[y], make([]string, max(0, x+1-len(lines[y])))...)
			lines[y][x] = s
			x++
		}
	}
	var shown strings.Builder
	for _, line := range lines {
		shown.WriteString(strings.Join(line, "") + "\n")
	}
	return strings.TrimRight(shown.String(), "\n")
}

type words string

func (w *words) Text(Screen) string { return string(*w) }
func (w *words) Rich() Bundle       { return nil }

func TestLiveTextSparesWhatIsPrinted(t *testing.T) {
	for stop, want := range []string{
		"\nplot 1\naxis",
		"printed\n\nplot 1\naxis",
		"printed\nhalf a \nplot 1\naxis\nbar",
		"printed\nhalf a line\none\ntwo\n\nplot 1\naxis\nbar",
		"printed\nhalf a line\none\ntwo\nplot 2\naxis\nbar",
	} {
		plot := words("plot 1\naxis")
		live := &Live{Content: &plot}
		steps := []func(){
			live.Changed,
			func() { fmt.Println("printed"); Print("") },
			func() { fmt.Print("half a "); (&Live{Content: new(words("bar"))}).Changed() },
			func() { Print("line\none\ntwo\n") },
			func() { plot = "plot 2\naxis"; Settle() },
		}
		output := onTerminal(t, 80, func() {
			for _, step := range steps[:stop+1] {
				step()
			}
			open, painted = nil, false
		})
		if got := emulate(output); got != want {
			t.Errorf("after step %d the terminal shows %q, want %q", stop, got, want)
		}
	}
}

func TestBarOnATerminal(t *testing.T) {
	for columns, want := range map[uint16]string{80: `^epoch 100% █{20} \(1000/1000\) \[\w+\] loss 1$`, 40: `^epoch 1000/1000 \[\S+\] loss 1$`} {
		got := emulate(onTerminal(t, columns, func() {
			bar := NewBar("epoch", 1000, func() string { return "loss 1" })
			for range 1001 {
				bar.Add(1)
			}
		}))
		if !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("at %d columns the terminal shows %q", columns, got)
		}
	}
}

func TestBarInALog(t *testing.T) {
	got := emulate(onTerminal(t, 80, func() {
		t.Setenv("TERM", "dumb")
		bar := NewBar("epoch", 4, func() string { return "" })
		for _, pauseIsOver := range []bool{false, true, false, true} {
			if pauseIsOver {
				bar.live.due = time.Time{}
			}
			bar.Add(1)
		}
	}))
	if !regexp.MustCompile(`^epoch 2/4 \S+\nepoch 4/4 \S+$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}

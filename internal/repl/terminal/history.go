package terminal

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/cachedir"
)

// history holds the cells that were typed, in all sessions. Its file has one on each line, quoted.
//
// The line editor only reads it. Its own file loses all that follows a cell of 64 KiB, and takes no
// more cells once it has the history-size of ~/.inputrc.
type history struct {
	path  string // empty if there is no cache folder, and the history lasts for this session
	cells []string
	torn  bool // whether the file ends within a line, as after a full disk
}

func openHistory() *history {
	dir, err := cachedir.Path()
	if err != nil {
		return &history{}
	}
	h := &history{path: filepath.Join(dir, "history")}
	text, _ := os.ReadFile(h.path) // there is none at first
	h.torn = len(text) > 0 && text[len(text)-1] != '\n'
	for line := range strings.SplitSeq(string(text), "\n") {
		if code, err := strconv.Unquote(line); err == nil {
			h.cells = append(h.cells, code)
		}
	}
	return h
}

// add is called before a cell runs, so that the cell is kept even if it ends the process.
func (h *history) add(code string) {
	if code = strings.TrimSpace(code); code == "" || len(h.cells) > 0 && code == h.cells[len(h.cells)-1] {
		return
	}
	h.cells = append(h.cells, code)
	if h.path == "" {
		return
	}
	line := strconv.Quote(code) + "\n"
	if h.torn {
		line, h.torn = "\n"+line, false
	}
	file, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = file.WriteString(line)
		file.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "note: the history is not kept:", err)
		h.path = ""
	}
}

// GetLine implements readline.History.
func (h *history) GetLine(i int) (string, error) {
	if i < 0 || i >= len(h.cells) {
		return "", fmt.Errorf("the history has no cell %d", i)
	}
	return h.cells[i], nil
}

// Len implements readline.History.
func (h *history) Len() int { return len(h.cells) }

// Write implements readline.History, and leaves the work to add.
func (h *history) Write(string) (int, error) { return h.Len(), nil }

// Dump implements readline.History.
func (h *history) Dump() any { return h.cells }

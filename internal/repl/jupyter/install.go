package jupyter

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
)

// Install registers this program as the kernel "tinyrepl", for the user or else under a prefix
// such as that of a Python environment. It returns the kernel's folder.
func Install(prefix string) (folder string, err error) {
	data := filepath.Join(prefix, "share", "jupyter")
	if prefix == "" {
		if data, err = userData(); err != nil {
			return "", err
		}
	}
	if folder, err = filepath.Abs(filepath.Join(data, "kernels", "tinyrepl")); err != nil {
		return "", err
	}
	program, err := os.Executable()
	if err = cmp.Or(err, os.MkdirAll(folder, 0o777)); err != nil {
		return "", err
	}
	if strings.Contains(program, string(filepath.Separator)+"go-build") { // `go run` made it, and will delete it
		if program, err = copyProgram(program, folder); err != nil {
			return "", err
		}
	}
	return folder, safefile.WriteFile(filepath.Join(folder, "kernel.json"), marshal(object{
		"argv":           []string{program, "kernel", "serve", "{connection_file}"},
		"display_name":   "Go (tinyrepl)",
		"language":       "go",
		"interrupt_mode": "message",
	}))
}

// userData returns the folder in which Jupyter looks for the user's kernels.
func userData() (string, error) {
	if folder := os.Getenv("JUPYTER_DATA_DIR"); folder != "" {
		return folder, nil
	}
	home, err := os.UserHomeDir()
	switch runtime.GOOS {
	case "darwin":
		return filepath.Join(home, "Library", "Jupyter"), err
	case "windows":
		return filepath.Join(os.Getenv("APPDATA"), "jupyter"), nil
	}
	if share := os.Getenv("XDG_DATA_HOME"); share != "" {
		return filepath.Join(share, "jupyter"), nil
	}
	return filepath.Join(home, ".local", "share", "jupyter"), err
}

// copyProgram copies a program into a folder, where an older copy may be running.
func copyProgram(program, folder string) (string, error) {
	data, err := os.ReadFile(program)
	if err != nil {
		return "", err
	}
	target := filepath.Join(folder, filepath.Base(program))
	if err := os.WriteFile(target+".new", data, 0o777); err != nil {
		return "", err
	}
	return target, os.Rename(target+".new", target)
}

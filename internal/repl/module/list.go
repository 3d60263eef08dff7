package module

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// A listing is what `go list` says of a package.
type listing struct {
	ImportPath, Name, Dir           string
	GoFiles, IgnoredGoFiles, SFiles []string
	EmbedFiles                      []string
	ImportMap                       map[string]string // for vendored imports
	Standard                        bool
	Module                          *struct {
		GoVersion string
		Main      bool
	}
	Error *struct{ Err string }
}

// withoutAssembly are the build tags by which libraries are asked for plain Go.
const withoutAssembly = "-tags=purego,noasm,safe,math_big_pure_go"

// list returns the listings of a package and of all that it depends on, by path.
func list(ctx context.Context, path string, flags ...string) (map[string]*listing, error) {
	const fields = "-json=ImportPath,Name,Dir,GoFiles,IgnoredGoFiles,SFiles,EmbedFiles,ImportMap,Standard,Module,Error"
	output, _, err := goCommand(ctx, append(append([]string{"list", "-e", "-deps", fields}, flags...), "--", path)...)
	if err != nil {
		return nil, err
	}
	listings := map[string]*listing{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		l := new(listing)
		if err := decoder.Decode(l); err != nil {
			return nil, fmt.Errorf("reading what `go list` printed: %w", err)
		}
		listings[l.ImportPath] = l
	}
	return listings, nil
}

// goCommand runs go in the working directory, for this process's platform and without cgo.
func goCommand(ctx context.Context, args ...string) (stdout, stderr []byte, err error) {
	var messages bytes.Buffer
	command := exec.CommandContext(ctx, "go", args...)
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	command.Stderr = &messages
	switch stdout, err = command.Output(); {
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, nil, errors.New("it is not built into tinyrepl, so it needs Go: install that from https://go.dev/dl, and put go on the PATH")
	case err != nil:
		return nil, nil, fmt.Errorf("`go %s` failed (%w): %s", args[0], err, strings.TrimSpace(messages.String()))
	}
	return stdout, messages.Bytes(), nil
}

// advice says how a package that go does not find might be meant.
func advice(ctx context.Context) string {
	output, _, _ := goCommand(ctx, "list", "-m") // the advice does without
	modules := strings.Fields(string(output))
	if len(modules) == 0 || modules[0] == "command-line-arguments" {
		return "start tinyrepl in a folder that has a go.mod, or make one with `go mod init NAME`"
	}
	return fmt.Sprintf("a package of your own is imported as %q, and another's needs `go get PATH` first", modules[0]+"/FOLDER")
}

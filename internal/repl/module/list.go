package module

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// A listing is what `go list` says of a package.
type listing struct {
	ImportPath, Name, Dir           string
	GoFiles, IgnoredGoFiles, SFiles []string
	CgoFiles, Imports               []string
	EmbedFiles                      []string
	ImportMap                       map[string]string // for vendored imports
	Standard                        bool
	Module                          *struct {
		GoVersion string
		Main      bool
	}
	Error *struct{ Err string }
}

func (l *listing) path(name string) string { return filepath.Join(l.Dir, name) }

// listPlain is list with the user's build tags, and those by which libraries are asked for plain Go.
func listPlain(ctx context.Context, path string) (map[string]*listing, error) {
	tags, _, err := goCommand(ctx, "list", "-f", `{{range context.BuildTags}}{{.}},{{end}}`, "unsafe")
	if err != nil {
		return nil, err
	}
	return list(ctx, path, "-tags="+strings.TrimSpace(string(tags))+"purego,noasm,safe,math_big_pure_go")
}

// list returns the listings of a package and of all that it depends on, by path.
func list(ctx context.Context, path string, flags ...string) (map[string]*listing, error) {
	const fields = "-json=ImportPath,Name,Dir,GoFiles,IgnoredGoFiles,SFiles,CgoFiles,Imports,EmbedFiles,ImportMap,Standard,Module,Error"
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

// goCommand runs go in the working directory, for this process's platform.
func goCommand(ctx context.Context, args ...string) (stdout, stderr []byte, err error) {
	var messages bytes.Buffer
	command := exec.CommandContext(ctx, "go", args...)
	command.Env = append(os.Environ(), "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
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

// mainModule returns the path and the Go version of the module around the working directory, or nothing.
func mainModule(ctx context.Context) (path, version string) {
	output, _, _ := goCommand(ctx, "list", "-m", "-f", "{{if .GoMod}}{{.Path}} go{{or .GoVersion 1.16}}{{end}}") // an error is no module
	_, _ = fmt.Sscan(string(output), &path, &version)
	return path, version
}

// notFound returns the error for a package that go does not find, for the reason that it gives.
func notFound(ctx context.Context, path, reason string) error {
	switch own, _ := mainModule(ctx); {
	case own == "":
		return fmt.Errorf("%s\nhint: start tinyrepl in a folder that has a go.mod, or make one with `go mod init NAME`", reason)
	case strings.HasPrefix(path, own+"/"):
		return fmt.Errorf("the module %s has no Go files in a folder %s", own, path[len(own)+1:])
	default:
		return fmt.Errorf("%s\nhint: a package of your own is imported as %q, and another's needs `go get PATH` first", reason, own+"/FOLDER")
	}
}

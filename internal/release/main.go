// Release builds an archive of the command for each platform, and a list of their checksums. In a checkout:
//
//	go run ./internal/release [-o FOLDER] [-kit] [OS/ARCH...]
//
// An archive holds the binary, the README and the licences of all that is linked in.
// With -kit it also holds bench/kit and all that it runs on a GPU, and the platform is by default linux/amd64 alone.
// The version is Go's name for the commit: its tag, if it has one. The same commit and Go give the same bytes.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const program = "./cmd/tinyrepl"

var platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

func main() {
	log.SetFlags(0)
	folder := flag.String("o", "dist", "the `folder` to write to")
	kit := flag.Bool("kit", false, "build the kit that tests and times a GPU")
	flag.Parse()
	pack := func(p platform, files []file) (file, error) { return p.pack("tinyrepl", files) }
	if *kit {
		platforms, pack = platforms[:1], platform.kit
	}
	if flag.NArg() > 0 {
		platforms = flag.Args()
	}
	if err := release(*folder, platforms, pack); err != nil {
		log.Fatal(err)
	}
}

func release(folder string, platforms []string, pack func(platform, []file) (file, error)) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	var sums []byte
	var archives []file // written last, since a new file in the checkout would mark the next build as dirty
	for _, name := range platforms {
		p, err := parsePlatform(name)
		if err != nil {
			return err
		}
		log.Print("building ", name)
		files, err := p.files()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		archive, err := pack(p, files)
		if err != nil {
			return err
		}
		archives, sums = append(archives, archive), fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive.data), archive.name)
	}
	for _, f := range append(archives, file{"SHA256SUMS", 0o666, sums}) {
		if err := os.WriteFile(filepath.Join(folder, f.name), f.data, f.mode); err != nil {
			return err
		}
	}
	return nil
}

type platform struct{ os, arch string }

func parsePlatform(name string) (platform, error) {
	system, arch, _ := strings.Cut(name, "/")
	if system == "" || arch == "" {
		return platform{}, fmt.Errorf("%q is not a platform such as linux/amd64", name)
	}
	return platform{system, arch}, nil
}

// goTool returns what the go command prints when it builds for p, and for any processor of that kind.
func (p platform) goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off")
	cmd.Stderr = os.Stderr
	return cmd.Output()
}

// link builds a package, with "build" or another verb of the go command, and returns the program under a name.
func (p platform) link(name, pkg string, verb ...string) (file, error) {
	scratch, err := os.MkdirTemp("", "release")
	if err != nil {
		return file{}, err
	}
	defer os.RemoveAll(scratch)
	if p.os == "windows" {
		name += ".exe"
	}
	binary := filepath.Join(scratch, name)
	if _, err := p.goTool(append(verb, "-trimpath", "-buildvcs=auto", "-ldflags=-s", "-o", binary, pkg)...); err != nil {
		return file{}, err
	}
	data, err := os.ReadFile(binary)
	return file{name, 0o755, data}, err
}

// files builds what goes in the archive.
func (p platform) files() ([]file, error) {
	binary, err := p.link("tinyrepl", program, "build")
	if err != nil {
		return nil, err
	}
	text, err := p.notices(program)
	if err != nil {
		return nil, err
	}
	files := []file{{"NOTICES.txt", 0o644, text}, binary}
	for _, name := range []string{"README.md", "LICENSE"} {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, 0o644, data})
	}
	return files, nil
}

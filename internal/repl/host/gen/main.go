// Gen writes the package symbols: for each package that scripts may import, a table of its
// compiled functions, variables and types, and a stub of its declarations with their comments.
//
// It runs in the folder of that package. It does not import it, so it works when a change to
// the API has left the old tables broken.
package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"go/types"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/tinyrepl/tinyrepl"

// standard lists the packages of the standard library that scripts may import.
var standard = strings.Fields(`
	archive/tar archive/zip bufio bytes cmp compress/bzip2 compress/flate compress/gzip compress/zlib
	container/heap container/list container/ring context crypto/md5 crypto/rand crypto/sha1
	crypto/sha256 crypto/sha512 encoding encoding/base32 encoding/base64 encoding/binary encoding/csv
	encoding/hex encoding/json errors flag fmt hash hash/adler32 hash/crc32 hash/crc64 hash/fnv html
	image image/color image/color/palette image/draw image/gif image/jpeg image/png io io/fs io/ioutil
	iter log log/slog maps math math/big math/bits math/cmplx math/rand math/rand/v2 mime net net/http
	net/url os os/exec os/signal path path/filepath reflect regexp runtime runtime/debug slices sort
	strconv strings sync sync/atomic text/scanner text/tabwriter text/template time unicode
	unicode/utf16 unicode/utf8`)

// library lists the project's folders whose packages scripts may import.
var library = strings.Fields("tensor nn optim jit datasets state show distributed distributions mount models")

func main() {
	files, err := generate(".")
	if err == nil {
		err = write(".", files)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// load returns the importable packages by path.
func load(dir string) (map[string]*packages.Package, error) {
	config := &packages.Config{
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedTypes,
		Dir:  dir,
		Env:  append(os.Environ(), "GOOS=linux", "GOARCH=amd64"),
	}
	project, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles, Dir: dir}, module+"/...")
	if err != nil {
		return nil, err
	}
	paths := append(slices.Clone(standard), module+"/accel") // but not the back ends below it
	for _, p := range project {
		folders := strings.Split(strings.TrimPrefix(p.PkgPath, module+"/"), "/")
		if slices.Contains(library, folders[0]) && !slices.Contains(folders, "internal") &&
			!slices.Contains(folders, "scripts") && p.Name != "main" && len(p.GoFiles) > 0 {
			paths = append(paths, p.PkgPath)
		}
	}
	loaded, err := packages.Load(config, paths...)
	if err != nil {
		return nil, err
	}
	byPath := map[string]*packages.Package{}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, p.Errors[0]
		}
		byPath[p.PkgPath] = p
	}
	return byPath, nil
}

func isStandard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(first, ".")
}

func fileName(path string) string {
	return strings.ReplaceAll(strings.TrimPrefix(path, module+"/"), "/", "-")
}

// generate returns the content of each generated file by its name. Each of the project's packages
// has its own files. The standard library, which seldom changes, has one table and one archive.
func generate(dir string) (map[string][]byte, error) {
	importable, err := load(dir)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	stubs := newStubs()
	var std []*types.Package
	for _, path := range slices.Sorted(maps.Keys(importable)) {
		p := importable[path]
		if err := stubs.addPackage(p); err != nil {
			return nil, err
		}
		if isStandard(path) {
			std = append(std, p.Types)
		} else if files[fileName(path)+".gen.go"], err = table(importable, p.Types); err != nil {
			return nil, err
		}
	}
	if files["std.gen.go"], err = table(importable, std...); err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	z := zip.NewWriter(&archive)
	sources := stubs.sources()
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		if !isStandard(path) {
			files["stubs/"+fileName(path)+".txt"] = sources[path]
		} else if w, err := z.Create(fileName(path) + ".txt"); err != nil {
			return nil, err
		} else if _, err := w.Write(sources[path]); err != nil {
			return nil, err
		}
	}
	err = z.Close()
	files["stubs/std.zip"] = archive.Bytes()
	return files, err
}

// stale lists the generated files in dir that differ from files, or are not among them.
func stale(dir string, files map[string][]byte) []string {
	names := slices.Collect(maps.Keys(files))
	for _, pattern := range []string{"*.gen.go", "stubs/*"} {
		found, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range found {
			name, _ := filepath.Rel(dir, path)
			names = append(names, filepath.ToSlash(name))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		old, _ := os.ReadFile(filepath.Join(dir, name))
		if strings.HasSuffix(name, ".zip") {
			return declarations(old) == declarations(files[name])
		}
		return files[name] != nil && bytes.Equal(old, files[name])
	})
}

// declarations returns the text of an archive of stubs without its comments, which are all that
// differs between two patch releases of Go.
func declarations(archive []byte) string {
	z, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return ""
	}
	var all, kept bytes.Buffer
	for _, file := range z.File {
		if r, err := file.Open(); err == nil {
			_, _ = all.ReadFrom(r) // a damaged archive just differs
		}
	}
	for line := range strings.Lines(all.String()) {
		if !strings.HasPrefix(strings.TrimSpace(line), "//") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func write(dir string, files map[string][]byte) (err error) {
	for _, name := range stale(dir, files) {
		if path := filepath.Join(dir, name); files[name] == nil {
			err = os.Remove(path)
		} else {
			err = os.WriteFile(path, files[name], 0o644)
		}
		if err != nil {
			return fmt.Errorf("updating %s: %w", name, err)
		}
	}
	return nil
}

package datasets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/tinyrepl/tinyrepl/internal/archive"
	"github.com/tinyrepl/tinyrepl/internal/cachedir"
	"github.com/tinyrepl/tinyrepl/internal/download"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var downloader = download.NewClient()

// Dir reads a well-known data set from the files in a folder, and downloads nothing.
// An empty path changes nothing, so it can come from a flag.
// The files may be packed or not, or in torchvision's MNIST/raw layout. No checksum applies, and an IDX file may have 2 GiB.
func Dir(path string) Option { return Option{"Dir", func(s *settings) { s.dir = path }} }

// Mirrors gives Fetch more addresses of the same file. For a well-known data set it gives the
// addresses of folders that hold its files, which take the place of the usual ones.
func Mirrors(urls ...string) Option {
	urls = slices.Clone(urls)
	return Option{"Mirrors", func(s *settings) { s.mirrors = append(s.mirrors, urls...) }}
}

// SHA256 makes Fetch accept only a file with this checksum, in hexadecimal.
func SHA256(sum string) Option {
	if b, err := hex.DecodeString(sum); err != nil || len(b) != sha256.Size {
		panic(tensor.Errorf("SHA256", "%q is not 64 hexadecimal digits", sum))
	}
	return Option{"SHA256", func(s *settings) { s.checksum = sum }}
}

// Header makes Fetch send an HTTP header, such as a token, to the host of its URL. No mirror gets
// it, nor another host to which a redirect leads.
func Header(name, value string) Option {
	return Option{"Header", func(s *settings) { s.header.Add(name, value) }}
}

// Unpack makes Fetch return the folder that a zip or tar file unpacks to, or the file that any
// other gzip or zstd file does.
// An entry or a link that leads out of the folder is an error. So is a zstd window over 128 MiB, or an unpacked size over 64
// MiB plus 200 times the file's, where each entry counts 4 KiB more. Archives inside are left packed.
func Unpack() Option { return Option{"Unpack", func(s *settings) { s.unpack = true }} }

// Fetch downloads a file into the cache, unless it is there already, and returns its path.
// It shows progress, tries again after a failure, and continues a download that was cut off.
// A web page is an error, unless the URL ends in .html or Header says "Accept: text/html".
// It takes the options Mirrors, SHA256, Header and Unpack.
//
// Each address gets five tries, and more while they make progress. The pause doubles from half a second, or follows
// Retry-After, up to a minute, and 30 seconds without a byte end a try. A download continues only if a checksum, an ETag or a
// date shows that the file is the same. Processes that want the same file take turns, and it appears only when it is whole.
// HTTPS_PROXY, HTTP_PROXY and NO_PROXY apply, and a redirect from https to http is refused.
func Fetch(url string, opts ...Option) (path string, err error) {
	s := settingsFor("Fetch", opts, "Mirrors", "SHA256", "Header", "Unpack")
	file := download.File{URLs: append([]string{url}, s.mirrors...), Header: s.header}
	if s.checksum != "" {
		file.Verify = download.SHA256(s.checksum)
	}
	name, err := fileName(url)
	if err != nil {
		return "", err
	}
	key := sha256.Sum256([]byte(url))
	folder, err := cachedir.Path("downloads", hex.EncodeToString(key[:12]))
	if err != nil {
		return "", err
	}
	file.Path = filepath.Join(folder, name)
	if err := downloader.Get(context.Background(), file); err != nil {
		return "", err
	}
	if s.unpack {
		return unpack(file.Path)
	}
	return file.Path, nil
}

// fileName returns the last part of a URL's path, as a name that any file system takes.
func fileName(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("cannot download %q: it is not an http or https address", download.Redact(address))
	}
	name := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(`<>:"/\|?*`, r) {
			return '_'
		}
		return r
	}, path.Base(strings.Trim(u.Path, "/")))
	if name = strings.Trim(name, ". "); len(name) > 200 || !filepath.IsLocal(name) {
		return "file", nil
	}
	return name, nil
}

// unpack unpacks a downloaded file beside it, once for each version of it.
func unpack(file string) (string, error) {
	info, err := os.Stat(file)
	if err != nil {
		return "", err
	}
	name := filepath.Base(file)
	for _, suffix := range []string{".gz", ".zst", ".tgz", ".tar", ".zip"} {
		if rest := strings.TrimSuffix(name, suffix); rest != "" {
			name = rest
		}
	}
	target := filepath.Join(filepath.Dir(file), fmt.Sprintf("unpacked-%x-%x", info.Size(), info.ModTime().Unix()), name)
	if exists(target) {
		return target, nil
	}
	unlock, err := download.Lock(context.Background(), target)
	if err != nil {
		return "", err
	}
	defer unlock()
	if !exists(target) {
		if err := archive.Extract(file, target); err != nil {
			return "", err
		}
	}
	return target, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// A remote says where the files of a well-known data set are.
type remote struct {
	folder  string   // in the cache
	mirrors []string // of the folder
	files   []remoteFile
}

type remoteFile struct {
	name   string
	verify func(path string) error
}

// locate returns the folder that Dir names, or else downloads the files and returns theirs.
func (r remote) locate(op string, opts []Option) (folder string, err error) {
	s := settingsFor(op, opts, "Dir", "Mirrors")
	if s.dir != "" {
		info, err := os.Stat(s.dir)
		if err == nil && !info.IsDir() {
			err = fmt.Errorf("%s is a file; Dir takes the folder that holds it", s.dir)
		}
		return s.dir, err
	}
	if s.mirrors != nil {
		r.mirrors = s.mirrors
	}
	if folder, err = cachedir.Path("datasets", r.folder); err != nil {
		return "", err
	}
	for i, f := range r.files {
		file := download.File{Path: filepath.Join(folder, f.name), Verify: f.verify}
		for _, mirror := range r.mirrors {
			file.URLs = append(file.URLs, strings.TrimSuffix(mirror, "/")+"/"+f.name)
		}
		if err := downloader.Get(context.Background(), file); err != nil {
			for _, later := range r.files[i+1:] {
				err = fmt.Errorf("%w\nand likewise %s", err, later.name)
			}
			return "", err
		}
	}
	return folder, nil
}

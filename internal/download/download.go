// Package download gets files over HTTP, in spite of servers that fail, stall or hang up.
package download

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A File says what to download, and where to.
type File struct {
	URLs   []string // mirrors of the same bytes, the best first
	Path   string
	Header http.Header // sent to the host of the first URL alone
	// Verify, if it is not nil, says what is wrong with a copy of the file.
	Verify func(path string) error
	Quiet  bool // whether to show no progress bar
}

// A Client holds the settings of downloads.
type Client struct {
	Transport *http.Transport
	Tries     int           // of each mirror, not counting those that got further
	Pause     time.Duration // after the first round of tries; it doubles each round
	MaxPause  time.Duration
	Stall     time.Duration // the longest wait for a byte
}

// NewClient returns the usual settings. They obey HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func NewClient() *Client {
	return &Client{
		Transport: &http.Transport{
			Proxy:              http.ProxyFromEnvironment,
			DisableCompression: true, // offsets and checksums are those of the file itself
			ForceAttemptHTTP2:  true,
			IdleConnTimeout:    time.Minute,
		},
		Tries: 5, Pause: 500 * time.Millisecond, MaxPause: time.Minute, Stall: 30 * time.Second,
	}
}

// Get makes sure that f.Path holds a verified copy of the file. Processes that want the same path take turns.
func (c *Client) Get(ctx context.Context, f File) error {
	if f.verify(f.Path) == nil {
		return nil // with no lock, so a cache may be read-only
	}
	unlock, err := Lock(ctx, f.Path)
	if err != nil {
		return err
	}
	defer unlock()
	flaw := f.verify(f.Path)
	if flaw == nil {
		return nil
	}
	failures := []error{errors.New("TINY_OFFLINE is set")}
	if os.Getenv("TINY_OFFLINE") == "" {
		if failures = c.tryMirrors(ctx, f); failures == nil {
			return nil
		}
	}
	if !errors.Is(flaw, fs.ErrNotExist) {
		failures = append(failures, fmt.Errorf("the copy that is there already is damaged: %w", flaw))
	}
	return fmt.Errorf("cannot download %s:\n%w\nTo do without the network, get %s elsewhere and save it as %s",
		filepath.Base(f.Path), errors.Join(failures...), Redact(f.URLs[0]), f.Path)
}

func (f File) verify(path string) error {
	if _, err := os.Stat(path); err != nil || f.Verify == nil {
		return err
	}
	return f.Verify(path)
}

// A mirror is the state of one of a file's URLs.
type mirror struct {
	url   string
	tries int // that are left
	err   error
}

// tryMirrors returns nil, or the last failure of each mirror.
func (c *Client) tryMirrors(ctx context.Context, f File) (failures []error) {
	t := &transfer{Client: c, file: f, part: f.Path + ".part"}
	defer t.endBar()
	mirrors := make([]mirror, len(f.URLs))
	for i, u := range f.URLs {
		mirrors[i] = mirror{url: u, tries: c.Tries}
	}
	for pause := c.Pause; ; pause *= 2 {
		var asked time.Duration
		for i := range mirrors {
			m := &mirrors[i]
			if m.tries == 0 {
				continue
			}
			before := t.furthest
			if m.err = t.try(ctx, m.url); m.err == nil {
				return nil
			}
			if status, ok := errors.AsType[*StatusError](m.err); ok && !isFinal(status) {
				asked = max(asked, status.RetryAfter())
			}
			switch {
			case isFinal(m.err) || ctx.Err() != nil:
				m.tries = 0
			case t.furthest > before:
				pause = c.Pause
			default:
				m.tries--
			}
		}
		if !slices.ContainsFunc(mirrors, func(m mirror) bool { return m.tries > 0 }) {
			break
		}
		if err := c.Wait(ctx, pause, asked); err != nil {
			return []error{err}
		}
	}
	for _, m := range mirrors {
		failures = append(failures, fmt.Errorf("%s: %w", Redact(m.url), m.err))
	}
	return failures
}

// Lock waits until no other process or goroutine holds the lock of path, and takes it.
// It makes the folder of path if need be.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(path+".lock", flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fault.Note("waiting for another download of %s", display.Printable(filepath.Base(path)))
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// SHA256 returns a File.Verify for a checksum in hexadecimal.
func SHA256(want string) func(path string) error {
	return func(path string) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return CheckSHA256(f, want)
	}
}

// CheckSHA256 reads r to its end, and fails unless it has the checksum.
func CheckSHA256(r io.Reader, want string) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, r); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("its SHA-256 checksum is %s, not %s", got, want)
	}
	return nil
}

// Redact returns a URL without its password and its query, which may hold a key.
func Redact(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	u.User = nil
	if u.RawQuery != "" {
		u.RawQuery = "..."
	}
	return cmp.Or(u.String(), address)
}

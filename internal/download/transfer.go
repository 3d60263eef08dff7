package download

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/display"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A transfer gathers a file in a part file, which outlives a failed try and a killed process.
// Beside that lies a tag file, which says what version of the file it is a part of.
type transfer struct {
	*Client
	file     File
	part     string
	furthest int64 // the most bytes that the part has had

	bar       *display.Bar
	shown     int64
	announced bool // in the program's log, in place of a bar
}

// try continues the transfer from a mirror, and puts the file in place if that completes it.
func (t *transfer) try(ctx context.Context, address string) error {
	resumed, err := t.receive(ctx, address)
	if err != nil {
		return err
	}
	if err := t.file.verify(t.part); err != nil {
		t.discard()
		if err = fmt.Errorf("the wrong bytes came: %w", err); !resumed {
			return finalError{err}
		}
		return err // the fault may have been in the earlier part
	}
	if err := os.Rename(t.part, t.file.Path); err != nil {
		return finalError{err}
	}
	t.discard()
	return nil
}

func (t *transfer) discard() {
	os.Remove(t.part)
	os.Remove(t.part + ".tag")
}

// receive completes the part, and reports whether it kept earlier bytes.
func (t *transfer) receive(ctx context.Context, address string) (resumed bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(t.Stall, func() { cancel(stalled(t.Stall)) })
	defer watchdog.Stop()

	offset, version := t.resumePoint(address)
	response, err := t.request(ctx, address, offset, version)
	if err != nil {
		return false, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	offset, total, err := t.extent(response, offset, version)
	if err != nil {
		return false, err
	}
	body := bufio.NewReader(response.Body)
	if offset == 0 && !t.file.mayBePage() && isPage(response.Header, body) {
		return false, finalError{errPage}
	}
	part, err := t.openPart(offset, tag(address, versionOf(response)))
	if err != nil {
		return false, err
	}
	defer part.Close()

	size := offset
	_, err = io.Copy(writerFunc(func(p []byte) (int, error) {
		watchdog.Stop() // a slow disk is no stall
		defer watchdog.Reset(t.Stall)
		n, err := part.Write(p)
		size += int64(n)
		t.advance(size, total)
		return n, err
	}), body)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), err == nil && total >= 0 && size != total:
		return false, fmt.Errorf("the connection was cut after %d bytes", size)
	case err != nil:
		return false, cmp.Or(context.Cause(ctx), err)
	}
	return offset > 0, cmp.Or(part.Sync(), part.Close())
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

// resumePoint returns how much of the part may be kept. That is nothing unless the server or the
// checksum can tell whether the rest belongs to the same file.
func (t *transfer) resumePoint(address string) (offset int64, version string) {
	info, err := os.Stat(t.part)
	if err != nil {
		return 0, ""
	}
	saved, _ := os.ReadFile(t.part + ".tag")
	if version, sameMirror := strings.CutPrefix(string(saved), tag(address, "")); sameMirror && version != "" {
		return info.Size(), version
	}
	if t.file.Verify != nil {
		return info.Size(), ""
	}
	return 0, ""
}

func tag(address, version string) string { return Redact(address) + "\n" + version }

// versionOf returns what If-Range can take to name this version of the file.
func versionOf(r *http.Response) string {
	if etag := r.Header.Get("ETag"); strings.HasPrefix(etag, `"`) {
		return etag
	}
	return r.Header.Get("Last-Modified")
}

func (t *transfer) request(ctx context.Context, address string, offset int64, version string) (*http.Response, error) {
	header := http.Header{}
	if offset > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	if offset > 0 && version != "" {
		header.Set("If-Range", version)
	}
	return t.send(ctx, http.MethodGet, address, header, checkRedirect)
}

func (t *transfer) send(ctx context.Context, method, address string, header http.Header, redirect func(*http.Request, []*http.Request) error) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, finalError{errors.New("it is not an http or https address")}
	}
	request.Header = header
	request.Header.Set("User-Agent", "tinyrepl")
	request.Header.Set("Accept-Encoding", "identity")
	response, err := (&http.Client{Transport: t, CheckRedirect: redirect}).Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // the URL may hold a key
	}
	return response, err
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	next.Header.Del("Referer")
	if len(earlier) > 10 {
		return finalError{errors.New("the server redirects more than 10 times")}
	}
	if earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return finalError{errors.New("the server redirects from https to an address that is not secure")}
	}
	return nil
}

// RoundTrip adds the file's headers to the requests for its own host, and so keeps them from
// mirrors and from wherever a redirect leads.
func (t *transfer) RoundTrip(r *http.Request) (*http.Response, error) {
	if home, err := url.Parse(t.file.URLs[0]); err == nil && r.URL.Scheme == home.Scheme && r.URL.Host == home.Host {
		r = r.Clone(r.Context())
		maps.Copy(r.Header, t.file.Header)
	}
	return t.Transport.RoundTrip(r)
}

// extent returns where in the file the response starts, and the file's size or -1.
func (t *transfer) extent(r *http.Response, asked int64, version string) (offset, total int64, err error) {
	switch r.StatusCode {
	case http.StatusOK:
		return 0, r.ContentLength, nil
	case http.StatusPartialContent:
		var last int64
		_, err := fmt.Sscanf(r.Header.Get("Content-Range"), "bytes %d-%d/%d", &offset, &last, &total)
		if now := versionOf(r); err == nil && offset == asked && (version == "" || now == "" || now == version) {
			return offset, total, nil
		}
		fallthrough
	case http.StatusRequestedRangeNotSatisfiable:
		t.discard()
		return 0, 0, errors.New("the server did not send the rest of the file")
	}
	return 0, 0, &StatusError{r.StatusCode, r.Header}
}

// openPart opens the part for writing at offset. A new one is emptied before it is tagged, so that
// the tag never vouches for another version's bytes.
func (t *transfer) openPart(offset int64, tag string) (*os.File, error) {
	if offset == 0 {
		if err := os.WriteFile(t.part, nil, 0o666); err != nil {
			return nil, err
		}
		if err := os.WriteFile(t.part+".tag", []byte(tag), 0o666); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(t.part, os.O_WRONLY|os.O_APPEND, 0)
}

func (t *transfer) advance(size, total int64) {
	if t.furthest = max(t.furthest, size); t.file.Quiet {
		return
	}
	if fault.HasLog() { // which a bar would litter
		if !t.announced {
			fault.Note("downloading %s", filepath.Base(t.file.Path))
		}
		t.announced = true
		return
	}
	if t.bar == nil {
		t.bar = display.NewByteBar(filepath.Base(t.file.Path), total)
	}
	t.bar.Add(size - t.shown)
	t.shown = size
}

func (t *transfer) endBar() {
	if t.bar != nil {
		t.bar.Done()
	}
}

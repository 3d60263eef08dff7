package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/download"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

var (
	downloader = download.NewClient()
	patience   = 3 * time.Second // with the server, when the cache has the model
)

// A remote is one commit of a repository on the server.
type remote struct {
	id, revision, commit string
	endpoint             *url.URL
	header               http.Header

	caches  caches
	ours    cache // to download to
	noCache error // why there is no such cache

	offline   error        // why the server may not be asked
	reach     func() error // calls pin once. After an error the server is asked only for what cannot be done without.
	busyUntil time.Time    // as the server said then
	fetching  atomic.Bool  // whether it has had a file since, so the cache never held the whole model
}

var (
	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Hash = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// errUncached is the error of a file that cannot be had now, though the model may have it.
var errUncached = errors.New("it is not in the cache")

// errNoIndex is the error of a repository that lacks the file by which its version was asked for.
var errNoIndex = errors.New("no such model")

// openRemote learns which commit a revision is, by asking about a file that it should have.
func openRemote(id, revision, file string) (r *remote, err error) {
	r = &remote{id: id, revision: revision, header: http.Header{}, caches: pythonCaches(id), offline: offline()}
	if r.ours, r.noCache = ourCache(id); r.noCache == nil {
		r.caches = append(caches{r.ours}, r.caches...)
	}
	r.endpoint, err = url.Parse(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"))
	if err != nil || r.endpoint.Host == "" {
		return nil, errors.New("HF_ENDPOINT is not an http or https address")
	}
	if token := token(); token != "" {
		r.header.Set("Authorization", "Bearer "+token)
	}
	r.commit = r.caches.commit(revision)
	r.reach = sync.OnceValue(func() error { return r.pin(file) })
	if r.commit == revision && commitHash.MatchString(revision) {
		return r, nil // which cannot have changed
	}
	if err := r.reach(); r.commit == "" {
		return nil, fmt.Errorf("it is neither a folder nor in the cache, and %w", err)
	}
	return r, nil
}

// pin ties later requests to the commit that the server names, so that all files are of one version.
// After an error the commit is still the cached one, if there is one.
func (r *remote) pin(file string) error {
	if r.offline != nil {
		return r.offline
	}
	var within time.Duration
	if r.commit != "" {
		within = patience
	}
	about, err := r.ask(url.PathEscape(r.revision), file, within)
	switch {
	case err != nil:
	case commitHash.MatchString(about.commit):
		r.commit = about.commit
		r.ours.remember(r.revision, r.commit)
		return nil
	case about.absent:
		err = fmt.Errorf("%s has %w with a %s at revision %s", r.endpoint.Host, errNoIndex, file, r.revision)
	default:
		err = fmt.Errorf("%s names no commit, so it is no hub; check HF_ENDPOINT, and whether the network wants a login", r.endpoint.Host)
	}
	if _, noNetwork := errors.AsType[*net.OpError](err); r.commit != "" && !noNetwork {
		fault.Note("using the cached %s, since %v", r.id, err)
	}
	if status, answered := errors.AsType[*download.StatusError](err); answered {
		r.busyUntil = time.Now().Add(status.RetryAfter())
	}
	return err
}

func (r *remote) url(revision, file string) string {
	return r.endpoint.JoinPath(r.id, "resolve", revision, file).String()
}

// An answer is what the server says about a file.
type answer struct {
	absent         bool
	commit, digest string
}

// ask asks about a file. If within is not 0, it gives up after that time.
func (r *remote) ask(revision, file string, within time.Duration) (about answer, err error) {
	client := *downloader
	client.Stall = timeout("HF_HUB_ETAG_TIMEOUT", min(client.Stall, 10*time.Second))
	header, err := client.Head(context.Background(), download.Query{
		URL: r.url(revision, file), Header: r.header, Patience: within,
		// A redirect that describes the file leads to its bytes. Any other leads to a new name of the repository or the server.
		Answers: func(redirect *http.Response, next *http.Request) bool {
			commit := redirect.Header.Get("X-Repo-Commit")
			about.commit = cmp.Or(commit, about.commit)
			return redirect.Header.Get("X-Linked-Etag") != "" || commit != "" && next.URL.Host != redirect.Request.URL.Host
		},
	})
	if status, answered := errors.AsType[*download.StatusError](err); answered {
		switch code := status.Header.Get("X-Error-Code"); {
		case status.Code == http.StatusNotFound && (revision != r.commit || code == "" || code == "EntryNotFound"):
			about.absent, header, err = true, status.Header, nil
		case status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden:
			if err = fmt.Errorf("%w: the name is wrong, or the model is private or gated and needs an HF_TOKEN with access to it", err); isOn(noToken) {
				err = fmt.Errorf("%w, which %s holds back", err, noToken)
			}
		}
	}
	if err != nil {
		return about, fmt.Errorf("asking %s failed: %w", r.endpoint.Host, err)
	}
	about.commit = cmp.Or(header.Get("X-Repo-Commit"), about.commit)
	about.digest = strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag")), "W/"), `"`)
	return about, nil
}

// locate returns the path of a file in any cache, and downloads it if it is in none.
func (r *remote) locate(file string) (string, error) {
	if path := r.caches.find(r.commit, file); path != "" {
		return path, nil
	}
	known := r.caches.presence(r.commit, file)
	switch {
	case known == absent:
		return "", fmt.Errorf("%s: %w", file, fs.ErrNotExist)
	case r.reach() != nil && known == unlikely && !r.fetching.Load():
		return "", fmt.Errorf("%s: %w in the cache, and %s", file, fs.ErrNotExist, r.reach().Error())
	case r.offline != nil:
		return "", r.uncached(file, known, r.offline)
	}
	if wait := time.Until(r.busyUntil); wait > 0 && wait < download.MaxWait {
		_ = downloader.Wait(context.Background(), 0, wait) // whose context does not end
	}
	about, err := r.ask(r.commit, file, 0)
	switch {
	case err != nil:
		return "", r.uncached(file, known, err)
	case about.absent && known == listed:
		return "", r.uncached(file, known, fmt.Errorf("%s does not serve it", r.endpoint.Host))
	case about.absent:
		r.ours.noteAbsence(r.commit, file, about.commit != "")
		return "", fmt.Errorf("%s: %w", file, fs.ErrNotExist)
	case r.noCache != nil:
		return "", fmt.Errorf("%s: %w", file, r.noCache)
	}
	r.fetching.Store(true)
	wanted := download.File{URLs: []string{r.url(r.commit, file)}, Path: r.ours.file(r.commit, file), Header: r.header, Quiet: isOn("HF_HUB_DISABLE_PROGRESS_BARS")}
	if sha256Hash.MatchString(about.digest) {
		wanted.Verify = download.SHA256(about.digest)
	}
	client := *downloader
	client.Stall = timeout("HF_HUB_DOWNLOAD_TIMEOUT", client.Stall)
	return wanted.Path, client.Get(context.Background(), wanted)
}

// uncached is no fs.ErrNotExist: without a file that is optional, such as modules.json, a model computes something else.
func (r *remote) uncached(file string, known presence, why error) error {
	err := fmt.Errorf("%s: %w, and %s", file, errUncached, why.Error())
	if folder := r.caches.find(r.commit, ""); known == unknown && folder != "" {
		err = fmt.Errorf("%w; load the model once online or, if it has no such file, name its folder, %s", err, folder)
	}
	return err
}

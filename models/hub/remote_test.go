package hub

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
)

// failing makes the next answers a status with a header, which is a name and a value.
func (s *server) failing(count, status int, header ...string) {
	s.before = func(w http.ResponseWriter, _ *http.Request) bool {
		if count--; count < 0 {
			return false
		}
		if header != nil {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		return true
	}
}

func TestRedirectsKeepTheCommitAndTheChecksum(t *testing.T) {
	for _, code := range []int{301, 302, 307, 308} {
		for _, moved := range []string{"server", "repository"} {
			s := serve(t)
			name := "acme/net"
			if t.Setenv("HF_TOKEN", "secret"); moved == "server" {
				old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, s.URL+r.URL.Path, code) }))
				t.Cleanup(old.Close)
				t.Setenv("HF_ENDPOINT", old.URL)
			} else {
				name = "acme/old"
				s.before = func(w http.ResponseWriter, r *http.Request) bool {
					rest, old := strings.CutPrefix(r.URL.Path, "/acme/old/")
					if old {
						w.Header().Set("Location", "../../../net/"+rest)
						w.WriteHeader(code)
					}
					return old
				}
			}
			s.corrupt = true
			fails(t, name, "checksum")
			s.corrupt = false
			load(t, name, 1)
			s.main = second
			load(t, name, 2)
			if sent := slices.Compact(s.tokens); len(sent) != 1 || (sent[0] == "") != (moved == "server") || s.leaked != nil {
				t.Errorf("after a %d to another %s, that got %q, and the store %q", code, moved, sent, s.leaked)
			}
		}
	}
}

func TestARedirectThatDescribesTheFileIsNotFollowed(t *testing.T) {
	s := serve(t)
	s.before = func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "-of-00002.safetensors") {
			w.Header().Set("X-Linked-Etag", `W/"`+strings.Repeat("0", 64)+`"`)
			http.Redirect(w, r, "/bytes", http.StatusPermanentRedirect)
			return true
		}
		return r.URL.Path == "/bytes"
	}
	fails(t, "acme/net", "checksum")
}

func TestAPassingFailureIsTriedAgain(t *testing.T) {
	for _, status := range []int{408, 429, 500, 503} {
		s := serve(t)
		s.failing(1, status)
		load(t, "acme/net", 1)
		s.main = second
		s.failing(1, status)
		load(t, "acme/net", 2)
	}
}

func TestWhatTheCacheLacksIsFetchedAfterAFailure(t *testing.T) {
	s := serve(t)
	check(t, os.Remove(s.fillPythonsCache(t).file(first, "model.safetensors.index.json")))
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 900 * time.Millisecond
	s.failing(1, 429, "Retry-After", "1")
	start := time.Now()
	if load(t, "acme/net", 1); time.Since(start) < time.Second {
		t.Errorf("the server was asked again after %v", time.Since(start))
	}
}

func TestAModelThatIsPartlyCachedLosesNoRareFile(t *testing.T) {
	s := serve(t)
	s.fillPythonsCache(t)
	files := []string{"modules.json", "config_sentence_transformers.json"}
	for _, file := range files {
		write(t, filepath.Join(s.folder, first, file), "{}")
	}
	s.failing(1, 401)
	expect.Stderr(t, func() {
		r, err := Open("acme/net")
		check(t, err)
		for _, file := range files {
			_, err = r.File(file)
			check(t, err)
		}
	})
}

func TestACachedModelDoesNotWaitForTheServer(t *testing.T) {
	s := serve(t)
	load(t, "acme/net", 1)
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
	defer func(usual time.Duration) { patience = usual }(patience)
	for _, c := range []struct {
		fail func()
		said string
	}{
		{func() { s.failing(9, 429, "Retry-After", "60") }, "asks to wait 1m0s"},
		{func() { s.failing(9, 429, "RateLimit", `"resolvers";r=0;t=55`) }, "asks to wait 55s"},
		{func() { s.failing(9, 200) }, "names no commit"}, // as the login page of a network does
		{func() { s.failing(9, 401) }, "HF_TOKEN"},
		{func() {
			patience = 50 * time.Millisecond
			s.before = func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true }
		}, "nothing came for 50ms"},
	} {
		c.fail()
		said := expect.Stderr(t, func() { load(t, "acme/net", 1) })
		if !strings.HasPrefix(said, "using the cached acme/net") || !strings.Contains(said, c.said) || strings.Count(said, "\n") != 1 {
			t.Errorf("got %q, want one line with %q", said, c.said)
		}
		loadQuietly(t, "acme/net@"+first, 1) // a commit does not change, so the server is not asked
	}
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "0.01")
	fails(t, "acme/other", "nothing came for 10ms")
	s.Close()
	patience = time.Minute
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "")
	loadQuietly(t, "acme/net", 1)
}

package hub

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/loopback"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var first, second = strings.Repeat("a", 40), strings.Repeat("b", 40)

// A server has the model acme/net, and redirects to a store on another port for its weights.
type server struct {
	*httptest.Server
	folder string

	sync.Mutex
	main           string // the branch's commit
	status         int    // of every answer, if not 0
	before         func(http.ResponseWriter, *http.Request) (answered bool)
	corrupt        bool
	got            []string
	tokens, leaked []string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o777))
	check(t, os.WriteFile(path, []byte(text), 0o666))
}

func serve(t *testing.T) *server {
	s := &server{folder: t.TempDir(), main: first}
	for i, commit := range []string{first, second} {
		write(t, filepath.Join(s.folder, commit, "config.json"), fmt.Sprintf(`{"model_type": "net%d"}`, i+1))
		weights := state.Dict{"a": tensor.New([]float32{1, 2}), "b": tensor.New([]float32{3, float32(i)})}
		check(t, state.Save(filepath.Join(s.folder, commit, "model.safetensors"), weights, state.ShardSize(8)))
	}
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Lock()
		defer s.Unlock()
		if s.leaked = append(s.leaked, r.Header.Values("Authorization")...); s.corrupt {
			fmt.Fprint(w, "other bytes")
			return
		}
		http.ServeFile(w, r, filepath.Join(s.folder, r.URL.Path))
	}))
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.answer(w, r, store.URL) }))
	t.Cleanup(store.Close)
	t.Cleanup(s.Close)
	for _, name := range strings.Fields("HF_TOKEN HF_TOKEN_PATH HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_HUB_OFFLINE TINY_OFFLINE " +
		"TRANSFORMERS_OFFLINE HUGGING_FACE_HUB_TOKEN HF_HUB_DISABLE_IMPLICIT_TOKEN SENTENCE_TRANSFORMERS_HOME HF_HUB_ETAG_TIMEOUT") {
		t.Setenv(name, "")
	}
	t.Setenv("HF_ENDPOINT", s.URL+"/")
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("TINY_CACHE", t.TempDir())
	downloader.Transport.Proxy, downloader.Transport.DialContext, downloader.Pause = nil, loopback.Dial, time.Millisecond
	return s
}

func (s *server) answer(w http.ResponseWriter, r *http.Request, store string) {
	s.Lock()
	defer s.Unlock()
	s.tokens = append(s.tokens, r.Header.Get("Authorization"))
	if s.before != nil && s.before(w, r) {
		return
	}
	revision, file, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), "/acme/net/resolve/"), "/")
	commit := map[string]string{"main": s.main, "refs%2Fpr%2F1": second, first: first, second: second}[revision]
	data, err := os.ReadFile(filepath.Join(s.folder, commit, file))
	if r.Method == http.MethodGet {
		s.got = append(s.got, file)
	}
	w.Header().Set("X-Repo-Commit", commit)
	switch {
	case s.status != 0:
		w.WriteHeader(s.status)
	case err != nil:
		http.NotFound(w, r)
	case strings.HasSuffix(file, ".safetensors"):
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		http.Redirect(w, r, store+"/"+commit+"/"+file, http.StatusFound)
	default:
		_, _ = w.Write(data)
	}
}

// load checks that a name gives the first or the second version of the model.
func load(t *testing.T, name string, version int) {
	t.Helper()
	r, err := Open(name)
	check(t, err)
	_, err = r.Architecture(fmt.Sprint("net", version))
	check(t, err)
	f, err := r.Weights()
	check(t, err)
	expect.Values(t, "a", f.Tensors["a"], 1, 2)
	expect.Values(t, "b", f.Tensors["b"], 3, float64(version-1))
	if _, err := r.File("added_tokens.json"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that is absent: %v", err)
	}
}

func loadQuietly(t *testing.T, name string, version int) {
	t.Helper()
	if said := expect.Stderr(t, func() { load(t, name, version) }); said != "" {
		t.Errorf("loading %s printed %q", name, said)
	}
}

func (s *server) fillPythonsCache(t *testing.T) cache {
	python := pythonCaches("acme/net")[0]
	check(t, os.CopyFS(python.file(first, ""), os.DirFS(filepath.Join(s.folder, first))))
	write(t, python.path("refs", "main"), first)
	return python
}

func fails(t *testing.T, name, text string) {
	t.Helper()
	r, err := Open(name)
	if err == nil {
		_, err = r.Weights()
	}
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got the error %v, want one with %q", name, err, text)
	}
}

func TestRevisionsAreDownloadedOnce(t *testing.T) {
	s := serve(t)
	load(t, "acme/net", 1)
	load(t, "acme/net@"+first, 1)
	load(t, "acme/net@refs/pr/1", 2)
	s.main = second
	load(t, "acme/net", 2)
	if len(s.got) != 8 {
		t.Errorf("downloaded %v, want four files of each version", s.got)
	}
}

func TestTheTokenGoesToTheEndpointAlone(t *testing.T) {
	s := serve(t)
	write(t, filepath.Join(os.Getenv("HF_HOME"), "token"), "saved\n")
	load(t, "acme/net", 1)
	t.Setenv("HF_TOKEN", "given")
	load(t, "acme/net@"+second, 2)
	if got := slices.Compact(s.tokens); !slices.Equal(got, []string{"Bearer saved", "Bearer given"}) || len(s.leaked) > 0 {
		t.Errorf("the server got %q, and the store %q", got, s.leaked)
	}
}

func TestOffline(t *testing.T) {
	s := serve(t)
	load(t, "acme/net", 1)
	s.status = http.StatusBadGateway
	load(t, "acme/net", 1)
	fails(t, "acme/other", "502 Bad Gateway")
	asked := len(s.tokens)
	t.Setenv("HF_HUB_OFFLINE", "true")
	loadQuietly(t, "acme/net", 1)
	fails(t, "acme/other", "HF_HUB_OFFLINE is set")
	if len(s.tokens) != asked {
		t.Error("the server was asked in offline mode")
	}
}

func TestPythonsCacheIsReused(t *testing.T) {
	s := serve(t)
	python := s.fillPythonsCache(t)
	t.Setenv("HF_HUB_OFFLINE", "1")
	loadQuietly(t, "acme/net", 1)

	const shard = "model-00002-of-00002.safetensors"
	check(t, os.Remove(python.file(first, shard)))
	fails(t, "acme/net", shard)
	t.Setenv("HF_HUB_OFFLINE", "0")
	load(t, "acme/net", 1)
	if !slices.Equal(s.got, []string{shard}) {
		t.Errorf("downloaded %v, want the missing shard alone", s.got)
	}
}

func TestFolder(t *testing.T) {
	s := serve(t)
	folder := filepath.Join(s.folder, second)
	load(t, folder, 2)
	r, err := Open(folder)
	check(t, err)
	if _, err = r.Architecture("gpt2", "llama"); err == nil || !strings.Contains(err.Error(), `"net2" is not supported here; these are: gpt2, llama`) {
		t.Errorf("an unknown architecture: %v", err)
	}
	fails(t, filepath.Join(folder, "config.json"), "name the folder")
	fails(t, t.TempDir(), "found no weights")
	write(t, filepath.Join(folder, "model.safetensors.index.json"), `{"weight_map": {"a": "../x"}}`)
	fails(t, folder, "not a file inside")
}

func TestFailures(t *testing.T) {
	s := serve(t)
	for _, name := range []string{"", "./absent", "a/../b", "a/b@../c", "a/b/c", "a b"} {
		fails(t, name, "neither a folder nor the name of a model")
	}
	if _, err := Open("absent.safetensors"); !errors.Is(err, fs.ErrNotExist) || len(s.tokens) > 0 {
		t.Errorf("a missing file gave %v, after %d requests", err, len(s.tokens))
	}
	fails(t, "acme/other", "no such model")
	fails(t, "acme/net@v9", "revision v9")
	s.corrupt = true
	fails(t, "acme/net", "checksum")
	s.status = http.StatusUnauthorized
	fails(t, "acme/gated", "HF_TOKEN")
	s.corrupt, s.status = false, 0
	load(t, "acme/net", 1)
}

package hub

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/cachedir"
)

// The variables here mean what they do to Python's huggingface_hub.

func isOn(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(variable)))
}

// offline returns why the server may not be asked, or nil.
func offline() error {
	variable := "HF_HUB_OFFLINE"
	if os.Getenv(variable) == "" {
		variable = "TRANSFORMERS_OFFLINE"
	}
	if isOn(variable) {
		return fmt.Errorf("%s is set", variable)
	}
	if os.Getenv("TINY_OFFLINE") != "" {
		return errors.New("TINY_OFFLINE is set")
	}
	return nil
}

const noToken = "HF_HUB_DISABLE_IMPLICIT_TOKEN"

func token() string {
	if isOn(noToken) {
		return ""
	}
	clean := func(token string) string {
		return strings.TrimSpace(strings.NewReplacer("\r", "", "\n", "").Replace(token))
	}
	if token := clean(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))); token != "" {
		return token
	}
	saved, _ := os.ReadFile(cmp.Or(pathIn("HF_TOKEN_PATH"), inPythonHome("token"))) // there may be none
	return clean(string(saved))
}

// timeout returns the seconds in a variable, or else the usual time.
func timeout(variable string, usual time.Duration) time.Duration {
	if seconds, err := strconv.ParseFloat(strings.TrimSpace(os.Getenv(variable)), 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	return usual
}

func pathIn(variable string) string { return cachedir.Expand(os.Getenv(variable)) }

// inPythonHome returns a path in the folder of huggingface_hub, or "" if there is none.
func inPythonHome(name string) string {
	in := func(folder, name string) string {
		if folder == "" {
			return ""
		}
		return filepath.Join(folder, name)
	}
	return in(cmp.Or(pathIn("HF_HOME"), in(cmp.Or(pathIn("XDG_CACHE_HOME"), in(cachedir.Home(), ".cache")), "huggingface")), name)
}

// pythonCaches returns the caches that Python's libraries keep of a repository. They are only ever read.
func pythonCaches(id string) (caches []cache) {
	for _, root := range []string{
		cmp.Or(pathIn("HF_HUB_CACHE"), pathIn("HUGGINGFACE_HUB_CACHE"), inPythonHome("hub")),
		pathIn("SENTENCE_TRANSFORMERS_HOME"),
	} {
		if root != "" {
			caches = append(caches, cache(filepath.Join(root, folderOf(id))))
		}
	}
	return caches
}

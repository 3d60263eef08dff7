// Package cachedir says where files go that can be made or fetched again.
package cachedir

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// Path returns a folder under TINY_CACHE, or else under the user's cache folder, and makes it if need be.
func Path(sub ...string) (string, error) {
	root := Expand(os.Getenv("TINY_CACHE"))
	if root == "" {
		shared, err := os.UserCacheDir()
		if home := Home(); err != nil && home != "" {
			shared, err = filepath.Join(home, ".cache"), nil
		}
		if err != nil {
			return "", fmt.Errorf("no cache folder (set TINY_CACHE to choose one): %w", err)
		}
		root = filepath.Join(shared, "tinyrepl")
	}
	dir, err := filepath.Abs(filepath.Join(root, filepath.Join(sub...)))
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return "", fmt.Errorf("cannot make the cache folder (set TINY_CACHE to choose another): %w", err)
	}
	return dir, nil
}

// Home returns the user's folder, also in a job that runs without HOME, or "" if there is none.
func Home() string {
	if home, err := os.UserHomeDir(); err == nil {
		return home
	}
	if account, err := user.Current(); err == nil {
		return account.HomeDir
	}
	return ""
}

var expandable = regexp.MustCompile(`^~[^/\\]*|\$\w+|\$\{\w+\}|%\w+%`)

// Expand replaces ~, ~NAME, $NAME, ${NAME} and, on Windows, %NAME% in a path that no shell has seen,
// as from a Dockerfile or a .env file. What is not defined stays as it is.
func Expand(path string) string {
	return expandable.ReplaceAllStringFunc(path, func(word string) string {
		switch {
		case word == "~":
			return cmp.Or(Home(), word)
		case word[0] == '~':
			if account, err := user.Lookup(word[1:]); err == nil {
				return account.HomeDir
			}
		case word[0] == '$' || runtime.GOOS == "windows":
			if value, set := os.LookupEnv(strings.Trim(word, "${}%")); set {
				return value
			}
		}
		return word
	})
}

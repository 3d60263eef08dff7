package hub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/cachedir"
	"github.com/tinyrepl/tinyrepl/internal/safefile"
)

// A cache is the folder of one repository, laid out as Python's huggingface_hub does it:
// refs/REVISION names a commit, snapshots/COMMIT holds its files, and .no_exist/COMMIT has a note for each that it lacks.
type cache string

func folderOf(id string) string { return "models--" + strings.ReplaceAll(id, "/", "--") }

// ourCache returns "" with an error, and that cache takes no notes.
func ourCache(id string) (cache, error) {
	root, err := cachedir.Path("hub")
	if err != nil {
		return "", err
	}
	return cache(filepath.Join(root, folderOf(id))), nil
}

func (c cache) path(parts ...string) string { return filepath.Join(string(c), filepath.Join(parts...)) }

func (c cache) file(commit, name string) string { return c.path("snapshots", commit, name) }

// remember notes which commit a revision is. The time of the note says when that was last so.
func (c cache) remember(revision, commit string) {
	ref := c.path("refs", revision)
	if saved, _ := os.ReadFile(ref); c == "" || string(saved) != commit || os.Chtimes(ref, time.Time{}, time.Now()) != nil {
		c.note(ref, commit)
	}
}

// noteAbsence notes that a commit has no such file. A hub's answer is sure, and a bare 404 of a mirror or a proxy is not.
func (c cache) noteAbsence(commit, name string, sure bool) {
	text := ""
	if !sure {
		text = "404"
	}
	c.note(c.path(".no_exist", commit, name), text)
}

// note writes down what the server said, for use offline. A cache that cannot be written does without.
func (c cache) note(path, text string) {
	if c != "" && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = safefile.WriteFile(path, []byte(text))
	}
}

// listing returns the names of all the files of a commit, which Python's snapshot_download leaves whatever it fetches, or nil.
func (c cache) listing(commit string) map[string]struct{} {
	var tree struct {
		Version int `json:"format_version"`
		Files   map[string]struct{}
	}
	text, _ := os.ReadFile(c.path("trees", commit+".json")) // there may be none
	if json.Unmarshal(text, &tree) != nil || tree.Version != 1 {
		return nil
	}
	return tree.Files
}

// caches are ours and Python's, which are read as one.
type caches []cache

// find returns the path of a file of a commit, or "".
func (all caches) find(commit, name string) string {
	for _, c := range all {
		if path := c.file(commit, name); exists(path) {
			return path
		}
	}
	return ""
}

// commit returns the latest commit that a revision is known to have been, and of which there are files, or "".
func (all caches) commit(revision string) (commit string) {
	if commitHash.MatchString(revision) && all.find(revision, "") != "" {
		return revision
	}
	var latest time.Time
	for _, c := range all {
		text, _ := os.ReadFile(c.path("refs", revision)) // there may be none
		saved := strings.TrimSpace(string(text))
		if info, err := os.Stat(c.path("refs", revision)); err == nil && saved != "" && all.find(saved, "") != "" && (commit == "" || info.ModTime().After(latest)) {
			commit, latest = saved, info.ModTime()
		}
	}
	return commit
}

// A presence is what the caches tell of whether a commit has a file that they lack.
type presence int

const (
	unknown presence = iota
	listed
	absent
	unlikely // which stands for absent when the server cannot be asked
)

// companions are files that most models lack, and that Python's libraries fetch along with those that all have.
// So one that existed would be in the cache.
var companions = []string{
	"adapter_config.json", "processor_config.json", "config_sentence_transformers.json",
	"added_tokens.json", "special_tokens_map.json", "chat_template.jinja", "chat_template.json",
}

func (all caches) presence(commit, name string) presence {
	known := unknown
	for _, c := range all {
		if files := c.listing(commit); files != nil {
			if _, has := files[path.Clean(filepath.ToSlash(name))]; has {
				return listed
			}
			return absent
		}
		if note, err := os.Stat(c.path(".no_exist", commit, name)); err == nil && note.Size() == 0 {
			return absent
		} else if err == nil {
			known = unlikely
		}
	}
	switch {
	case all.find(commit, ".gitattributes") != "", // which only a download of the whole repository fetches
		slices.Contains(companions, name),
		name == "modules.json" && all.hasHead(commit),                     // and sentence-transformers saves a network without one
		name == "config.json" && all.find(commit, "tokenizer.json") != "": // a tokenizer was fetched alone, and does without as in Python
		return unlikely
	}
	return known
}

// hasHead reports whether the cached config.json names a class for a task, such as BertForMaskedLM.
func (all caches) hasHead(commit string) bool {
	var config struct{ Architectures []string }
	text, _ := os.ReadFile(all.find(commit, "config.json")) // there may be none
	return json.Unmarshal(text, &config) == nil && len(config.Architectures) == 1 && strings.Contains(config.Architectures[0], "For")
}

// together returns a path of the named file beside which all the others lie. If they are spread
// over the caches, that is in a folder of links to them.
func together(paths map[string]string, name string) (string, error) {
	root, spread := strings.TrimSuffix(paths[name], filepath.FromSlash(name)), false
	for file, path := range paths {
		spread = spread || path != filepath.Join(root, file)
	}
	if !spread {
		return paths[name], nil
	}
	folder, err := cachedir.Path("hub", "links", fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, paths))))
	if err != nil {
		return "", err
	}
	for file, path := range paths {
		link := filepath.Join(folder, filepath.Base(file))
		if path, err = filepath.Abs(path); err == nil && os.Symlink(path, link) != nil {
			err = os.Link(path, link) // for Windows, which lets few users make symbolic links
		}
		if !exists(link) {
			return "", fmt.Errorf("cannot gather the shards in one folder: %w", err)
		}
	}
	return filepath.Join(folder, filepath.Base(name)), nil
}

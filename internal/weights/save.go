package weights

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
)

type writer func(w io.Writer, entries []Entry, metadata map[string]string) error

// writers holds the formats by extension. Any other extension gets safetensors.
var writers = map[string]writer{
	".safetensors": writeSafetensors, ".npy": writeNpy, ".npz": writeNpz,
	".pt": writeTorch, ".pth": writeTorch, ".bin": writeTorch, ".ckpt": writeTorch,
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// Save writes a file in the format that its extension names. Whenever it stops, path is the old file or the new, whole.
func Save(path string, entries []Entry, metadata map[string]string) error {
	write, err := prepare(path, entries, metadata)
	if err == nil {
		err = safefile.Replace(path, func(w io.Writer) error { return write(w, entries, metadata) })
	}
	return saving(path, err)
}

// prepare returns the writer for a save that is not refused, and makes its folder.
func prepare(path string, entries []Entry, metadata map[string]string) (writer, error) {
	write, err := writerFor(path, entries, metadata)
	if err = cmp.Or(err, safefile.Check(path)); err != nil {
		return nil, err
	}
	return write, os.MkdirAll(safefile.Folder(path), 0o777)
}

// KeepsMetadata reports whether Save writes both tensors and metadata to a file of this name.
func KeepsMetadata(path string) bool {
	write, err := writerFor(path, nil, nil)
	return err == nil && write(io.Discard, nil, map[string]string{"key": "value"}) == nil
}

func saving(path string, err error) error {
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	return nil
}

func writerFor(path string, entries []Entry, metadata map[string]string) (writer, error) {
	for _, e := range entries {
		if !utf8.ValidString(e.Name) {
			return nil, fmt.Errorf("the name %q is not UTF-8", e.Name)
		}
	}
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("the metadata %q is not UTF-8", key)
		}
	}
	ext := extension(path)
	if slices.Contains([]string{".gguf", ".json", ".onnx", ".h5", ".gz", ".zip"}, ext) {
		return nil, fmt.Errorf("%s files cannot be written; use .safetensors, .pt, .npz or .npy", ext)
	}
	write := writers[ext]
	if write == nil {
		write = writeSafetensors
	}
	return write, cmp.Or(Supported(entries), checkNames(entries))
}

// SaveSharded writes shards of at most the given bytes of data, unless one array is larger, and
// their index at path plus ".index.json". Open finds that by path alone.
//
// The shards take names that no index in the folder uses, so that replacing the index replaces
// the whole checkpoint in one step, and harms no other. Only then are the old files removed.
func SaveSharded(path string, entries []Entry, metadata map[string]string, shardBytes int64) error {
	path = strings.TrimSuffix(path, indexSuffix)
	return saving(path, saveSharded(path, entries, metadata, shardBytes))
}

func saveSharded(path string, entries []Entry, metadata map[string]string, shardBytes int64) error {
	write, err := prepare(path, entries, metadata)
	if err != nil {
		return err
	}
	folder := filepath.Dir(path)
	// Two saves at once would choose the same names, and mix their shards.
	defer safefile.Lock(filepath.Join(folder, "tinyrepl-shards"))()
	old, _ := readIndex(path + indexSuffix) // without a good one there is nothing to keep
	shards := split(entries, shardBytes)
	ext := filepath.Ext(path)
	stem := strings.TrimSuffix(filepath.Base(path), ext)
	names := shardNames(stem, cmp.Or(ext, ".safetensors"), len(shards), shardsInUse(folder))

	x := index{Metadata: map[string]any{}, WeightMap: map[string]string{}}
	var total int64
	for i, shard := range shards {
		for _, e := range shard {
			x.WeightMap[e.Name], total = names[i], total+e.Bytes()
		}
		if err := safefile.Replace(filepath.Join(folder, names[i]), func(w io.Writer) error { return write(w, shard, metadata) }); err != nil {
			removeAll(folder, names[:i])
			return err
		}
	}
	if len(shards) == 0 {
		for key, value := range metadata {
			x.Metadata[key] = value
		}
	}
	x.Metadata["total_size"] = total
	if err := safefile.Replace(path+indexSuffix, x.write); err != nil {
		removeAll(folder, names)
		return err
	}
	inUse := shardsInUse(folder)
	removeAll(folder, slices.DeleteFunc(old.shards(), func(name string) bool {
		parts := shardName.FindStringSubmatch(name)
		return inUse[name] || parts == nil || strings.ReplaceAll(parts[1], ".alt", "") != strings.ReplaceAll(stem, ".alt", "")
	}))
	// An earlier save in one piece would be opened in place of the index.
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (x index) write(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(x)
}

func split(entries []Entry, shardBytes int64) [][]Entry {
	var shards [][]Entry
	var size int64
	for _, e := range entries {
		if size += e.Bytes(); len(shards) == 0 || size > shardBytes {
			shards, size = append(shards, nil), e.Bytes()
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], e)
	}
	return shards
}

// shardsInUse returns the files that the indexes in a folder name.
func shardsInUse(folder string) map[string]bool {
	inUse := map[string]bool{}
	files, _ := os.ReadDir(folder) // which may not exist yet
	for _, file := range files {
		if strings.HasSuffix(file.Name(), indexSuffix) {
			x, _ := readIndex(filepath.Join(folder, file.Name()))
			for _, shard := range x.shards() {
				inUse[shard] = true
			}
		}
	}
	return inUse
}

// shardNames returns names for count shards, with ".alt" added to the stem until none is in use.
func shardNames(stem, ext string, count int, inUse map[string]bool) []string {
	names := make([]string, count)
	for i := range names {
		if names[i] = fmt.Sprintf("%s-%05d-of-%05d%s", stem, i+1, count, ext); inUse[names[i]] {
			return shardNames(stem+".alt", ext, count, inUse)
		}
	}
	return names
}

func removeAll(folder string, names []string) {
	for _, name := range names {
		os.Remove(filepath.Join(folder, name))
	}
}

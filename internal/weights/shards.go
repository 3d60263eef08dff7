package weights

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/internal/weights/scan"
)

const indexSuffix = ".index.json"

// An index says which file holds each tensor of a sharded checkpoint.
type index struct {
	Metadata  map[string]any    `json:"metadata"`
	WeightMap map[string]string `json:"weight_map"`
}

// shards returns the files that x names, sorted.
func (x index) shards() []string { return slices.Compact(slices.Sorted(maps.Values(x.WeightMap))) }

// shardName matches "model-00001-of-00002.safetensors": the stem, the number, the count and the extension.
var shardName = regexp.MustCompile(`^(.*)-(\d{5})-of-(\d{5})(\.\w+)$`)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// locate returns the file that a path means: itself, the index that stands for it, or a folder's checkpoint.
func locate(path string) (string, error) {
	info, err := vfs.Stat(path)
	if err == nil && info.IsDir() {
		return locateInFolder(path)
	}
	if _, noIndex := vfs.Stat(path + indexSuffix); errors.Is(err, fs.ErrNotExist) && noIndex == nil {
		return path + indexSuffix, nil
	}
	return path, nil
}

func locateInFolder(folder string) (string, error) {
	files, err := vfs.ReadDir(folder)
	if err != nil {
		return "", err
	}
	var names []string
	var shard string
	for _, file := range files {
		name := file.Name()
		switch ext := extension(name); {
		case file.IsDir() || strings.HasPrefix(name, "."):
		case shardName.MatchString(name) && ext != ".gguf":
			shard = name
		case shardName.MatchString(name) && !strings.Contains(name, "-00001-of-"):
		case strings.HasSuffix(name, indexSuffix), writers[ext] != nil, ext == ".gguf":
			names = append(names, name)
		}
	}
	for _, usual := range []string{"model.safetensors", "model.safetensors" + indexSuffix, "pytorch_model.bin", "pytorch_model.bin" + indexSuffix} {
		if slices.Contains(names, usual) {
			return filepath.Join(folder, usual), nil
		}
	}
	switch {
	case shard != "" && !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, indexSuffix) }):
		return "", fmt.Errorf("%s: the folder holds shards, such as %s, but not their index (*%s)", folder, shard, indexSuffix)
	case len(names) == 0:
		return "", fmt.Errorf("%s: the folder holds no checkpoint", folder)
	case len(names) > 1:
		return "", fmt.Errorf("%s: the folder holds several checkpoints; name one of %s", folder, strings.Join(names, ", "))
	}
	return filepath.Join(folder, names[0]), nil
}

func readIndex(path string) (index, error) {
	file, err := openRegular(path)
	if err != nil {
		return index{}, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > scan.MaxHeader {
		return index{}, fmt.Errorf("%s: it is JSON, and over the limit of %d bytes for an index of shards", path, scan.MaxHeader)
	}
	text, err := io.ReadAll(file)
	if err != nil {
		return index{}, err
	}
	x, err := parseIndex(text)
	if err != nil {
		return x, fmt.Errorf("%s: %w", path, err)
	}
	return x, nil
}

func parseIndex(text []byte) (x index, err error) {
	text = toUTF8(text)
	if err := json.Unmarshal(text, &x); err != nil {
		if syntax := (*json.SyntaxError)(nil); errors.As(err, &syntax) {
			if strings.Contains(syntax.Error(), "unexpected end") {
				return x, fmt.Errorf("%w: %w", scan.ErrTruncated, err)
			}
			err = fmt.Errorf("line %d: %w", 1+strings.Count(string(text[:syntax.Offset]), "\n"), err)
		}
		return x, fmt.Errorf("it is not a valid index of shards: %w", err)
	}
	if x.WeightMap == nil {
		return x, fmt.Errorf("it is JSON without a weight_map, so not an index of shards: %s", brief(string(text), 0))
	}
	for _, name := range sortedKeys(x.WeightMap) {
		if shard := x.WeightMap[name]; !filepath.IsLocal(shard) {
			return x, fmt.Errorf("the index puts tensor %q in %q, which is not a file inside its folder", name, shard)
		}
	}
	return x, nil
}

func (d detail) openIndex(path string) (*File, error) {
	x, err := readIndex(path)
	if err != nil {
		return nil, err
	}
	whole := &File{Format: "index of shards", Metadata: map[string]any{}}
	shards := x.shards()
	for _, shard := range shards {
		part, err := d.openFile(filepath.Join(filepath.Dir(path), shard))
		if err != nil {
			whole.Close()
			return nil, fmt.Errorf("%s: cannot read a shard: %s", path, err.Error()) // not wrapped: the checkpoint exists
		}
		part.Entries = slices.DeleteFunc(part.Entries, func(e Entry) bool { return x.WeightMap[e.Name] != shard })
		for _, e := range part.Entries {
			delete(x.WeightMap, e.Name)
		}
		whole.add(part, len(shards))
	}
	if lost := sortedKeys(x.WeightMap); len(lost) > 0 {
		whole.Close()
		return nil, fmt.Errorf("%s: the index puts tensor %q in %s, which does not hold it", path, lost[0], x.WeightMap[lost[0]])
	}
	for key, value := range x.Metadata {
		if key != "total_size" { // a fact of the index, which a converted file should not inherit
			whole.Metadata[key] = value
		}
	}
	return whole, nil
}

// add takes in one of count shards.
func (f *File) add(part *File, count int) {
	f.Format = fmt.Sprintf("%s, sharded in %d", part.Format, count)
	f.Entries, f.handles = append(f.Entries, part.Entries...), append(f.handles, part.handles...)
	for key, value := range part.Metadata {
		if _, have := f.Metadata[key]; !have {
			f.Metadata[key] = value
		}
	}
}

// withOtherParts returns f, unless it is a part of a split GGUF file. Those have no index, and are found by name.
func (d detail) withOtherParts(f *File, path string) (*File, error) {
	count, _ := f.Metadata["split.count"].(int)
	if f.Format != "GGUF" || count <= 1 {
		return f, nil
	}
	f.Close()
	name := shardName.FindStringSubmatch(path)
	if name == nil {
		return nil, fmt.Errorf("%s: it is one of %d parts, which must be named like model-00001-of-%05d.gguf", path, count, count)
	}
	whole := &File{Metadata: map[string]any{}}
	for i := range count {
		part, err := d.openFile(fmt.Sprintf("%s-%05d-of-%05d%s", name[1], i+1, count, name[4]))
		if err != nil {
			whole.Close()
			return nil, fmt.Errorf("%s: cannot read a part: %s", path, err.Error())
		}
		whole.add(part, count)
	}
	if err := checkNames(whole.Entries); err != nil {
		whole.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return whole, nil
}

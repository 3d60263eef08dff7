package shard

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// List returns the files that a name stands for, in order: itself, those in and under a folder, or those that match a pattern.
func List(name string) ([]string, error) {
	matches := []string{name}
	if _, err := vfs.Stat(name); err != nil && !isPattern(name) {
		return nil, err
	} else if err != nil {
		if matches, err = vfs.Glob(name); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if matches = slices.DeleteFunc(matches, func(path string) bool { return hidden(filepath.Base(path)) }); len(matches) == 0 {
			return nil, fmt.Errorf("no file matches %s", name)
		}
	}
	var files []string
	for _, path := range matches {
		found := []string{path}
		if info, err := vfs.Stat(path); err == nil && info.IsDir() {
			if found, err = listFolder(path); err != nil {
				return nil, err
			}
		}
		files = append(files, found...)
	}
	return files, nil
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }

func hidden(name string) bool { return strings.HasPrefix(name, ".") || name == "__MACOSX" }

// extension returns the end of a file's name, before that of any compression.
func extension(path string) string {
	path = strings.ToLower(path)
	if ext := filepath.Ext(path); ext == ".gz" || ext == ".zst" || ext == ".zstd" {
		path = strings.TrimSuffix(path, ext)
	}
	return filepath.Ext(path)
}

// listFolder takes the files of the first format that a folder has, since JSON beside others tends to describe them.
func listFolder(folder string) ([]string, error) {
	byFormat := map[string][]string{}
	err := fs.WalkDir(vfs.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case entry.IsDir() && (hidden(entry.Name()) || entry.Name() == "_temporary"):
			return fs.SkipDir
		case !entry.IsDir() && !hidden(entry.Name()) && !slices.Contains(descriptions, entry.Name()):
			format := strings.Replace(extension(path), ".ndjson", ".jsonl", 1)
			byFormat[format] = append(byFormat[format], path)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	if byFormat[".parquet"] != nil && byFormat[".jsonl"] != nil {
		return nil, fmt.Errorf("%s holds both Parquet and JSON Lines; choose with a pattern, such as %s", folder, patternFor(folder, byFormat[".parquet"][0], "*.parquet"))
	}
	for _, format := range []string{".parquet", ".jsonl", ".json"} {
		if files := byFormat[format]; files != nil {
			err := checkOneSplit(folder, files)
			for i := range files {
				files[i] = filepath.Join(folder, files[i])
			}
			return files, err
		}
	}
	return nil, fmt.Errorf("%s holds no file that ends in .parquet, .jsonl or .json", folder)
}

// descriptions are the files in which Hugging Face's datasets describes the others.
var descriptions = []string{"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}

func patternFor(folder, file, name string) string {
	return filepath.Join(folder, filepath.Dir(file), name)
}

// checkOneSplit keeps a test set out of the training set.
func checkOneSplit(folder string, files []string) error {
	split := regexp.MustCompile(`(?i)(?:^|[^a-z])(train|test|val|dev|eval|unsupervised)(?:ing|id|idation)?[^a-z]`)
	first := map[string]string{}
	for _, file := range files {
		if match := split.FindStringSubmatch(file); match != nil && first[strings.ToLower(match[1])] == "" {
			for _, other := range first {
				return fmt.Errorf("%s holds several splits, as in %s and %s; choose with a pattern, such as %s", folder, other, file, splitPattern(folder, file, match[1]))
			}
			first[strings.ToLower(match[1])] = file
		}
	}
	return nil
}

// splitPattern returns a pattern for the files of the split that file is in.
func splitPattern(folder, file, split string) string {
	if strings.Contains(filepath.Base(file), split) {
		return patternFor(folder, file, "*"+split+"*")
	}
	return patternFor(folder, file, "*")
}

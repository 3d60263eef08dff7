package shard

import (
	"encoding/json"
	"fmt"
)

// Classes returns the names of each ClassLabel that Hugging Face's datasets has noted in a Parquet file.
// One in a struct is under the path to it, such as objects.category.
func (s *Shard) Classes() (map[string][]string, error) {
	classes := map[string][]string{}
	if s.Parquet == nil || s.Parquet.Metadata["huggingface"] == "" {
		return classes, nil
	}
	var note struct {
		Info struct{ Features map[string]any }
	}
	if err := json.Unmarshal([]byte(s.Parquet.Metadata["huggingface"]), &note); err != nil {
		return nil, fmt.Errorf("%s: the file is damaged: the description of its features cannot be read: %w", s.Path, err)
	}
	for name, feature := range note.Info.Features {
		findClasses(classes, name, feature)
	}
	return classes, nil
}

func findClasses(classes map[string][]string, path string, feature any) {
	if list, ok := feature.([]any); ok && len(list) == 1 {
		feature = list[0]
	}
	fields, _ := feature.(map[string]any)
	switch kind, typed := fields["_type"].(string); {
	case kind == "ClassLabel":
		names, _ := fields["names"].([]any)
		for _, name := range names {
			classes[path] = append(classes[path], fmt.Sprint(name))
		}
	case typed: // a list has the feature of its elements
		findClasses(classes, path, fields["feature"])
	default:
		for name, field := range fields {
			findClasses(classes, path+"."+name, field)
		}
	}
}

package vision

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// labels are a list, or an object whose keys are the classes.
type labels []string

func (l *labels) UnmarshalJSON(text []byte) error {
	var byClass map[int]string
	if json.Unmarshal(text, &byClass) != nil {
		return json.Unmarshal(text, (*[]string)(l))
	}
	if len(byClass) > 0 {
		*l = nil
	}
	for class := range len(byClass) {
		*l = append(*l, cmp.Or(byClass[class], strconv.Itoa(class)))
	}
	return nil
}

//go:embed imagenet/labels.txt
var imageNetLabels string

func usualLabels(classes int) []string {
	labels := strings.FieldsFunc(imageNetLabels, func(r rune) bool { return r == '\n' || r == '\r' })
	if classes != len(labels) {
		labels = nil
		for class := range classes {
			labels = append(labels, strconv.Itoa(class))
		}
	}
	return labels
}

// labelsFor returns the labels that a model's files gave, or else the usual ones.
func labelsFor(name string, classes int, given []string) ([]string, error) {
	switch {
	case classes == 0 || given == nil:
		return usualLabels(classes), nil
	case len(given) != classes:
		return nil, fmt.Errorf("%s has %d classes, but %d labels", name, classes, len(given))
	}
	return given, nil
}

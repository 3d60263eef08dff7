package peft

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Heads maps the tasks for which peft keeps a whole head to the ends of their classes' names in transformers.
var Heads = map[string]string{"SEQ_CLS": "ForSequenceClassification", "TOKEN_CLS": "ForTokenClassification", "QUESTION_ANS": "ForQuestionAnswering"}

// headModules are the names of heads.
var headModules = []string{"classifier", "pre_classifier", "score", "qa_outputs"}

// HeadOf returns the head that holds a tensor, or "".
func HeadOf(name string) string {
	if first, _, _ := strings.Cut(name, "."); slices.Contains(headModules, first) {
		return first
	}
	return ""
}

// TaskOf returns the task among [Heads] that a class of transformers is for, or "".
func TaskOf(class string) string {
	for task, end := range Heads {
		if strings.HasSuffix(class, end) {
			return task
		}
	}
	return ""
}

var (
	classEnd   = regexp.MustCompile(`(For[A-Z]\w*|(LMHead)?Model)$`)
	lastOfHead = regexp.MustCompile(`^(classifier(\.out_proj|\.1)?|score)\.weight$`)
)

// Edit changes the config.json of a base into that of the adapted model, which may have another head or more tokens.
// peft does not keep the names of a new head's classes, so they are LABEL_0 and so on, unless the adapter is ours.
func (a *Adapter) Edit(config map[string]json.RawMessage) error {
	set := func(key string, value any) { config[key], _ = json.Marshal(value) } // of plain values
	var classes []string
	var labels map[string]string
	_, _ = json.Unmarshal(config["architectures"], &classes), json.Unmarshal(config["id2label"], &labels) // either may be missing
	if class := a.AutoMapping["base_model_class"]; Heads[a.Task] != "" {
		set("architectures", []string{classEnd.ReplaceAllString(append(classes, "")[0], "") + Heads[a.Task]})
	} else if strings.Contains(class, "For") {
		set("architectures", []string{class})
	}
	for name, t := range a.Whole {
		switch {
		case t.Rank() != 2:
		case wordEmbedding.MatchString(name):
			set("vocab_size", t.Dim(0))
		case lastOfHead.MatchString(name) && t.Dim(0) != len(labels):
			labels = map[string]string{}
			for i := range t.Dim(0) {
				labels[strconv.Itoa(i)] = fmt.Sprint("LABEL_", i)
			}
			set("id2label", labels)
			delete(config, "label2id")
			delete(config, "num_labels")
		}
	}
	var edits map[string]json.RawMessage
	if a.Edits != "" && json.Unmarshal([]byte(a.Edits), &edits) != nil {
		return fmt.Errorf("its note %s is not a JSON object", EditsNote)
	}
	maps.Copy(config, edits)
	maps.DeleteFunc(config, func(key string, _ json.RawMessage) bool { return string(edits[key]) == "null" })
	return nil
}

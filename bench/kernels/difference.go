package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	shownKernels = 3
	shownLines   = 4
)

// A listing is what list wrote, in lines.
type listing struct {
	launches []string
	labels   []string
	kernels  map[string][]string // by label
}

func parse(text string) listing {
	paragraphs := strings.Split(strings.TrimSpace(text), "\n\n")
	l := listing{launches: strings.Split(paragraphs[0], "\n"), kernels: map[string][]string{}}
	for _, paragraph := range paragraphs[1:] {
		lines := strings.Split(paragraph, "\n")
		l.labels, l.kernels[lines[0]] = append(l.labels, lines[0]), lines[1:]
	}
	return l
}

// difference counts the kernels that two listings do not share, and shows where the first of them part.
func difference(beforeText, nowText string) string {
	before, now := parse(beforeText), parse(nowText)
	var changed, added, gone []string
	for _, label := range now.labels {
		if old, ok := before.kernels[label]; !ok {
			added = append(added, label)
		} else if !slices.Equal(old, now.kernels[label]) {
			changed = append(changed, label)
		}
	}
	for _, label := range before.labels {
		if now.kernels[label] == nil {
			gone = append(gone, label)
		}
	}
	text := fmt.Sprintf("of %d kernels, %d changed and %d gone; %d new", len(before.labels), len(changed), len(gone), len(added))
	for i, labels := range [][]string{changed, gone, added} {
		if labels != nil {
			text += fmt.Sprintf("\n  first %s: %s", []string{"changed", "gone", "new"}[i], strings.Join(labels[:min(len(labels), shownKernels)], ", "))
		}
	}
	if !slices.Equal(before.launches, now.launches) {
		text += "\n  in the launches:" + parting(before.launches, now.launches)
	}
	if changed != nil {
		text += "\n  in " + changed[0] + ":" + parting(before.kernels[changed[0]], now.kernels[changed[0]])
	}
	return text
}

// parting shows the first lines of each side that are left without the start and the end that they share.
func parting(before, now []string) (text string) {
	for len(before) > 0 && len(now) > 0 && before[0] == now[0] {
		before, now = before[1:], now[1:]
	}
	for len(before) > 0 && len(now) > 0 && before[len(before)-1] == now[len(now)-1] {
		before, now = before[:len(before)-1], now[:len(now)-1]
	}
	for i, lines := range [][]string{before, now} {
		for _, line := range lines[:min(len(lines), shownLines)] {
			text += fmt.Sprintf("\n    %c %s", "-+"[i], strings.TrimSpace(line))
		}
	}
	return text
}

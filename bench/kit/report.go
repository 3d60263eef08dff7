//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// maxShown is the most of a part's output that the report has.
const maxShown = 200 << 10

func (k kit) resultOf(p part, extension string) string {
	return filepath.Join(k.folder, "results", p.name+"."+extension)
}

// note keeps the outcome of a part, and writes the report anew.
func (k kit) note(p part, outcome string) error {
	if *standIn != "" {
		outcome += ", in a rehearsal with no GPU"
	}
	if err := os.WriteFile(k.resultOf(p, "outcome"), []byte(outcome), 0o666); err != nil {
		return err
	}
	var summary, details strings.Builder
	summary.WriteString("# tinyrepl on a GPU\n\n| Part | What it runs | Outcome |\n|---|---|---|\n")
	for _, p := range k.parts {
		outcome, _ := os.ReadFile(k.resultOf(p, "outcome")) // a part that has not run has none
		fmt.Fprintf(&summary, "| %s | %s | %s |\n", p.name, p.about, cmp.Or(string(outcome), "not run"))
		if text, err := os.ReadFile(k.resultOf(p, "txt")); err == nil {
			fmt.Fprintf(&details, "\n## %s\n\n    %s\n", p.name, strings.ReplaceAll(abridged(strings.TrimSpace(string(text))), "\n", "\n    "))
		}
	}
	return os.WriteFile(k.report, []byte(summary.String()+details.String()), 0o666)
}

func abridged(text string) string {
	if len(text) <= maxShown {
		return text
	}
	return fmt.Sprintf("%s\n[%d bytes are only in the kit's folder results]\n%s", text[:maxShown/2], len(text)-maxShown, text[len(text)-maxShown/2:])
}

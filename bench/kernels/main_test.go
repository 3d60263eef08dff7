package main

import (
	"os"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(caseVariable) != "" {
		main()
		return
	}
	m.Run()
}

func TestAChangedKernelIsNamed(t *testing.T) {
	const only = `^mlp-infer\.(neon|gpu)$`
	var report strings.Builder
	folder := t.TempDir()
	if err := run(&report, folder, "", only); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(fileOf(folder, "mlp-infer.neon"))
	if err != nil {
		t.Fatal(err)
	}
	label := parse(string(text)).labels[0]
	if err := save(folder, []string{"mlp-infer.neon"}, []string{strings.Replace(string(text), "= load", "= other", 1)}); err != nil {
		t.Fatal(err)
	}
	if err := run(&report, "", folder, only); err == nil || !strings.Contains(err.Error(), "1 of 2 cases differ") {
		t.Errorf("the error is %v", err)
	}
	for _, want := range []string{"mlp-infer.neon: ", "1 changed and 0 gone; 0 new", "in " + label + ":\n    - load1 = other"} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &report)
		}
	}
	if err := run(&report, "", folder, "lstm"); err == nil || !strings.Contains(err.Error(), "record it with -o") {
		t.Errorf("without an earlier listing, the error is %v", err)
	}
}

func TestValuesAreNamedWhateverTheirNumbers(t *testing.T) {
	got := renamed("kernel k\n  v4 = const i64 0x10\n  v5 = tasks i64\n    v9 = mul i64 v5 v4\n    v11 = mul i64 v9 v9\n")
	if want := "kernel k\n  tasks1 = tasks i64\n    mul1 = mul i64 tasks1 0x10:i64\n    mul2 = mul i64 mul1 mul1\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTableScript(t *testing.T) {
	f, rows := workFolder{t, t.TempDir()}, []byte("name,grams,legs,kind\nAda,NA,2,wren\n")
	for i := range 19 {
		rows = fmt.Appendf(rows, "Bo,%d,2,%s\n", 10+i%2*5000+i, []string{"wren", "goose"}[i%2])
	}
	f.write("birds.csv", rows)
	f.write("new.csv", []byte("legs;grams\n2;4800\n;12\n"))
	f.expect("table -data birds.csv -label kind -features grams,legs", 0, `test accuracy: 100\.00%\n`)
	f.expect("table -predict new.csv", 0, "goose\nwren\n")
	f.expect("table -predict new.csv -probabilities", 0, `goose\t[01]\.\d{6}\twren\t0\.[0-4]\d{5}\nwren\t.*\n`)
	cmd := tinyrepl(t, "run", "table", "-json")
	cmd.Dir, cmd.Stdin = f.path, strings.NewReader(`{"legs": 2, "grams": 4800}`)
	if out, err := cmd.Output(); err != nil || !regexp.MustCompile(`^\[{"label":"goose","score":[.\d]+},{"label":"wren",.*\]\n$`).Match(out) {
		t.Errorf("from standard input: %s, %v", out, err)
	}
	if log := f.expect("table -data birds.csv -label kind -features grams,legs -resume -batch 4", 1, ""); !strings.Contains(log, "batch size") {
		t.Errorf("resuming with another batch: %s", log)
	}
}

func TestTableScriptWithWords(t *testing.T) {
	f, rows := workFolder{t, t.TempDir()}, []byte("id,home,legs,kind\n")
	for i := range 20 {
		rows = fmt.Appendf(rows, "%d,%s\n", i, []string{"hedge,2,wren", "pond,2,goose"}[i%2])
	}
	f.write("birds.csv", rows)
	f.write("new.csv", []byte("legs,home\n2,pond\n2,sea\n"))
	f.write("swapped.csv", []byte("home,legs\n2,pond\n2,hedge\n"))
	if log := f.expect("table -data birds.csv -label kind", 0, `test accuracy: 100\.00%\n`); !strings.Contains(log, `left out column 1, "id"`) || strings.Contains(log, "warning") {
		t.Errorf("training: %s", log)
	}
	if log := f.expect("table -predict new.csv", 0, "goose\n(goose|wren)\n"); !strings.Contains(log, `left out the word "sea"`) || strings.Contains(log, "warning") {
		t.Errorf("a new category: %s", log)
	}
	if log := f.expect("table -predict swapped.csv", 1, ""); !strings.Contains(log, `"legs" holds words`) {
		t.Errorf("words for numbers: %s", log)
	}
}

func TestTableScriptLearnsFromTicks(t *testing.T) {
	f := workFolder{t, t.TempDir()}
	f.write("t.csv", []byte("smokes,legs,y\n"+strings.Repeat("yes,2,ill\n,2,well\n", 10)))
	f.write("new.csv", []byte("smokes,legs\n,2\nyes,2\n"))
	f.expect("table -data t.csv -label y", 0, `test accuracy: 100\.00%\n`)
	f.expect("table -predict new.csv", 0, "well\nill\n")
}

func TestTableScriptWithAQuantity(t *testing.T) {
	f, rows := workFolder{t, t.TempDir()}, []byte("9;hill;\n")
	for i := range 60 {
		rows = fmt.Appendf(rows, "%d;%s;%d.000\n", i+20, []string{"hill", "shore"}[i%2], 2*(i+20)+i%2*100)
	}
	f.write("houses.csv", rows)
	f.write("new.csv", []byte("site,area\nhill,52.5\nshore,52.5\n"))
	const command = "table -data houses.csv -columns area,site,price "
	for flags, advice := range map[string]string{"-target price": "with -decimal", "-label area -decimal ,": "as a quantity with -target"} {
		if log := f.expect(command+flags, 1, ""); !strings.Contains(log, advice) {
			t.Errorf("%s: %s", flags, log)
		}
	}
	if log := f.expect(command+"-target price -decimal , -batch 8", 0, `test mean absolute error: \d{1,4}(\.\d+)?, where .* gives \d{5}(\.\d)?\n`); !strings.Contains(log, "1 of 61 rows") {
		t.Errorf("a missing target: %s", log)
	}
	f.expect("table -predict new.csv", 0, `10[2-7]\d{3}(\.\d)?\n20[2-7]\d{3}(\.\d)?\n`) // 105,000 and 205,000
}

func TestTableScriptWithListedClasses(t *testing.T) {
	f := workFolder{t, t.TempDir()}
	f.write("flats.csv", []byte("area,rooms\n"+strings.Repeat("30,1\n90,2\n", 10)+"90,?\n"))
	if log := f.expect("table -data flats.csv -label rooms", 1, ""); !strings.Contains(log, "list the classes with -classes") {
		t.Errorf("without -classes: %s", log)
	}
	f.expect("table -data flats.csv -label rooms -classes 1,2,?", 0, `test accuracy: .*%\n`)
}

func TestTableScriptPrintsLabelsAsWritten(t *testing.T) {
	f := workFolder{t, t.TempDir()}
	f.write("new.csv", []byte("x\n9\n1\n"))
	for _, labels := range [][2]string{{"01", "02"}, {"10.0", "30.0"}} {
		f.write("t.csv", []byte("x,y\n"+strings.Repeat("1,"+labels[0]+"\n9,"+labels[1]+"\n", 10)))
		if log := f.expect("table -data t.csv -label y", 0, `test accuracy: 100\.00%\n`); !strings.Contains(log, fmt.Sprintf("the classes are %q", labels)) {
			t.Errorf("training: %s", log)
		}
		f.expect("table -predict new.csv", 0, labels[1]+"\n"+labels[0]+"\n")
	}
}

// The first release wrote this checkpoint and gave these answers. It took table.csv's codes and dates for quantities, and NA for a gap.
func TestTableScriptWithAReleasedCheckpoint(t *testing.T) {
	f := workFolder{t, t.TempDir()}
	if err := os.CopyFS(f.path, os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	f.expect("table -predict table.csv", 0, strings.ReplaceAll("1 2 1 1 1 2 1 3 3 3 2 2 1 2 2 3 3 3 1 2 ", " ", "\n"))
	f.expect("table -data table.csv -label y -resume", 0, `test accuracy: 25\.00%\n`)
}

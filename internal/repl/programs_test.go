package repl

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the expected output: of programs by go run, of sessions by the REPL")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func eachFile(t *testing.T, pattern string, test func(t *testing.T, path string)) {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no files match %s: %v", pattern, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path) })
	}
}

func goRun(t *testing.T, path string) string {
	t.Helper()
	out, err := exec.Command("go", "run", path).CombinedOutput()
	if err != nil {
		t.Fatalf("go run: %v\n%s", err, out)
	}
	return string(out)
}

func interpret(t *testing.T, name, text string) (string, error) {
	var out bytes.Buffer
	s := New()
	defer s.Close()
	err := s.RunFile(t.Context(), File{Name: name, Text: text}, &out, &out)
	return out.String(), err
}

func compareLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"\n(end)", "\n"), strings.Split(want+"\n(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d:\n got %s\nwant %s", i+1, gotLines[i], wantLines[i])
		}
	}
}

// Each program's .out file is what go run prints.
func TestProgramsPrintWhatGoPrints(t *testing.T) {
	eachFile(t, "testdata/programs/*.go", func(t *testing.T, path string) {
		golden := strings.TrimSuffix(path, ".go") + ".out"
		if *update {
			write(t, golden, goRun(t, path))
		}
		got, err := interpret(t, path, read(t, path))
		if err != nil {
			t.Fatalf("%s%v", got, err)
		}
		compareLines(t, got, read(t, golden))
	})
}

func TestWhatCannotRunFaithfullyIsRefusedBeforeItRuns(t *testing.T) {
	for _, c := range []struct{ imports, decls, statement, want string }{
		{`"unsafe"`, ``, `println(unsafe.Sizeof(1))`, "p.go:2:8: could not import unsafe: not supported"},
		{`"syscall"`, ``, `syscall.Getpid()`, "`go run`"},
		{`"reflect"`, `type T int`, `println(reflect.TypeOf(T(1)).Name())`, "p.go:5:23: passing main.T to package reflect is not supported"},
		{`"encoding/json"`, `type T int; func (T) MarshalJSON() ([]byte, error) { return nil, nil }`, `json.Marshal([]T{1})`, "main.T to package encoding/json is not supported"},
		{`"runtime"`, ``, `runtime.Caller(0)`, "p.go:5:15: runtime.Caller is not supported"},
		{`"reflect"`, ``, `reflect.TypeAssert[int](reflect.ValueOf(1))`, "reflect.TypeAssert is not supported"},
		{`_ "fmt"`, `type T *T`, `println(new(T))`, "type T, which contains itself"},
	} {
		out, err := interpret(t, "p.go", "package main\nimport "+c.imports+"\n"+c.decls+"\nfunc main() { println(1)\n"+c.statement+"\n}")
		if out != "" || err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "not supported") {
			t.Errorf("%s: printed %q with the error %v, want nothing and %q", c.statement, out, err, c.want)
		}
	}
}

func TestAMethodThatCompiledCodeWouldMissIsRefusedAtTheCall(t *testing.T) {
	for _, c := range []struct{ imports, methods, statement, want string }{
		{`"fmt"`, `func (*T) Scan(fmt.ScanState, rune) error { return nil }`, `fmt.Sscan("1", new(T))`, "a method Scan"},
		{`"log/slog"`, `func (T) MarshalText() ([]byte, error) { return nil, nil }`, `slog.Info("", "key", T(1))`, "a method MarshalText"},
		{`"io/fs"`, `func (T) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }; func (T) Glob(string) ([]string, error) { return nil, nil }`,
			`fs.Glob(T(1), "*")`, "a method Glob"},
		{`("errors"; "fmt")`, `func (T) Error() string { return "" }; func (T) String() string { return "" }`, `errors.As(T(1), new(fmt.Stringer))`, "to fmt.Stringer"},
	} {
		_, err := interpret(t, "p.go", "package main\nimport "+c.imports+"\ntype T int\n"+c.methods+"\nfunc main() { "+c.statement+" }")
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "not supported") {
			t.Errorf("%s: got %v, want %q", c.statement, err, c.want)
		}
	}
}

func TestAProgramIsPlainGo(t *testing.T) {
	for text, want := range map[string]string{
		"package main\nfunc main() { x := 1 }":        "p.go:2:15: declared and not used: x",
		"package main\nfunc main() { fmt.Println() }": "p.go:2:15: undefined: fmt",
		"package main\nimport \"os\"\nfunc main() {}": `p.go:2:8: "os" imported and not used`,
		"package main\n":                                 "function main is undeclared",
		"package lib\nfunc F() {}":                       "package lib is not a main package",
		"package main\nfunc main() {\n":                  "p.go:2:15: syntax error",
		"package main\nfunc main() {\n\tpanic(\"a\")\n}": "p.go:3:7: panic: a",
		"package main\nimport \"github.com/tinyrepl/tinyrepl/tensor\"\nfunc main() { _ = -tensor.Ones(1) }": "operator - not defined",
	} {
		if _, err := interpret(t, "p.go", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

package repl

import (
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// inModule moves to a copy of testdata/module, which depends on this project and on all that this does.
func inModule(t *testing.T) {
	root, err := filepath.Abs("../..")
	dir := t.TempDir()
	if err = errors.Join(err, os.CopyFS(dir, os.DirFS("testdata/module"))); err != nil {
		t.Fatal(err)
	}
	const project = "github.com/tinyrepl/tinyrepl"
	requirements := strings.Replace(read(t, root+"/go.mod"), project, "example.com/mine", 1)
	write(t, dir+"/go.mod", requirements+"require "+project+" v0.0.0\nreplace "+project+" => "+filepath.ToSlash(root)+"\n")
	write(t, dir+"/go.sum", read(t, root+"/go.sum"))
	t.Setenv("GOPROXY", "off")
	t.Chdir(dir)
}

func expectParts(t *testing.T, s *Session, code string, parts ...string) {
	t.Helper()
	got := filepath.ToSlash(shown(t, s, code))
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s:\n got %q\nwant %q in it", code, got, part)
		}
	}
}

func TestImportedPackagesGiveWhatGoRunGives(t *testing.T) {
	inModule(t)
	s, size := newSession(t), "257"
	if runtime.GOARCH != "amd64" { // where gonum's assembly does not run, and compiled code fuses products with sums
		size = "2"
	}
	got := shown(t, s,
		"x := tensor.Arange("+size+").Mul(0.5).Realize()",
		`import "example.com/mine/stats"`,
		"summary := stats.Of(x)",
		`fmt.Printf("%v %T %v\n", summary, summary, stats.Bytes([]uint16{258}))`,
		"net := stats.NewNet(); net.Forward(tensor.Ones(3)).Sum().Backward()",
		"for _, p := range nn.Parameters(net) { fmt.Println(p.Grad()) }",
		`import "gonum.org/v1/gonum/floats"`,
		"v := stats.Apply(floats.Span(make([]float64, "+size+"), 0, 9), math.Sqrt)",
		"fmt.Println(floats.Sum(v), floats.Dot(v, v), floats.Distance(v, floats.CumSum(slices.Clone(v), v), 2), stats.Next())",
		"func Next() int { return -1 }; type Summary int",
		"fmt.Println(Next(), stats.Next(), x.Dim(0))",
	)
	expect(t, s, "%export main.go", "wrote main.go\n")
	compareLines(t, got, goRun(t, "main.go"))
	again, err := interpret(t, "main.go", read(t, "main.go"))
	if compareLines(t, again, got); err != nil {
		t.Error(err)
	}
}

func TestImportedPackagesHaveHelpAndLines(t *testing.T) {
	inModule(t)
	s := newSession(t)
	expect(t, s, `import st "example.com/mine/stats"; var summary st.Summary`, "stats is ready after 11\n")
	for code, want := range map[string]string{"st.N": "Net NewNet Next", "summary.": "String Sum", "st.NewNet().": "Forward"} {
		if _, got := s.Complete(code, len(code)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q completes to %v, want %s", code, got, want)
		}
	}
	expectParts(t, s, "?st", "Package stats summarises tensors.")
	expectParts(t, s, "?st.Of", "func stats.Of(x *tensor.Tensor) stats.Summary", "Of summarises a tensor.")
	expectParts(t, s, "?summary.Sum", "of them all")
	expectParts(t, s, "st.Bytes(nil)", "stats/stats.go:56:", "index out of range", "func Bytes(", "called from cell 5:1")
	expectParts(t, s, "st.NewNet().Forward(tensor.Ones(2))", "stats/stats.go:45:", "does not fit")
	expectParts(t, s, "st.TypeName()", "stats/stats.go:60:", "passing stats.Summary to package reflect is not supported")
	expectParts(t, s, "summary.norm", "unexported field")
	expectParts(t, s, "func (s st.Summary) More() {}", "non-local type")
}

func TestAPackageThatCannotBeImportedSaysWhy(t *testing.T) {
	inModule(t)
	s := newSession(t)
	for path, parts := range map[string][]string{
		"example.com/mine/broken":                  {"does not compile", "broken/broken.go:4:9: cannot use", `return "one"`},
		"example.com/mine/failing":                 {"could not import example.com/mine/failing", "failing/failing.go:5:", "assignment to entry in nil map"},
		"example.com/mine/tool":                    {"it is a program"},
		"example.com/mine/native":                  {"cgo is not supported", "`go run`"},
		"example.com/other":                        {"go get example.com/other"},
		"example.com/mine/stat":                    {"no Go files in a folder stat"},
		"stats":                                    {`imported as "example.com/mine/FOLDER"`},
		"./stats":                                  {`imported as "example.com/mine/FOLDER"`},
		"-x":                                       {"malformed import path"},
		"example.com/mine/...":                     {"malformed import path"},
		"gonum.org/v1/gonum/internal/asm/f64":      {"internal to another module"},
		"github.com/tinyrepl/tinyrepl/accel/ranks": {"this package of tinyrepl is not supported"},
	} {
		expectParts(t, s, `import p "`+path+`"`, parts...)
		expectParts(t, s, "p.F", "undefined: p")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Run(ctx, `import "example.com/mine/stats"`, io.Discard, io.Discard); !errors.Is(err, ErrInterrupted) {
		t.Errorf("an interrupted import gave %v", err)
	}
	t.Chdir(t.TempDir())
	expectParts(t, s, `import "example.com/mine/stats"`, "go mod init")
	t.Setenv("PATH", "")
	expectParts(t, s, `import "example.com/mine/stats"`, "it needs Go")
	expect(t, s, `import "strings"; strings.ToUpper("a")`, "A\n")
}

func TestImportingAgainReadsWhatHasChanged(t *testing.T) {
	inModule(t)
	s := newSession(t)
	const again, count = `import "example.com/mine/stats"`, "stats/internal/count/count.go"
	expect(t, s, again+"; earlier := stats.Next", "stats is ready after 11\n")
	expect(t, s, "func later() int { return stats.Next() }; first := stats.Bytes; os.Chdir(\"stats\")", "")
	expect(t, s, again+`; os.Chdir(".."); stats.Next()`, "12\n")

	write(t, count, strings.Replace(read(t, count), "10", "20", 1))
	expectParts(t, s, again+"; mistake", "undefined: mistake")
	expect(t, s, "stats.Next()", "13\n")
	expectParts(t, s, again, "stats is ready after 21", "note: loaded example.com/mine/stats, example.com/mine/stats/internal/count anew")
	expect(t, s, "fmt.Println(earlier(), later())", "14 22\n")

	write(t, "stats/stats.go", "// One more line.\n"+read(t, "stats/stats.go"))
	expectParts(t, s, again+"; stats.Bytes(nil)", "stats.go:57:", "func Bytes(")
	expectParts(t, s, "first(nil)", "stats.go:56:", "func Bytes(")

	write(t, count, "package count\n\nfunc Next() int {")
	expectParts(t, s, again, "count.go:3:18: syntax error")
	expect(t, s, "stats.Next()", "24\n")
}

// Each case is a module's files, of which cells is a session. It must print what the exported program does.
func TestModulesRunAsUnderGo(t *testing.T) {
	const registry = "package reg; var Names []string; func Add(name string) int { Names = append(Names, name); return 0 }"
	adds := func(name, imports string) string {
		return "package " + name + `; import "m/reg"; ` + imports + `var _ = reg.Add("` + name + `")`
	}
	for name, files := range map[string]map[string]string{
		"order": {
			"reg/a.go": registry, "aa/a.go": adds("aa", ""), "bb/a.go": adds("bb", `import _ "os"; `), "mm/a.go": adds("mm", ""), "zz/a.go": adds("zz", ""),
			"all/a.go": `package all; import (_ "m/zz"; _ "m/bb"; _ "m/aa")`,
			"cells":    `import (_ "m/all"; _ "m/mm"; "m/reg"); fmt.Println(reg.Names)`,
		},
		"effects beside a type": {
			"reg/a.go": registry,
			"p/a.go":   `package p; import ("reflect"; "m/reg"); type N struct{}; func add(any) reflect.Type { reg.Add("n"); return nil }; var _ = add(N{})`,
			"cells":    `import (_ "m/p"; "m/reg"); fmt.Println(reg.Names)`,
		},
		"embed": {
			"p/a.txt": "text", "p/a.go": "package p\nimport _ \"embed\"\n//go:embed all:a.txt\n\nvar Text []byte",
			"cells": `import . "m/p"; fmt.Printf("%s\n", Text)`,
		},
		"tags": {
			"p/fast.go": "//go:build fast\n\npackage p\nconst Fast = true", "p/slow.go": "//go:build !fast\n\npackage p\nconst Fast = false",
			"p/plain.go": "//go:build purego || !amd64\n\npackage p\nfunc F() {}", "p/stub_amd64.go": "//go:build !purego\n\npackage p\nvar n int\nfunc F()",
			"p/f_amd64.s": "//go:build !purego\n\nTEXT ·F(SB), 4, $0\n\tINCQ ·n(SB)\n\tRET\n",
			"cells":       `import "m/p"; p.F(); fmt.Println(p.Fast)`,
		},
		"a type inside a generic function": {
			"p/a.go": "package p; func Key[T any]() any { type key struct{}; return key{} }; var OfInt = Key[int]()",
			"cells":  `import "m/p"; fmt.Println(p.OfInt == p.Key[int](), p.OfInt == p.Key[bool]())`,
		},
		"an unexported type": {
			"p/a.go": "package p; type hidden struct{ N int }; func New() (*hidden, int) { return &hidden{3}, 4 }",
			"cells":  `import "m/p"; n := 0; func get() int { return n }; h, n := p.New(); fmt.Println(h.N, get())`,
		},
		"an old Go": {
			"go.mod": "module m\ngo 1.20",
			"p/a.go": `package p; import "math/rand"; func F() (int, int) { rand.Seed(1); var p *int; for i := 0; i < 2; i++ { p = &i }; return rand.Int(), *p }`,
			"cells":  `import "m/p"; fmt.Println(p.F())`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -tags=fast")
			t.Setenv("GODEBUG", "")
			write(t, "go.mod", "module m\ngo 1.26")
			for path, text := range files {
				if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
					t.Fatal(err)
				}
				write(t, path, text)
			}
			s := newSession(t)
			got := shown(t, s, files["cells"])
			expect(t, s, "%export main.go", "wrote main.go\n")
			t.Setenv("GODEBUG", "")
			compareLines(t, got, goRun(t, "main.go"))
		})
	}
}

func TestAPackageDefinesItsFlagsAgain(t *testing.T) {
	inModule(t)
	defer func(flags *flag.FlagSet) { flag.CommandLine = flags }(flag.CommandLine)
	flag.CommandLine = flag.NewFlagSet("", flag.ContinueOnError)
	write(t, "flags.go", `package mine; import "flag"; var N = flag.Int("n", 1, "")`)
	s := newSession(t)
	shown(t, s, `flag.Bool("other", true, "")`)
	for range 2 {
		expect(t, s, `import "example.com/mine"; flag.Set("n", "5"); fmt.Println(*mine.N, flag.Lookup("other").Value)`, "5 true\n")
		shown(t, s, "%reset")
	}
}

func TestCgoIsRefusedWhereGoWouldUseIt(t *testing.T) {
	inModule(t)
	write(t, "native/plain.go", "package native; var Plain = true")
	t.Setenv("CGO_ENABLED", "1")
	expectParts(t, newSession(t), `import "example.com/mine/native"`, "cgo is not supported", "CGO_ENABLED=0")
	t.Setenv("CGO_ENABLED", "0")
	expect(t, newSession(t), `import "example.com/mine/native"; native.Plain`, "true\n")
}

package repl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
)

// shown returns all that a session prints for some cells.
func shown(t testing.TB, s *Session, cells ...string) string {
	var out bytes.Buffer
	for _, code := range cells {
		_ = s.Show(t.Context(), code, &out, &out) // the error is in out
	}
	return out.String()
}

func newSession(t testing.TB) *Session {
	s := New()
	t.Cleanup(s.Close)
	return s
}

func expect(t *testing.T, s *Session, code, want string) {
	t.Helper()
	if got := shown(t, s, code); got != want {
		t.Errorf("%s:\n got %q\nwant %q", code, got, want)
	}
}

var transcribedCell = regexp.MustCompile(`(?m)^> .*\n(\. .*\n)*`)

// cellsOf returns the cells of a transcript, whose lines start with "> " and go on with ". ".
func cellsOf(transcript string) (typed, cells []string) {
	typed = transcribedCell.FindAllString(transcript, -1)
	for _, lines := range typed {
		cells = append(cells, strings.ReplaceAll(lines[2:], "\n. ", "\n"))
	}
	return typed, cells
}

func TestTranscripts(t *testing.T) {
	eachFile(t, "testdata/sessions/*.txt", func(t *testing.T, path string) {
		s, got := newSession(t), ""
		typed, cells := cellsOf(read(t, path))
		for i, code := range cells {
			got += typed[i] + shown(t, s, code)
		}
		if *update {
			write(t, path, got)
		}
		compareLines(t, got, read(t, path))
	})
}

// The exported program is compiled, so this also compares cells with Go: parameter names, for one.
func TestExportAndSaveRepeatTheSession(t *testing.T) {
	_, cells := cellsOf(read(t, "testdata/sessions/model.txt"))
	s, dir := newSession(t), t.TempDir()
	want := shown(t, s, cells...)
	program, saved := filepath.Join(dir, "main.go"), filepath.Join(dir, "cells")
	expect(t, s, "%export "+program+"\n%save "+saved, fmt.Sprintf("wrote %s\nwrote %s\n", program, saved))
	compareLines(t, goRun(t, program), want)
	compareLines(t, shown(t, newSession(t), "%load "+saved), want)

	expect(t, s, "%save "+saved, "wrote "+saved+"\n")
	expect(t, newSession(t), "%save "+saved, saved+" exists; remove it, or choose another name\n")
	write(t, saved, "// edited")
	expect(t, s, "%save "+saved, saved+" has changed since it was written; remove it, or choose another name\n")
}

func TestSavingADeferSaysThatItMoves(t *testing.T) {
	s, path := newSession(t), filepath.Join(t.TempDir(), "cells")
	shown(t, s, "func() { defer fmt.Print() }()")
	expect(t, s, "%save "+path, "wrote "+path+"\n")
	shown(t, s, "defer fmt.Print()")
	for _, command := range []string{"%save " + path, "%export"} {
		if got := shown(t, s, command); !strings.HasPrefix(got, "note: a defer") {
			t.Errorf("%s printed %q", command, got)
		}
	}
}

func TestAnInterruptedFileRunsWhatItDeferred(t *testing.T) {
	s := newSession(t)
	ctx, cancel := context.WithCancel(t.Context())
	file := File{Name: "a.txt", Text: "n := 1\ndefer func() { n *= 2; for {} }()\nn++\nfmt.Println(); for {}"}
	if err := s.RunFile(ctx, file, writerFunc(cancel), io.Discard); !errors.Is(err, ErrInterrupted) {
		t.Errorf("got %v", err)
	}
	expect(t, s, "defer fmt.Println(n)", "4\n")
}

func TestEveryTranscriptCanBeExported(t *testing.T) {
	eachFile(t, "testdata/sessions/*.txt", func(t *testing.T, path string) {
		_, cells := cellsOf(read(t, path))
		s := newSession(t)
		shown(t, s, cells...)
		if _, err := s.Run(t.Context(), "%export", io.Discard, io.Discard); err != nil {
			t.Error(err) // it type-checks what it writes
		}
	})
}

// writerFunc is an io.Writer that calls a function.
type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestInterruptLeavesTheSessionWhole(t *testing.T) {
	s := newSession(t)
	shown(t, s, `model := nn.NewLinear(2, 1); opt := optim.NewSGD(nn.Parameters(model), 0.01)
		step := jit.New(func(x *tensor.Tensor) { opt.ZeroGrad(); model.Forward(x).Pow(2).Sum().Backward(); opt.Step() })
		func fib(n int) int { if n < 2 { return n }; return fib(n-1) + fib(n-2) }
		var mu sync.Mutex; var group sync.WaitGroup; group.Add(1)
		ask := make(chan int); go func() { for n := range ask { ask <- n + 1 } }()`)
	for i, endless := range []string{
		"for {}", "again: goto again", "fib(100)", "select {}", "<-make(chan int)", "time.Sleep(time.Hour)", "group.Wait()",
		"for { func() { defer func() { recover() }(); for {} }() }",
		"func() { mu.Lock(); defer mu.Unlock(); for {} }()",
		"func() { defer func() { for {} }(); for {} }()",
		"tensor.NoGrad(func() { for {} })",
		"jit.New(func() { for {} })()",
		"for { step(tensor.Ones(4, 2)) }",
		"for range func(yield func() bool) { for yield() {} } {}",
		"sort.Slice(make([]struct{}, 1<<50), func(i, j int) bool { return false })",
	} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := s.Run(ctx, fmt.Sprintf("kept := %d; func() { fmt.Println(); %s }(); kept = -1", i, endless), writerFunc(cancel), io.Discard)
		if !errors.Is(err, ErrInterrupted) {
			t.Errorf("%s: got %v", endless, err)
		}
		expect(t, s, "ask <- kept; mu.Lock(); mu.Unlock(); step(tensor.Ones(4, 2)); <-ask + fib(1)", fmt.Sprintln(i+2))
	}
}

// The interrupt comes while a Write of two bytes waits for its second to be read, as a Lock might wait.
func TestInterruptWaitsForADeferThatFollows(t *testing.T) {
	s := newSession(t)
	shown(t, s, "r, w := io.Pipe(); undone := make(chan bool, 1); wentOn := false")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.Run(ctx, `go func() { r.Read([]byte{0}); fmt.Println() }()
		func() { w.Write([]byte{1, 2}); defer close(undone); wentOn = true }()`, writerFunc(cancel), io.Discard)
	if !errors.Is(err, ErrInterrupted) {
		t.Errorf("got %v", err)
	}
	expect(t, s, `r.Read([]byte{0})
		select { case <-undone: fmt.Println(wentOn); case <-time.After(20 * time.Second): fmt.Println("never deferred") }`, "false\n")
}

func TestRebindingFreesTheOldValue(t *testing.T) {
	s := newSession(t)
	heap := func() (bytes uint64) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	const size = 4 << 20
	shown(t, s, "big := tensor.Zeros(1)", "func use() any { return big }")
	before := heap()
	for i := range 40 {
		expect(t, s, fmt.Sprintf([]string{
			"big := tensor.New(make([]float32, %d/4))", "big = func() *tensor.Tensor { return tensor.New(make([]float32, %d/4)) }()",
			"big := make([]byte, %d)", "big := &[%d]byte{}; _ = use()", "var big = tensor.New(make([]float32, %d/4))",
		}[i%5], size), "")
	}
	if grown := int64(heap() - before); grown > 4*size {
		t.Errorf("the heap grew by %d values", grown/size)
	}
	runtime.KeepAlive(s)
}

func TestALoopDoesNotKeepWhatCameBeforeIt(t *testing.T) {
	s := newSession(t)
	shown(t, s, `type node struct { next *node; data [1000]int }
		func heap() int { var m runtime.MemStats; runtime.GC(); runtime.ReadMemStats(&m); return int(m.HeapAlloc) }
		func start() int { n := new(node); for i := 0; ; i++ { if n.next = new(node); i == 10000 { return heap() }; n = n.next } }`)
	expect(t, s, "before := heap(); start()-before < 20<<20", "true\n")
}

func TestCellsThatChangeNothingCapturedKeepCaptures(t *testing.T) {
	s := newSession(t)
	shown(t, s, `step := jit.New(func(x *tensor.Tensor) *tensor.Tensor { fmt.Print("traced"); return x + 1 }, jit.Frozen())`, "for range 4 { step(tensor.Ones(3)) }")
	expect(t, s, "y := step(tensor.Ones(3)); y = step(y); y := step(y)", "")
}

func TestTimeComputesAndKernelsDoesNot(t *testing.T) {
	s := newSession(t)
	shown(t, s, "x := tensor.Rand(8).Realize()")
	runs := stats.Read().Runs
	if got := shown(t, s, "%kernels (x * 2).Sum()"); !strings.HasPrefix(got, "// step 1") || stats.Read().Runs != runs {
		t.Errorf("%%kernels ran %d plans and printed %s", stats.Read().Runs-runs, got)
	}
	if got := shown(t, s, "%time\ny := x * 2"); !strings.HasPrefix(got, "time: ") {
		t.Errorf("%%time printed %s", got)
	}
	expect(t, s, "%kernels y", "no kernels: there is no tensor that is not computed yet\n")
	expect(t, s, "%device cpu", "cpu\n")
}

func TestIsComplete(t *testing.T) {
	for code, want := range map[string]bool{
		"": true, "x := 1": true, "x++": true, "// note": true, "f(1,": false, "x := 1 +": false, "a.": false, "for {\n": false,
		"s := `a\n": false, "/* a": false, `f("a`: true, "f(]": true, "x := )": true, "%time for {": false, "%load it's(": true,
		"%who\nif x {": false, "?f(": true, "x := 1 + // more\n": false,
	} {
		if got := IsComplete(code); got != want {
			t.Errorf("IsComplete(%q) = %v", code, got)
		}
	}
}

const assisted = `
// Net is small.
type Net struct { fc *nn.Linear; sync.Mutex }
// Forward applies it.
func (n *Net) Forward(x *tensor.Tensor) *tensor.Tensor { return x }
model, models := &Net{}, []Net{}`

func TestComplete(t *testing.T) {
	s := newSession(t)
	shown(t, s, assisted)
	for code, want := range map[string]string{
		"mod": "model models modernbert", "f(1, tens": "tensor", "tensor.RandI": "RandInt", "%wh": "%who", "?model.F": "Forward",
		"model.": "Forward Lock Mutex TryLock Unlock fc", "models[0].fc.We": "Weight WeightNorm", "y := model.Forward(nil).MatM": "MatMul",
		"(model.fc.Bias * 2).Softma": "Softmax", "%time nn.NewLine": "NewLinear", "nothing.": "", "model.fc.Bias.hid": "",
		"func f(count int) { cou": "count", "func (n *Net) g() { for range 3 { f(n.fc.Bi": "Bias", "if model.Tr": "TryLock",
		"b := new(bytes.Buffer)\nb.Tru": "Truncate", "for i := range model.fc.Weight.Dim": "Dim", "%load testdata/sess": "testdata/sessions",
		".": "", ").": "",
	} {
		start, got := s.Complete(code+" after", len(code))
		if !slices.Equal(got, strings.Fields(want)) || len(got) > 0 && !strings.HasPrefix(got[0], code[start:]) {
			t.Errorf("%q: got %v from %d, want %s", code, got, start, want)
		}
	}
}

func TestInspect(t *testing.T) {
	s := newSession(t)
	shown(t, s, assisted)
	for code, want := range map[string]string{ // | is the cursor
		"model.For|ward(x)": "// Forward applies it.", "N|et": "// Net is small.", "model|": "var model *Net",
		"x := strings.Repeat(f(1), |": "Repeat returns", "strings|.Cut": "Package strings", "strings.Builder.Grow|": "Grow grows",
		"model.fc.Forward|": "func (*nn.Linear).Forward(x *tensor.Tensor)", "slices.Sort|": "Sort sorts", "len|": "builtin len",
		"http.Client{}.Timeout|": "Timeout specifies",
	} {
		if got := s.Inspect(strings.Replace(code, "|", "", 1), strings.Index(code, "|")); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", code, got, want)
		}
	}
	if got := s.Inspect("1 + ", 4); got != "" {
		t.Errorf("got %q for no name", got)
	}
}

func TestFiles(t *testing.T) {
	const notebook = `{"cells": [{"cell_type": "markdown", "source": ["# x"]}, {"cell_type": "code", "source": ["a := 2\n", "a * 3"]},
		{"cell_type": "code", "source": "a / (a - 2)"}]}`
	for _, c := range []struct{ name, text, out, err string }{
		{"a.go", "\uFEFFfunc even(n int) bool { return n == 0 || odd(n-1) }\r\nfunc odd(n int) bool { return n != 0 && even(n-1) }\r\neven(4)\r\nodd(4)", "true\nfalse\n", ""},
		{"a.txt", "1\n\n// note\nx := nope\n2", "1\n", "a.txt:4:6: undefined: nope"},
		{"a.txt", "w := bufio.NewWriter(os.Stdout)\ndefer w.Flush()\nfmt.Fprint(w, 2)\n1", "1\n2", ""},
		{"a.txt", "defer fmt.Println(2)\n1\npanic(3)", "1\n2\n", "a.txt:3:6: panic: 3"},
		{"a.txt", "defer panic(2)\n1", "1\n", "a.txt:1:1: panic: 2"},
		{"a.txt", "defer fmt.Println(2)\nos.Exit(3)", "", "exit status 3"},
		{"a.ipynb", notebook, "6\n", "a.ipynb, cell 3:1:3: panic: runtime error: integer divide by zero"},
		{"a.ipynb", "{}", "", "not a Jupyter notebook"},
		{"empty", "", "", ""},
	} {
		out, err := interpret(t, c.name, c.text)
		if out != c.out || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q: printed %q with the error %v", c.text, out, err)
		}
	}
}

func TestALoadedProgramLeavesItsNames(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "p.go"), `package main
		import ("flag"; "fmt")
		type T struct{ n int }
		var scale = flag.Int("scale", 2, "")
		func (t T) get() int { return t.n * *scale }
		func main() { flag.Parse(); v := T{1}; v.n = 5; fmt.Println(v.get()); panic("end"); late := 1; _ = late }`)
	s := newSession(t)
	for range 2 {
		if got := shown(t, s, "%load "+path); !strings.HasPrefix(got, "10\n") || !strings.Contains(got, "panic: end") {
			t.Fatal(got)
		}
		expect(t, s, "*scale = 3; v.get()", "15\n")
		expect(t, s, "func (t T) get() int { return -t.n }; v.get()", "-5\n")
	}
	write(t, path, "%load "+path)
	expect(t, s, "%load "+path, path+" loads itself\n")
}

func BenchmarkFirstCell(b *testing.B) {
	for b.Loop() {
		if _, err := New().Run(b.Context(), "tensor.Ones(2).Dim(0)", os.Stdout, os.Stderr); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCellAfter500Definitions(b *testing.B) {
	s := newSession(b)
	for i := range 500 {
		code := []string{"v%[1]d := %[1]d", "func f%[1]d() int { return v%[2]d }", "type T%[1]d struct{ n int }", "func (t T%[2]d) m() int { return t.n }"}[i%4]
		if out := shown(b, s, fmt.Sprintf(code+"//%[2]d", i, i-1)); out != "" {
			b.Fatal(out)
		}
	}
	for b.Loop() {
		if _, err := s.Run(b.Context(), "f497() + T498{1}.m()", os.Stdout, os.Stderr); err != nil {
			b.Fatal(err)
		}
	}
}

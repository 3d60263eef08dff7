package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

var (
	fenced     = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$(?:\n\n```text\n(.*?)^```$)?")
	prompted   = regexp.MustCompile(`(?m)^\[\d+\]> (.*\n)`)
	pretrained = regexp.MustCompile(`\b(lm|text|gpt2|llama|bert|vision|resnet|vit|whisper|speech|tokenizer|diffusion|onnx)\.Load\w*\("[\w-]+/`)
	assignsErr = regexp.MustCompile(`(?m)^((\w+, )*err) = `)
)

// A sample is a fenced block of a page, and the text block after it, which is what it must print.
type sample struct{ place, language, code, output string }

// TestManual runs the Go of the README and the manual. The cells of a page share a session and a folder.
//
// testdata/manual/PAGE.txtar holds what a page takes for granted. Its first part is a cell that runs before all others.
// A part named "before TEXT" or "after TEXT" is a cell that runs beside the sample with that text, and any other is a file.
func TestManual(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	if len(pages) == 0 {
		t.Fatal("there is no manual")
	}
	for _, page := range append(pages, "../../README.md") {
		name := strings.TrimSuffix(filepath.Base(page), ".md")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, given := t.TempDir(), givenTo(t, name)
			for _, file := range given.Files {
				if !isCell(file) {
					writeSampleFile(t, dir, file.Name, file.Data)
				}
			}
			var cells []sample
			for _, s := range samplesOf(t, page) {
				switch {
				case prompted.MatchString(s.code):
					replayTranscript(t, dir, s)
				case s.language == "go" && regexp.MustCompile(`(?m)^package main$`).MatchString(s.code):
					writeSampleFile(t, dir, "main.go", []byte(s.code))
					s.check(t, runSamples(t, dir, offline(t), "run", "main.go"))
				case s.language == "go":
					cells = append(cells, s)
				case s.language == "sh", s.language == "python" && name == "pytorch": // torchbackend/tests runs the Python
				default:
					t.Errorf("%s: nothing runs a block of the language %q", s.place, s.language)
				}
			}
			runCells(t, dir, given, cells)
		})
	}
}

func samplesOf(t *testing.T, page string) (samples []sample) {
	content, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	text := strings.ReplaceAll(string(content), "\r\n", "\n")
	for _, at := range fenced.FindAllStringIndex(text, -1) {
		parts := fenced.FindStringSubmatch(text[at[0]:at[1]])
		place := fmt.Sprint(filepath.Base(page), ":", strings.Count(text[:at[0]], "\n")+1)
		if parts[1] != "text" || prompted.MatchString(parts[2]) {
			samples = append(samples, sample{place, parts[1], parts[2], parts[3]})
		}
	}
	if strings.Contains(fenced.ReplaceAllString(text, ""), "```") {
		t.Errorf("%s has a block that the test cannot read", page)
	}
	return samples
}

func givenTo(t *testing.T, page string) *txtar.Archive {
	content, err := os.ReadFile(filepath.Join("testdata", "manual", page+".txtar"))
	if err != nil && !os.IsNotExist(err) {
		t.Fatal(err)
	}
	return txtar.Parse(content)
}

func isCell(part txtar.File) bool {
	return strings.HasPrefix(part.Name, "before ") || strings.HasPrefix(part.Name, "after ")
}

func writeSampleFile(t *testing.T, dir, name string, content []byte) {
	if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
		t.Fatal(err)
	}
}

func (s sample) check(t *testing.T, printed string) {
	if s.output != "" && strings.TrimSpace(printed) != strings.TrimSpace(s.output) {
		t.Errorf("%s prints\n%s\nbut the page shows\n%s", s.place, printed, s.output)
	}
}

// offline returns an environment with an empty cache, in which a request for any other machine fails the test.
func offline(t *testing.T) []string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a sample asks for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	return []string{"TINY_CACHE=" + t.TempDir(), "HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=", "no_proxy="}
}

// runSamples returns what the command prints. An error value that a cell shows is a failure, and so is a warning.
func runSamples(t *testing.T, dir string, env []string, args ...string) string {
	var stdout, stderr strings.Builder
	cmd := tinyrepl(t, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(cmd.Env, env...), &stdout, &stderr
	if err := cmd.Run(); err != nil || strings.Contains(stderr.String(), "error:") || strings.Contains(stderr.String(), "warning:") {
		t.Fatalf("a sample failed or warned (%v)\nstdout: %s\nstderr: %s", cmd.ProcessState, &stdout, &stderr)
	}
	return stdout.String()
}

func runCells(t *testing.T, dir string, given *txtar.Archive, cells []sample) {
	for _, part := range given.Files {
		_, text, _ := strings.Cut(part.Name, " ")
		if isCell(part) && !slices.ContainsFunc(cells, func(s sample) bool { return strings.Contains(s.code, text) }) {
			t.Errorf("no sample has the text of the part %q", part.Name)
		}
	}
	env := offline(t)
	if downloads := func(s sample) bool { return pretrained.MatchString(s.code) }; slices.ContainsFunc(cells, downloads) {
		if os.Getenv("TINY_TEST_MODELS") != "" {
			env = nil
		} else {
			cells = slices.DeleteFunc(cells, downloads)
			t.Run("pretrained", func(t *testing.T) { testenv.Missing(t, "TINY_TEST_MODELS is not set; these samples download models") })
		}
	}
	if len(cells) == 0 {
		return
	}

	args := []string{"-e", string(given.Comment)}
	beside := func(when string, s sample) {
		for _, part := range given.Files {
			if text, ok := strings.CutPrefix(part.Name, when); ok && strings.Contains(s.code, text) {
				args = append(args, "-e", string(part.Data))
			}
		}
	}
	for _, s := range cells {
		mark := fmt.Sprintf("fmt.Println(%q);", "== "+s.place)
		beside("before ", s)
		args = append(args, "-e", mark, "-e", assignsErr.ReplaceAllString(s.code, "$1 := "), "-e", mark) // only := shows an error
		beside("after ", s)
	}
	printed := runSamples(t, dir, env, args...)
	for _, s := range cells {
		s.check(t, strings.Split(printed, "== "+s.place+"\n")[1])
	}
}

// replayTranscript types what follows each prompt, and expects all the other lines.
func replayTranscript(t *testing.T, dir string, s sample) {
	var typed strings.Builder
	for _, line := range prompted.FindAllStringSubmatch(s.code, -1) {
		typed.WriteString(line[1])
	}
	cmd := tinyrepl(t)
	cmd.Dir, cmd.Env, cmd.Stdin = dir, append(cmd.Env, offline(t)...), strings.NewReader(typed.String())
	printed, _ := cmd.CombinedOutput() // a transcript may show an error
	s.output = prompted.ReplaceAllString(s.code, "")
	s.check(t, string(printed))
}

package jupyter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/internal/repl"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

// TestMain is the kernel when Jupyter starts this program, which Install has registered.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "kernel" {
		if err := Serve(os.Args[3]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

func TestWithJupyterClient(t *testing.T) {
	python := cmp.Or(os.Getenv("TINY_PYTHON"), "python3")
	if exec.Command(python, "-c", "import jupyter_client, jupyter_kernel_test").Run() != nil {
		testenv.Missing(t, "no Python with jupyter_client and jupyter_kernel_test; TINY_PYTHON names one")
	}
	prefix := t.TempDir()
	if _, err := Install(prefix); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), python, filepath.Join("testdata", "client_test.py"))
	cmd.Env = append(os.Environ(), "JUPYTER_PATH="+filepath.Join(prefix, "share", "jupyter"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestTutorial(t *testing.T) {
	text, err := os.ReadFile("../../../docs/tutorial.ipynb")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	session := repl.New()
	defer session.Close()
	var out bytes.Buffer
	err = session.RunFile(t.Context(), repl.File{Name: "tutorial.ipynb", Text: string(text)}, &out, &out)
	scores := regexp.MustCompile(`accuracy: (7[5-9]|8\d)\.\d%`).FindAllString(out.String(), -1)
	if err != nil || len(scores) != 2 || scores[0] != scores[1] || strings.Contains(out.String(), "error") {
		t.Errorf("want an accuracy of 75%% or more, before saving and after loading; got %v:\n%s", err, &out)
	}
}

func TestInstall(t *testing.T) {
	data := t.TempDir()
	t.Setenv("JUPYTER_DATA_DIR", data)
	if _, err := Install(""); err != nil {
		t.Fatal(err)
	}
	var spec struct{ Argv []string }
	text, err := os.ReadFile(filepath.Join(data, "kernels", "tinyrepl", "kernel.json"))
	if err = cmp.Or(err, json.Unmarshal(text, &spec)); err != nil {
		t.Fatal(err)
	}
	out, _ := exec.Command(spec.Argv[0], spec.Argv[1], spec.Argv[2], "jupyter_test.go").CombinedOutput()
	if !strings.Contains(string(out), "not a Jupyter connection file") || strings.Contains(spec.Argv[0], "go-build") {
		t.Errorf("%v printed %q", spec.Argv, out)
	}
}

func TestOnlySignedMessagesPass(t *testing.T) {
	c := codec{key: []byte("key")}
	frames := c.encode([][]byte{[]byte("client")}, &request{header: []byte("{}")}, "execute_request", object{"code": "1"})
	if r, err := c.decode(frames); err != nil || r.kind != "execute_request" || r.Code != "1" || string(r.route[0]) != "client" {
		t.Errorf("got %+v, %v", r, err)
	}
	for i := 1; i < len(frames); i++ {
		changed := slices.Clone(frames)
		changed[i] = []byte(`{"code": "2"}`)
		for _, bad := range [][][]byte{changed, frames[:i]} {
			if _, err := c.decode(bad); err == nil {
				t.Errorf("accepted %q", bad)
			}
		}
	}
}

func TestStreamSplitsNoCharacterOrMark(t *testing.T) {
	s := &stream{mark: []byte("\x00mark"), flushed: make(chan struct{}, 1)}
	var pieces []string
	s.forward(iotest.OneByteReader(strings.NewReader("é\x00m猫\x00mark!")), func(text string) { pieces = append(pieces, text) })
	_, flushed := <-s.flushed
	if !flushed || strings.Join(pieces, "") != "é\x00m猫!" || slices.ContainsFunc(pieces, func(p string) bool { return !utf8.ValidString(p) }) {
		t.Errorf("got %q", pieces)
	}
}

func TestOnlyStoredCellsAreCounted(t *testing.T) {
	quiet := func() *stream {
		s, err := newStream(func(string) {})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { s.file.Close() })
		return s
	}
	k := &kernel{session: repl.New(), output: &output{send: func(*request, string, object) {}, stdout: quiet(), stderr: quiet()}}
	defer k.session.Close()
	saved := filepath.Join(t.TempDir(), "saved")
	for _, c := range [][2]string{
		{`{"code": "x := 20"}`, `"execution_count":1`},
		{`{"code": "x++", "silent": true}`, `"execution_count":1`},
		{`{"code": "x++", "store_history": false}`, `"execution_count":1`},
		{`{"code": "", "user_expressions": {"a": "x * 2"}}`, `"a":{"data":{"text/plain":"44"}`},
		{`{"code": "", "user_expressions": {"a": "x = 0"}}`, `is not an expression`},
		{`{"code": "y"}`, `"cell 2:1:1: undefined: y"`},
		{string(marshal(object{"code": "%save " + saved})), `"execution_count":3`},
	} {
		r, err := k.decode(bytes.Split([]byte(delimiter+"\n\n{}\n{}\n{}\n"+c[0]), []byte("\n")))
		if err != nil {
			t.Fatal(err)
		}
		r.StopOnError = false
		if reply := string(marshal(k.execute(t.Context(), r))); !strings.Contains(reply, c[1]) {
			t.Errorf("%s gave %s, want %s", c[0], reply, c[1])
		}
	}
	if text, _ := os.ReadFile(saved); string(text) != "x := 20\nx++\nx++\n" {
		t.Errorf("saved %q", text)
	}
}

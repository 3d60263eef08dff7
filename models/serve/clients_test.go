package serve

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
)

func runClient(t *testing.T, command ...string) {
	s, sound := start(t, Config{Key: "secret"}), filepath.Join(t.TempDir(), "sound.wav")
	check(s.Add("whisper", tinyWhisper(t)))
	check(os.WriteFile(sound, warble(27_123), 0o600))
	client := exec.CommandContext(t.Context(), command[0], append(command[1:], "http://"+s.address+"/v1", "secret", sound)...)
	client.Env = append(os.Environ(), "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	if printed, err := client.CombinedOutput(); err != nil || !strings.HasSuffix(strings.TrimSpace(string(printed)), "ok") {
		t.Errorf("%v\n%s", err, printed)
	}
}

func TestOpenAIsPythonClient(t *testing.T) {
	python := os.Getenv("TINY_PYTHON")
	if python == "" || exec.Command(python, "-c", "import openai").Run() != nil {
		testenv.Missing(t, "TINY_PYTHON does not name a Python with openai")
	}
	runClient(t, python, "testdata/client.py")
}

func TestOpenAIsGoClient(t *testing.T) {
	if os.Getenv("TINY_TEST_MODELS") == "" {
		testenv.Missing(t, "TINY_TEST_MODELS is not set; this test downloads the client")
	}
	runClient(t, "go", "run", "-C", "testdata/client", ".")
}

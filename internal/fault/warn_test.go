package fault_test

import (
	"log"
	"log/slog"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
)

func TestMessagesGoToTheProgramsLog(t *testing.T) {
	speak := func() {
		fault.Warn("%d%% lost", 5)
		fault.Note("saved")
	}
	if text := expect.Stderr(t, speak); text != "tinyrepl: warning: 5% lost\nsaved\n" {
		t.Errorf("without a log, standard error has %q", text)
	}
	defer log.SetFlags(log.Flags())
	defer log.SetOutput(log.Writer())
	defer slog.SetDefault(slog.Default())
	var logged strings.Builder
	slog.SetDefault(slog.New(slog.NewJSONHandler(&logged, &slog.HandlerOptions{Level: slog.LevelWarn})))
	text := expect.Stderr(t, speak)
	if text != "" || !strings.HasSuffix(logged.String(), `"level":"WARN","msg":"5% lost","library":"tinyrepl"}`+"\n") {
		t.Errorf("standard error has %q, and the log %q", text, &logged)
	}
}

package fault

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
)

// Warn tells the user of something that is probably a mistake.
func Warn(format string, args ...any) { say(slog.LevelWarn, "tinyrepl: warning: ", format, args) }

// Note tells the user what is going on.
func Note(format string, args ...any) { say(slog.LevelInfo, "", format, args) }

// Fatal tells the user why the process ends, and ends it.
func Fatal(format string, args ...any) {
	say(slog.LevelError, "tinyrepl: ", format, args)
	os.Exit(1)
}

func say(level slog.Level, prefix, format string, args []any) {
	ctx, text := context.Background(), fmt.Sprintf(format, args...)
	if HasLog() {
		slog.Log(ctx, level, text, "library", "tinyrepl")
	} else if slog.Default().Enabled(ctx, level) {
		fmt.Fprintln(os.Stderr, prefix+text)
	}
}

var firstLogger, firstStderr = slog.Default(), os.Stderr

// HasLog reports whether the program has set up a log, by slog.SetDefault or log.SetOutput. If not, a person reads standard error.
func HasLog() bool {
	to := log.Writer()
	return slog.Default() != firstLogger || to != firstStderr && to != os.Stderr
}

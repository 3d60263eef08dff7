package fault

import (
	"fmt"
	"os"
)

// Warn tells the user of something that is probably a mistake.
func Warn(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "tinyrepl: warning: "+format+"\n", args...)
}

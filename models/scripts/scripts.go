// Package scripts builds the programs in its folders into the command, for `tinyrepl run NAME`. It exports nothing.
package scripts

import (
	"embed"

	"github.com/tinyrepl/tinyrepl/internal/builtin"
)

//go:embed */main.go
var files embed.FS

func init() { builtin.Files = files }

// Package builtin lists the scripts that are built into the command, and lets compiled code end one.
package builtin

import (
	"embed"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
)

// Files holds NAME/main.go for each script. Importing models/scripts sets it, since only a package above them can embed them.
var Files embed.FS

// Exit ends a script. The interpreter sets it, so that a cell ends and the REPL lives on.
var Exit = os.Exit

// A Script is a program of one file.
type Script struct {
	Name    string
	Summary string // the first sentence of its comment
	Source  string
}

// Scripts returns them all, sorted by name.
func Scripts() (all []Script) {
	names, _ := fs.Glob(Files, "*/main.go") // the pattern is valid
	for _, name := range names {
		source, _ := Files.ReadFile(name) // it was just listed
		script := Script{Name: path.Dir(name), Source: string(source)}
		if file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.PackageClauseOnly|parser.ParseComments); err == nil {
			script.Summary = new(doc.Package).Synopsis(file.Doc.Text())
		}
		all = append(all, script)
	}
	return all
}

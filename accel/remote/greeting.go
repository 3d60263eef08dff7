package remote

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// The far side starts with a line of text: this mark, its version and its format. That line is the same in all releases.
const (
	greetingMark = "\x00tinyrepl lends: "
	unversioned  = "unversioned"
	maxPreamble  = 64 << 10 // of what login scripts print before it
)

// A build is what two sides must agree on.
type build struct {
	version string // of the module
	format  string // a hash of the messages' types and the IR's ops, which tells apart builds that have no version
}

var thisBuild = sync.OnceValue(func() build {
	b := build{version: unversioned}
	info, _ := debug.ReadBuildInfo()
	info = cmp.Or(info, new(debug.BuildInfo))
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path == "github.com/tinyrepl/tinyrepl" && m.Replace == nil && strings.HasPrefix(m.Version, "v") {
			b.version = m.Version
		}
	}
	hash := sha256.New()
	fmt.Fprintln(hash, revision)
	describe(hash, reflect.TypeFor[request](), map[reflect.Type]bool{})
	describe(hash, reflect.TypeFor[reply](), map[reflect.Type]bool{})
	for op := range ir.Tasks + 1 {
		fmt.Fprintln(hash, op)
	}
	b.format = fmt.Sprintf("%.6x", hash.Sum(nil))
	return b
})

// describe writes out all that package gob sees of a type.
func describe(to io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	if fmt.Fprintln(to, t, t.Kind()); seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Array, reflect.Pointer, reflect.Slice:
		describe(to, t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.IsExported() {
				fmt.Fprintln(to, field.Name)
				describe(to, field.Type, seen)
			}
		}
	}
}

func (b build) greeting() string { return greetingMark + b.version + " " + b.format + "\n" }

// agrees returns an error unless the far side's build can work with b.
func (b build) agrees(far build) error {
	if far.format == b.format && (far.version == b.version || far.version == unversioned || b.version == unversioned) {
		return nil
	}
	there, here := far.version, b.version
	if there == here {
		there, here = there+", format "+far.format, here+", format "+b.format
	}
	return fmt.Errorf("the tinyrepl there is another version (%s) than this one (%s); install the same on both machines", there, here)
}

// readGreeting returns the far side's build, and writes to preamble all that comes before the greeting.
func readGreeting(from *bufio.Reader, preamble io.Writer) (build, error) {
	for read := 0; read < maxPreamble; {
		line, err := from.ReadSlice('\n')
		text, greeting, found := strings.Cut(string(line), greetingMark)
		_, _ = io.WriteString(preamble, text) // it is only kept for messages
		if read += len(line); found && err == nil {
			version, format, _ := strings.Cut(strings.TrimSuffix(greeting, "\n"), " ")
			return build{version, format}, nil
		}
		if err != nil && len(line) == 0 {
			return build{}, err
		}
	}
	return build{}, fmt.Errorf("a login script there has printed more than %d KiB; have it print only in an interactive shell", maxPreamble>>10)
}

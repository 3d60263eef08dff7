package profile

import (
	"fmt"
	"go/token"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Interpreted, if set, returns the call that the calling goroutine's interpreted code is in, or nil.
var Interpreted func() *token.Position

var locators atomic.Int32

// Locating reports whether ops are to note their sites.
func Locating() bool { return locators.Load() > 0 }

// Locate has ops note their sites until stop is called.
func Locate() (stop func()) {
	locators.Add(1)
	return sync.OnceFunc(func() { locators.Add(-1) })
}

// sites numbers the descriptions of the places where ops were called.
var sites = struct {
	sync.Mutex
	numbers map[string]graph.Site
	texts   []string
}{numbers: map[string]graph.Site{}}

var module = strings.TrimSuffix(reflect.TypeFor[Launch]().PkgPath(), "internal/profile")

// library lists the packages whose lines would tell a user little. Those of a model do tell.
var library = []string{"tensor", "nn", "optim", "jit", "state", "datasets", "show", "distributed", "distributions", "internal", "compiler", "accel"}

// Here returns the site of the op that is being called: the user's line, and the function of package tensor that it, or a layer under it, called.
func Here() graph.Site {
	var counters [64]uintptr
	frames, op, line := runtime.CallersFrames(counters[:runtime.Callers(2, counters[:])]), "", ""
	above := false // a caller of tensor has been reached; further out, tensor only runs callbacks, as NoGrad does
	for more := true; more && line == ""; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name, isOwn := strings.CutPrefix(frame.Function, module)
		pkg, _, _ := strings.Cut(strings.ReplaceAll(name, "/", "."), ".")
		switch last := name[strings.LastIndex(name, ".")+1:]; {
		case isOwn && strings.HasPrefix(name, "internal/repl/") && Interpreted != nil:
			if position := Interpreted(); position != nil {
				line = fmt.Sprintf("%s:%d", filepath.Base(position.Filename), position.Line)
			}
			more = false // what lies further out is the interpreter
		case isOwn && pkg == "tensor" && token.IsExported(last) && !above:
			op = last
		case isOwn && slices.Contains(library, pkg) && !strings.HasSuffix(frame.File, "_test.go"):
			above = above || !slices.Contains([]string{"tensor", "internal", "compiler"}, pkg)
		case isOwn || !slices.Contains([]string{"reflect", "runtime", "slices", "maps", "iter", "sync"}, pkg):
			line = fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
	return SiteOf(strings.TrimSpace(line + " " + op))
}

// SiteOf returns the site that has a description.
func SiteOf(text string) graph.Site {
	sites.Lock()
	defer sites.Unlock()
	if sites.numbers[text] == 0 && len(sites.texts)+1 < int(graph.Backward) {
		sites.texts = append(sites.texts, text)
		sites.numbers[text] = graph.Site(len(sites.texts))
	}
	return sites.numbers[text]
}

// Describe returns a site as "train.go:12 MatMul", or "" if there is none.
func Describe(site graph.Site) string {
	if site == 0 {
		return ""
	}
	sites.Lock()
	defer sites.Unlock()
	if site&graph.Backward != 0 {
		return sites.texts[site&^graph.Backward-1] + " backward"
	}
	return sites.texts[site-1]
}

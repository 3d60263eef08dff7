package export

import (
	"hash/maphash"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A reading is two hashes of what the user's code has learnt of sizes in one call. Code that learns the same does the same.
type reading struct {
	questions uint64 // where it has asked, and of which axis
	answers   uint64
}

// A watcher is the handle.Watcher of one run.
type watcher struct {
	mu sync.Mutex
	reading
	told  map[uint64]uint64 // a hash of all the answers to each question, so that the order of different ones does not matter
	calls map[uint64]bool   // if not nil: hashes of the ops that the user's code calls, and from where
}

func (w *watcher) Read(of *graph.Node, axis int, sizes []int) {
	var pc [1]uintptr
	runtime.Callers(4, pc[:]) // past Callers, Read, NoteSizes and the public function
	if codeAt(pc[0]).author == getter {
		runtime.Callers(5, pc[:])
	}
	if codeAt(pc[0]).author == library {
		return
	}
	question := [4]uint64{uint64(pc[0]), uint64(axis), uint64(of.Op)}
	if of.Op == graph.Input {
		question[3] = of.Bits
	}
	asked := maphash.Comparable(seed, question)
	answer := asked
	for _, size := range sizes {
		answer = chain(answer, uint64(size))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.told == nil {
		w.told = map[uint64]uint64{}
	}
	before := w.told[asked]
	w.told[asked] = chain(before, answer)
	w.questions, w.answers = w.questions+asked, w.answers-before+w.told[asked]
}

func (w *watcher) Operand() {
	if w.calls == nil {
		return
	}
	var pcs [256]uintptr
	var call uint64
	var callee string
	for _, pc := range pcs[:runtime.Callers(2, pcs[:])] {
		code := codeAt(pc)
		if strings.HasSuffix(code.function, "/export.(*tracer).run") {
			break
		}
		if code.author == user {
			call, callee = chain(chain(call, uint64(pc)), maphash.String(seed, callee)), ""
		} else if code.author != helper {
			callee = code.function
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[call] = true
}

func chain(hash, x uint64) uint64 { return maphash.Comparable(seed, [2]uint64{hash, x}) }

// calls returns what the user's code calls at some shapes. If that is the same at two, any other difference is a shortcut within our ops.
func (f *function) calls(shapes [][]int) map[uint64]bool {
	w := &watcher{calls: map[uint64]bool{}}
	if _, err := f.watch(shapes, w); err != nil {
		panic(failure{err})
	}
	return w.calls
}

type author int

const (
	user    author = iota
	library        // ops, layers and the zoo, none of which gives other results at a rare size
	broker         // reads sizes for others, who may do anything with them: a loaded ONNX graph, or whoever asks a distribution for its shape
	getter         // a function of the zoo that returns the size that it reads
	helper         // of Go's library, which may be called by either side
)

// A code is the function at a place in the program.
type code struct {
	function string
	author   author
}

var codes sync.Map // by those places

func codeAt(pc uintptr) code {
	if known, ok := codes.Load(pc); ok {
		return known.(code)
	}
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	c := code{function: frame.Function}
	name, isOurs := strings.CutPrefix(frame.Function, "github.com/tinyrepl/tinyrepl/")
	isIn := func(packages ...string) bool {
		return slices.ContainsFunc(packages, func(p string) bool { return strings.HasPrefix(name, p+".") || isOurs && strings.HasPrefix(name, p+"/") })
	}
	switch {
	case strings.HasSuffix(frame.File, "_test.go"):
	case !isOurs && isIn("fmt", "iter", "maps", "reflect", "runtime", "slices", "sort", "sync"):
		c.author = helper
	case !isOurs, isIn("models/scripts"):
	case isIn("distributions", "models/onnx"):
		c.author = broker
	case name == "models/encoder.Batch.Time":
		c.author = getter
	case isIn("compiler", "internal/engine", "internal/quant", "jit", "models", "nn", "tensor"):
		c.author = library
	}
	codes.Store(pc, c)
	return c
}

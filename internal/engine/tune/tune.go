// Package tune searches for faster plans of kernels than the compiler's rules give, by timing them on their device.
package tune

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/internal/cachedir"
)

// A Tuner searches on one device.
type Tuner struct {
	Device   accel.Device
	Time     func(accel.Launch) (time.Duration, error)
	Identity string // all that times depend on, apart from the kernels
	Width    int    // how many plans the beam holds
	Warn     func(format string, args ...any)
	Log      io.Writer // gets a line for each search
}

const (
	minTime = 5 * time.Microsecond // a shorter piece is mostly its launch
	minGain = 1.03                 // a smaller one may be noise
)

// A tuning is the outcome of a search, as the cache has it.
type tuning struct {
	Width   int
	Choices []int  // nil if the rules won
	Kernels string // the fingerprint of what the choices give, which another version of the compiler may not give
}

// searching keeps two searches from upsetting each other's times.
var searching sync.Mutex

// Tune returns the choices that make a piece fastest, or nil to leave it to the rules. It searches unless the cache knows.
func (t Tuner) Tune(piece *compiler.Piece) []int {
	if _, options := piece.With(nil); len(options) == 0 {
		return nil
	}
	searching.Lock()
	defer searching.Unlock()
	untuned := &candidate{program: piece.Untuned()}
	untuned.findConstant(piece)
	key := t.Identity + "\n" + untuned.fingerprint()
	var known tuning
	if entry, ok := cachedir.Tunings.Get(key); ok && json.Unmarshal(entry, &known) == nil && known.Width >= t.Width &&
		(known.Choices == nil || newCandidate(piece, known.Choices).fingerprint() == known.Kernels) {
		return known.Choices
	}

	best, err := t.search(piece, untuned)
	if err != nil {
		t.Warn("TINY_BEAM: cannot tune %s: %v", untuned.name(), err)
		return nil
	}
	entry, _ := json.Marshal(tuning{t.Width, best.choices, best.fingerprint()})
	if err := cachedir.Tunings.Put(key, entry); err != nil {
		t.Warn("TINY_BEAM: the tuning of %s will not be kept: %v", untuned.name(), err)
	}
	return best.choices
}

// search takes the decisions of a piece in their order. At each it tries every option on each plan of the beam, and keeps the fastest.
func (t Tuner) search(piece *compiler.Piece, untuned *candidate) (best *candidate, err error) {
	start := time.Now()
	b, err := newBench(t, piece, untuned)
	defer b.free()
	if err != nil || untuned.time < minTime {
		return untuned, err
	}
	// With its layouts fixed beforehand, the rules may plan a piece in another way than they did.
	beam := b.try([]*candidate{newCandidate(piece, []int{})}, nil)
	tried := map[string]bool{}
	for _, c := range beam {
		tried[c.fingerprint()] = true
	}
	for decision := 0; slices.ContainsFunc(beam, func(c *candidate) bool { return decision < len(c.options) }); decision++ {
		var fresh []*candidate
		for _, from := range beam {
			for _, choices := range from.variations(decision) {
				if c := newCandidate(piece, choices); !tried[c.fingerprint()] {
					tried[c.fingerprint()], fresh = true, append(fresh, c)
				}
			}
		}
		beam = b.try(fresh, beam)
	}

	best = untuned
	if len(beam) > 0 && beam[0].fingerprint() != untuned.fingerprint() {
		if err := b.race(untuned, beam[0]); err != nil {
			return nil, err
		}
		if float64(untuned.time) > minGain*float64(beam[0].time) {
			best = beam[0]
		}
	}
	fmt.Fprintf(t.Log, "tuned %s from %v to %v: %d candidates in %v, choices %v\n",
		untuned.name(), untuned.time, best.time, len(tried), time.Since(start).Round(time.Millisecond), best.choices)
	return best, nil
}

// A candidate is one plan of a piece.
type candidate struct {
	choices  []int
	options  [][]int
	program  *compiler.Program
	codes    []accel.Code // of its steps
	constant []bool       // of its steps: those that a program would run only once, and that are not timed
	time     time.Duration
}

func newCandidate(piece *compiler.Piece, choices []int) *candidate {
	c := &candidate{choices: choices}
	c.program, c.options = piece.With(choices)
	c.findConstant(piece)
	return c
}

func (c *candidate) findConstant(piece *compiler.Piece) {
	varies := make([]bool, len(c.program.Buffers))
	for i, in := range piece.Inputs {
		varies[i] = !in.Constant
	}
	for i := range piece.Outputs {
		varies[len(piece.Inputs)+i] = true
	}
	for _, s := range c.program.Steps {
		constant := !slices.ContainsFunc(s.Args, func(b int) bool { return varies[b] }) && slices.Contains(varies[:len(piece.Inputs)], false)
		for i, b := range s.Args {
			varies[b] = varies[b] || !constant && s.Kernel.Params[i].Written
		}
		c.constant = append(c.constant, constant)
	}
}

// variations returns the choices of c with each option of a decision that it has left to the rules.
func (c *candidate) variations(decision int) (all [][]int) {
	if decision >= len(c.options) {
		return nil
	}
	for _, option := range c.options[decision] {
		all = append(all, slices.Concat(c.choices, make([]int, decision-len(c.choices)), []int{option}))
	}
	return all
}

func (c *candidate) fingerprint() string {
	hash := sha256.New()
	for i, s := range c.program.Steps {
		fmt.Fprint(hash, s.Kernel.Hash(), s.Args, c.constant[i])
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// name is that of the kernel with the most code.
func (c *candidate) name() string {
	return slices.MaxFunc(c.program.Steps, func(a, b compiler.Step) int { return cmp.Compare(a.Kernel.NumVals, b.Kernel.NumVals) }).Kernel.Name
}

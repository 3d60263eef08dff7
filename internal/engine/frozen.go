package engine

import (
	"encoding/binary"
	"slices"
	"sync"
	"weak"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Frame is the arguments or the results of a call, taken apart.
type Frame struct {
	Tensors []*Var // each once
	Key     string // everything else about them
	Values  any    // the caller's own form of them

	Switches func() []*Switch // lists those that arguments hold
}

// A Frozen replays a function without running it, for calls that are like an earlier one. Its zero value is ready for use.
type Frozen struct {
	mu       sync.Mutex
	variants []*variant // the latest used first
	epoch    int64
}

// A variant is a capture and the calls that it serves.
type variant struct {
	*capture
	key     string
	args    any // kept alive, since the key may hold their addresses
	results Frame

	slots                     []slot
	places                    []place // of each slot
	captured                  map[*Var]bool
	ties                      []tie
	switchesRead, switchesSet map[*Switch]bool
	sets                      map[int]*Switch // the switches of the arguments that it sets, by their number
}

// A place says how a call finds a handle.
type place struct {
	captured *Var // nil for an argument
	arg      int
	grad     bool // it is the gradient of that handle
}

func placeOf(v *Var, args []*Var) place {
	p := place{captured: v}
	if v.owner != nil {
		p.captured, p.grad = v.owner, true
	}
	if arg := slices.Index(args, p.captured); arg >= 0 {
		p.captured, p.arg = nil, arg
	}
	return p
}

func (p place) find(args []*Var) *Var {
	v := p.captured
	if v == nil {
		v = args[p.arg]
	}
	if p.grad {
		return v.gradVar()
	}
	return v
}

// A trace cannot tell an argument from a captured variable that holds the same handle. So each
// argument is tied to its handle until a trace with another one comes out the same.
type tie struct {
	handle weak.Pointer[Var]
	loose  bool // such a trace has been seen
	firm   bool // one came out otherwise, so the function may capture the handle
}

func (t tie) broken(arg *Var) bool { return t.handle.Value() != arg }

// Call does what fn would do with args. It returns the Values of the frame that fn returned when it was
// traced, and the handles that take the place of that frame's Tensors.
func (f *Frozen) Call(args Frame, fn func() Frame) (values any, tensors []*Var) {
	for {
		v := f.choose(args, fn)
		derived := v.derivation.Load()
		results, ok := v.replay(v.slots, func(slot int) *Var { return v.places[slot].find(args.Tensors) }, v.switchesSet)
		if !ok {
			continue
		}
		if v.derivation.Load() != derived {
			f.dropStaleDerivations()
		}
		tensors = make([]*Var, len(results))
		for i, n := range results {
			tensors[i] = NewVar(n)
		}
		return v.results.Values, tensors
	}
}

// choose returns the variant for a call. It traces fn if there is none, or if a tie is in doubt.
func (f *Frozen) choose(args Frame, fn func() Frame) *variant {
	key := callKey(args)
	v, doubtful := f.find(key, args)
	if v != nil && !doubtful {
		return v
	}
	later := newVariant(key, args, fn)
	f.mu.Lock()
	defer f.mu.Unlock()
	if v != nil && v.fits(args.Tensors) && v.confirm(later, args.Tensors) {
		return v
	}
	f.variants = slices.Insert(f.variants[:min(len(f.variants), graph.MaxRoutes-1)], 0, later)
	return later
}

func callKey(args Frame) string {
	key := append(make([]byte, 0, 128), byte(graph.BoolBits(gradientsOff())))
	key = append(binary.AppendUvarint(key, uint64(len(args.Key))), args.Key...)
	for _, v := range args.Tensors {
		n := v.Peek()
		key = appendPlace(appendInts(append(key, byte(n.DType)), n.Shape), n)
	}
	return string(key)
}

func (f *Frozen) find(key string, args Frame) (v *variant, doubtful bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if epoch := captureEpoch.Load(); f.epoch != epoch {
		f.variants, f.epoch = nil, epoch
	}
	i := slices.IndexFunc(f.variants, func(v *variant) bool { return v.serves(key, args) })
	if i < 0 {
		return nil, false
	}
	if v = f.variants[i]; v.plan.isOutgrown() {
		f.variants = slices.Delete(f.variants, i, i+1)
		return nil, false
	}
	copy(f.variants[1:], f.variants[:i])
	f.variants[0] = v
	for i, t := range v.ties {
		doubtful = doubtful || !t.loose && t.broken(args.Tensors[i])
	}
	return v, doubtful
}

func newVariant(key string, args Frame, fn func() Frame) *variant {
	t := newTrace()
	v := &variant{key: key, args: args.Values, captured: map[*Var]bool{}, sets: map[int]*Switch{}, switchesRead: t.switchesRead, switchesSet: t.switchesSet}
	v.capture = t.follow(func() []*Var {
		v.results = fn()
		return v.results.Tensors
	}, captureKind{frozen: true, arguments: func() []*Var { return args.Tensors }})
	for _, s := range t.slots {
		p := placeOf(s.handle, args.Tensors)
		s.handle, s.node, s.pass = nil, nil, nil
		v.slots, v.places, v.captured[p.captured] = append(v.slots, s), append(v.places, p), true
	}
	for _, arg := range args.Tensors {
		v.ties = append(v.ties, tie{handle: weak.Make(arg)})
	}
	if len(v.switchesSet) > 0 {
		for i, s := range args.Switches() {
			if _, set := v.switchesSet[s]; set {
				v.sets[i] = s
			}
		}
	}
	return v
}

func (v *variant) serves(key string, args Frame) bool {
	if v.key != key || !v.fits(args.Tensors) {
		return false
	}
	for i, t := range v.ties {
		if t.firm && t.broken(args.Tensors[i]) {
			return false
		}
	}
	if len(v.sets) > 0 {
		switches := args.Switches()
		for i, s := range v.sets {
			if i >= len(switches) || switches[i] != s {
				return false
			}
		}
	}
	return true
}

// fits reports whether the function would take the same course with these arguments as when it was traced.
func (v *variant) fits(args []*Var) bool {
	for s, on := range v.switchesRead {
		if s.current() != on {
			return false
		}
	}
	if slices.ContainsFunc(args, func(arg *Var) bool { return v.captured[arg] }) {
		return false
	}
	for i, p := range v.places {
		if handle := p.find(args); v.slots[i].read && !v.slots[i].fits(handle, handle.glance()) {
			return false
		}
	}
	return true
}

// confirm reports whether a later trace shows that v serves its arguments too, and settles the ties that they break.
func (v *variant) confirm(later *variant, args []*Var) (same bool) {
	same = v.sameAs(later.capture) && slices.Equal(v.places, later.places) && v.results.Key == later.results.Key &&
		len(v.switchesSet) == len(later.switchesSet)
	for i, t := range v.ties {
		if !t.loose && t.broken(args[i]) {
			v.ties[i].loose, v.ties[i].firm = same, !same
		}
	}
	return same
}

func (f *Frozen) dropStaleDerivations() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, v := range f.variants {
		v.dropStaleDerivation()
	}
}

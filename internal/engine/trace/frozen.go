package trace

import (
	"encoding/binary"
	"slices"
	"sync"
	"weak"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// A Frame is the arguments or the results of a call, taken apart.
type Frame struct {
	Tensors []*handle.Var // each once
	Key     string        // everything else about them
	Values  any           // the caller's own form of them

	Switches func() []*handle.Switch // lists those that arguments hold
}

// A Frozen replays a function without running it, for calls that are like an earlier one. Its zero value is ready for use.
type Frozen struct {
	mu              sync.Mutex
	specializations []*specialization // the latest used first
	epoch           int64
	captures        captures
}

// maxSpecializations is enough for the lengths of most data. Each is small, since it keeps no graph.
const maxSpecializations = 256

// A specialization is an instance and the calls that it serves.
type specialization struct {
	*instance
	key      string
	args     any   // kept alive, since the key may hold their addresses
	returned Frame // without its Tensors

	observed bool          // see handle.Observe; it then serves only the call that was traced
	kept     []*handle.Var // by the observers; their values follow the results

	slots                     []slot
	places                    []place // of each slot
	captured                  map[*handle.Var]bool
	guards                    []aliasGuard
	switchesRead, switchesSet map[*handle.Switch]bool
	sets                      map[int]*handle.Switch // the switches of the arguments that it sets, by their number
}

// A place says how a call finds a handle.
type place struct {
	captured *handle.Var // nil for an argument
	arg      int
	grad     bool // it is the gradient of that handle
}

func placeOf(v *handle.Var, args []*handle.Var) place {
	p := place{captured: v}
	if v.Owner() != nil {
		p.captured, p.grad = v.Owner(), true
	}
	if arg := slices.Index(args, p.captured); arg >= 0 {
		p.captured, p.arg = nil, arg
	}
	return p
}

func (p place) find(args []*handle.Var) *handle.Var {
	v := p.captured
	if v == nil {
		v = args[p.arg]
	}
	if p.grad {
		return v.GradVar()
	}
	return v
}

// A trace cannot tell an argument from a captured variable that holds the same handle. So each
// argument must be the handle that it was, until a trace with another one comes out the same.
type aliasGuard struct {
	arg    weak.Pointer[handle.Var]
	lifted bool // such a trace has been seen
	needed bool // one came out otherwise, so the function may capture the handle
}

func (g aliasGuard) fails(arg *handle.Var) bool { return g.arg.Value() != arg }

// Call does what fn would do with args. It returns the Values of the frame that fn returned when it was
// traced, and the handles that take the place of that frame's Tensors.
func (f *Frozen) Call(args Frame, fn func() Frame) (values any, tensors []*handle.Var) {
	for {
		sp := f.choose(args, fn)
		foldings := sp.constants.Foldings()
		results, ok := sp.replay(sp.slots, func(slot int) *handle.Var { return sp.places[slot].find(args.Tensors) }, sp.switchesSet)
		if !ok {
			continue
		}
		if sp.constants.Foldings() != foldings {
			f.dropStaleConstants()
		}
		results, kept := results[:len(results)-len(sp.kept)], results[len(results)-len(sp.kept):]
		for i, v := range sp.kept {
			v.Settle(kept[i])
		}
		tensors = make([]*handle.Var, len(results))
		for i, n := range results {
			tensors[i] = handle.New(n)
		}
		return sp.returned.Values, tensors
	}
}

// choose returns the specialization for a call. It traces fn if there is none, or if a guard is in doubt.
func (f *Frozen) choose(args Frame, fn func() Frame) *specialization {
	key := callKey(args)
	sp, doubtful := f.find(key, args)
	if sp != nil && !doubtful {
		return sp
	}
	later := f.specialize(key, args, fn)
	if later.observed {
		return later
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if sp != nil && sp.fits(args.Tensors) && sp.confirm(later, args.Tensors) {
		return sp
	}
	f.specializations = slices.Insert(f.specializations[:min(len(f.specializations), maxSpecializations-1)], 0, later)
	return later
}

func callKey(args Frame) string {
	key := append(make([]byte, 0, 128), byte(graph.BoolBits(handle.GradientsOff())), byte(handle.CurrentMode().Autocast))
	key = append(binary.AppendUvarint(key, uint64(len(args.Key))), args.Key...)
	for _, v := range args.Tensors {
		key = plan.AppendForm(key, v.Peek())
	}
	return string(key)
}

func (f *Frozen) find(key string, args Frame) (sp *specialization, doubtful bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if epoch := handle.CaptureEpoch(); f.epoch != epoch {
		f.specializations, f.epoch = nil, epoch
	}
	i := slices.IndexFunc(f.specializations, func(sp *specialization) bool { return sp.serves(key, args) })
	if i < 0 {
		return nil, false
	}
	if sp = f.specializations[i]; sp.plan.IsHot() {
		f.specializations = slices.Delete(f.specializations, i, i+1)
		return nil, false
	}
	copy(f.specializations[1:], f.specializations[:i])
	f.specializations[0] = sp
	for i, g := range sp.guards {
		doubtful = doubtful || !g.lifted && g.fails(args.Tensors[i])
	}
	return sp, doubtful
}

func (f *Frozen) specialize(key string, args Frame, fn func() Frame) *specialization {
	t := newTracer(&f.captures, true)
	sp := &specialization{key: key, args: args.Values, captured: map[*handle.Var]bool{}, sets: map[int]*handle.Switch{}, switchesRead: t.switchesRead, switchesSet: t.switchesSet}
	sp.instance = t.follow(func() []*handle.Var {
		sp.returned = fn()
		sp.kept, sp.observed = t.TakeObserved()
		return slices.Concat(sp.returned.Tensors, sp.kept)
	}, func() []*handle.Var { return args.Tensors })
	defer func() { *t = tracer{} }() // the instance's nodes point to its tape, which would keep the whole graph and the arguments
	sp.returned.Tensors = nil
	for _, s := range t.slots {
		p := placeOf(s.v, args.Tensors)
		s.v, s.node, s.Shadow = nil, nil, handle.Shadow{Updates: s.Updates}
		sp.slots, sp.places, sp.captured[p.captured] = append(sp.slots, s), append(sp.places, p), true
	}
	for _, arg := range args.Tensors {
		sp.guards = append(sp.guards, aliasGuard{arg: weak.Make(arg)})
	}
	if len(sp.switchesSet) > 0 {
		for i, s := range args.Switches() {
			if _, set := sp.switchesSet[s]; set {
				sp.sets[i] = s
			}
		}
	}
	return sp
}

func (sp *specialization) serves(key string, args Frame) bool {
	if sp.key != key || !sp.fits(args.Tensors) {
		return false
	}
	for i, g := range sp.guards {
		if g.needed && g.fails(args.Tensors[i]) {
			return false
		}
	}
	if len(sp.sets) > 0 {
		switches := args.Switches()
		for i, s := range sp.sets {
			if i >= len(switches) || switches[i] != s {
				return false
			}
		}
	}
	return true
}

// fits reports whether the function would take the same course with these arguments as when it was traced.
func (sp *specialization) fits(args []*handle.Var) bool {
	for s, on := range sp.switchesRead {
		if s.Glance() != on {
			return false
		}
	}
	if slices.ContainsFunc(args, func(arg *handle.Var) bool { return sp.captured[arg] }) {
		return false
	}
	for i, p := range sp.places {
		if v := p.find(args); sp.slots[i].read && !sp.slots[i].fits(v, v.Glance()) {
			return false
		}
	}
	return true
}

// confirm reports whether a later trace shows that sp serves its arguments too, and settles the guards that they fail.
func (sp *specialization) confirm(later *specialization, args []*handle.Var) (same bool) {
	same = sp.sameAs(later.instance) && slices.Equal(sp.places, later.places) && sp.returned.Key == later.returned.Key &&
		len(sp.switchesSet) == len(later.switchesSet)
	for i, g := range sp.guards {
		if !g.lifted && g.fails(args[i]) {
			sp.guards[i].lifted, sp.guards[i].needed = same, !same
		}
	}
	return same
}

func (f *Frozen) dropStaleConstants() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, sp := range f.specializations {
		sp.dropStaleConstants()
	}
}

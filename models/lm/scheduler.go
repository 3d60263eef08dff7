package lm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const (
	mostRows   = 16 // of one step
	maxLift    = 4  // how many times the room that it needs a cache may have, so as to share a step with longer ones
	leastShare = 16 // the fewest positions that are worth a copy of a cache
)

// A scheduler is the loop of a [Batcher]. Each running request has a session, and so caches, of its own.
// A round gives some prompts a piece each, and then all other requests a token in one step, which reads the weights once.
// Only the goroutine that runs the rounds touches it.
type scheduler struct {
	limits Limits
	room   int // the positions that all caches may have
	runner *runner
	end    func(*request, error)

	waiting, running []*request // each in the order of arrival
	idle             []*Session // of requests that have ended, for the prefixes of others; the latest last
	rounds           int
}

func (s *scheduler) round() {
	s.rounds++
	s.sweep()
	s.admit()
	s.resize()
	s.readPrompts()
	s.decode()
	s.sweep()
}

// refresh forgets all that was computed with other weights.
func (s *scheduler) refresh() {
	if now := s.runner.current(); now != s.runner {
		s.runner, s.idle = now, nil
	}
}

// sweep ends the requests that are over.
func (s *scheduler) sweep() {
	over := func(r *request) bool {
		if r.finish == 0 && r.err == nil {
			if r.err = r.ctx.Err(); r.err == nil {
				return false
			}
		}
		if r.session != nil && len(r.session.seen) > 0 && !s.runner.hooked {
			s.idle = append(s.idle, r.session)
		}
		r.session = nil
		s.end(r, r.err)
		return true
	}
	s.running, s.waiting = slices.DeleteFunc(s.running, over), slices.DeleteFunc(s.waiting, over)
}

// need returns the least capacity for a request's ids, and the last chunk of its prompt. Capacities double,
// so that a growing cache is seldom copied and many requests have the same one, which they need to share a step.
func (s *scheduler) need(r *request) int {
	capacity := cacheUnit
	for capacity < max(len(r.ids), r.prompt+smallChunk-1) {
		capacity *= 2
	}
	return min(capacity, s.limits.Context, s.runner.longest(len(r.ids)))
}

// admit starts the requests that there is room for. If those that run have outgrown it, the latest wait again, and lose their caches.
func (s *scheduler) admit() {
	all, count, positions := slices.Concat(s.running, s.waiting), 0, 0
	for ; count < min(len(all), s.limits.Batch); count++ {
		if positions += s.need(all[count]); positions > s.room {
			break
		}
	}
	s.running, s.waiting = all[:count:count], all[count:]
	for _, r := range s.waiting {
		r.session = nil
	}
	for _, r := range s.running {
		if r.session == nil {
			r.session = s.sessionFor(r.ids)
			r.session.keep(r.ids)
		}
	}
}

// sessionFor returns an idle session that has seen little but a prefix of ids, or else a new one, or the oldest if there are enough.
func (s *scheduler) sessionFor(ids []int) *Session {
	best, most := 0, 0
	for i, idle := range s.idle {
		if shared := idle.shared(ids); shared > most && 2*shared >= len(idle.seen) {
			best, most = i, shared
		}
	}
	if most == 0 && len(s.idle) < s.limits.Batch {
		return &Session{runner: s.runner}
	}
	session := s.idle[best]
	s.idle = slices.Delete(s.idle, best, best+1)
	return session
}

// resize gives the running requests caches that hold their ids, of as few different capacities as there is room for.
func (s *scheduler) resize() {
	fits := func(r *request, capacity int) bool {
		return s.need(r) <= capacity && capacity <= min(maxLift*s.need(r), s.runner.longest(len(r.ids)))
	}
	own := func(r *request) int {
		if fits(r, r.session.capacity) {
			return r.session.capacity
		}
		return s.need(r)
	}
	order := slices.SortedStableFunc(slices.Values(s.running), func(a, b *request) int { return own(b) - own(a) })
	capacities, shared, positions := map[*request]int{}, 0, 0
	for _, r := range order {
		if !fits(r, shared) {
			shared = own(r)
		}
		capacities[r], positions = shared, positions+shared
	}
	if positions > s.room {
		positions = 0
		for _, r := range order {
			capacities[r], positions = s.need(r), positions+s.need(r)
		}
	}
	for positions+capacityOf(s.idle) > s.room || len(s.idle) > s.limits.Batch {
		s.idle = slices.Delete(s.idle, 0, 1)
	}
	for _, r := range order {
		if capacity := capacities[r]; capacity != r.session.capacity {
			r.compute(func() { r.session.resize(capacity) })
		}
	}
}

func capacityOf(sessions []*Session) (positions int) {
	for _, session := range sessions {
		positions += session.capacity
	}
	return positions
}

// sessions returns all that have caches.
func (s *scheduler) sessions() []*Session {
	all := slices.Clone(s.idle)
	for _, r := range s.running {
		all = append(all, r.session)
	}
	return all
}

// unread returns how many of a request's ids its session is yet to be given, which is 0 if it is over.
func (r *request) unread() int {
	if r.finish != 0 || r.err != nil || r.ctx.Err() != nil {
		return 0
	}
	return len(r.ids) - len(r.session.seen)
}

// reading reports whether a request's next ids are to go in a chunk.
func (r *request) reading() bool {
	return r.unread() > 1 || r.unread() == 1 && len(r.ids) == r.prompt && r.prompt > 1
}

// readPrompts computes about one large chunk of prompts. The oldest and the shortest are first in turns, so that neither kind waits for all of the other.
func (s *scheduler) readPrompts() {
	order := slices.Clone(s.running)
	if s.rounds%2 == 0 {
		slices.SortStableFunc(order, func(a, b *request) int { return a.unread() - b.unread() })
	}
	spent := 0
	for _, r := range order {
		for r.reading() && spent < largeChunk {
			var logits []float32
			r.compute(func() {
				s.borrow(r)
				before := len(r.session.seen)
				if last := r.session.feed(r.ids[before:], true); len(r.session.seen) == len(r.ids) {
					logits = last.Float32s()
				}
				r.count(len(r.session.seen) - before)
				spent += max(len(r.session.seen)-before, smallChunk)
			})
			if logits != nil {
				r.take(logits)
			}
		}
	}
}

// borrow copies from another session as much of a request's ids as that has seen, if it is enough to gain by.
func (s *scheduler) borrow(r *request) {
	own := r.session
	lender, most := own, len(own.seen)+leastShare-1
	for _, other := range s.sessions() {
		if shared := other.shared(r.ids); shared > most && other.suits(own.capacity) && !s.runner.hooked {
			lender, most = other, shared
		}
	}
	if lender != own {
		own.copyFrom(lender, most, own.capacity)
	}
}

// decode gives a token to each request that has only its last id unread, in one step for those whose caches are alike.
func (s *scheduler) decode() {
	ready := slices.DeleteFunc(slices.Clone(s.running), func(r *request) bool { return r.unread() == 0 || r.reading() })
	slices.SortStableFunc(ready, func(a, b *request) int { return cmp.Compare(a.session.capacity, b.session.capacity) })
	for len(ready) > 0 {
		rows := 1
		for s.runner.ours && rows < min(len(ready), mostRows) && ready[rows].session.capacity == ready[0].session.capacity {
			rows++
		}
		s.step(ready[:rows])
		ready = ready[rows:]
	}
}

// step gives some requests a token each.
func (s *scheduler) step(rows []*request) {
	var ids, starts []int
	var caches []*nn.KVCache
	for _, r := range rows {
		start := len(r.session.seen)
		ids, starts, caches = append(ids, r.ids[start]), append(starts, start), append(caches, r.session.caches...)
		r.session.seen = append(r.session.seen, r.ids[start])
		r.count(1)
	}
	var logits []float32
	err := guarded(func() { logits = rows[0].session.run(ids, starts, 0, caches).Float32s() })
	var all sync.WaitGroup
	for i, r := range rows {
		switch vocabulary := len(logits) / len(rows); {
		case err != nil:
			r.fail(err)
		case i == len(rows)-1:
			r.take(logits[i*vocabulary:])
		default:
			all.Go(func() { r.take(logits[i*vocabulary:][:vocabulary:vocabulary]) })
		}
	}
	all.Wait()
}

// take chooses a request's next token.
func (r *request) take(logits []float32) {
	if failure := guarded(func() { r.err = r.advance(logits) }); failure != nil {
		r.err = failure
	}
}

// count notes that some of a request's ids have been computed.
func (r *request) count(ids int) {
	if len(r.ids) == r.prompt {
		r.computed += ids
		r.cached = max(len(r.session.seen)-r.computed, 0)
	}
}

// compute runs work on a request's session.
func (r *request) compute(work func()) {
	if err := guarded(work); err != nil {
		r.fail(err)
	}
}

func (r *request) fail(err error) {
	r.err, r.session = err, &Session{runner: r.session.runner} // the caches may be half written
}

// guarded returns the panic of some work as an error. A user's constraint or network that fails must not take other requests with it.
func guarded(work func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case error:
			if err = failure; !errors.As(failure, new(*tensor.Error)) {
				err = fmt.Errorf("panic: %w", failure)
			}
		default:
			err = fmt.Errorf("panic: %v", failure)
		}
	}()
	work()
	return nil
}
